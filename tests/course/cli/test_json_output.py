"""The `--json` output of the commands."""

import json


def test_json_output_has_documented_keys(cli):
    quantities = json.loads(cli("solve", "exercise-2", "--json")[1])
    per_layer = {f"{kind}{t}" for t in (1, 2) for kind in ("h", "a", "delta", "grad_w", "dw")}
    assert quantities.keys() == per_layer | {"w1_new", "w2_new", "residual", "loss", "loss_after"}
    assert json.loads(cli("compare", "example", "--json")[1]).keys() == {"ok", "max_error", "rows"}

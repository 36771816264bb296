"""The problem file template."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import nn


@pytest.mark.parametrize("lang", ["en", "es"])
def test_template_enables_bias_updates_and_never_overwrites(cli, lang):
    assert cli("template", "-o", "p.yaml", "--lang", lang)[0] == 0
    expected = nn.solve(replace(nn.load_problem("example"), update_biases=True))
    assert json.loads(cli("solve", "p.yaml", "--json")[1]) == expected.as_dict()
    Path("p.yaml").write_text("existing content")
    assert (
        cli("template", "-o", "p.yaml")[0] == 2 and Path("p.yaml").read_text() == "existing content"
    )

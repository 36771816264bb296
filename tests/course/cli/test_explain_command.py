"""The `explain` command."""

import json
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["w1", "w1[0,1]", "w1[2,3]", "w3[1,1]", "delta1", "", "w1[2]"])
def test_explain_command_lists_valid_names_for_unknown_weight(cli, name):
    exit_code, _, stderr = cli("explain", "example", name)
    assert exit_code == 2 and "w1[3,2], b1[1], b1[2], w2[1,1], w2[2,1], b2[1]" in " ".join(
        stderr.split()
    )


def test_explain_command_outputs_json_text_and_html(cli):
    gradient = json.loads(cli("explain", "example", "w2[1,1]", "--json")[1])["gradient"]
    assert -0.6 * gradient == pytest.approx(0.0715, abs=5e-5)  # the book's ΔW
    assert "Suma los caminos" in cli("explain", "exercise-2", "w1[1,1]", "--lang", "es")[1]
    assert cli("explain", "example", "b2", "-o", "why.html")[0] == 0
    assert "startStepper" in Path("why.html").read_text(encoding="utf-8")

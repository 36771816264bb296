"""The points, mark and notes of one sheet."""

from dataclasses import replace

import numpy as np
import pytest
from support.sheets import CORRECT_LINE, grade_content

import nn
from nn.backprop import Layer, Problem


def test_mark_sums_cell_points_over_all_asked_quantities():
    grade = nn.grade("example", {"delta2": "0.0681", "delta1": ["-0.0340", "_"]}, scale=10)
    assert (grade.score, grade.mark) == ((20 + 35 / 2) / 100, 3.75)
    assert str(grade).startswith("Right: 2 of the 2") and "17.5 / 35" in str(grade)


def test_points_are_redistributed_for_single_layer_and_multiple_updates():
    layer = Layer(np.array([[0.5]]), None, "sigmoid")
    problem = Problem(np.array([[1.0]]), np.array([[1.0]]), (layer,), 0.6)
    assert nn.grade(problem, {"delta1": "0.089"}).mark == 55
    assert nn.grade(replace(problem, epochs=2), {"delta1": "0.089"}).mark == 27.5


def test_ask_weights_determine_score(tmp_path):
    path = tmp_path / "asked.yaml"
    path.write_text(nn.problem_template("example") + "ask: {delta2: 3, dw2: 1}", encoding="utf-8")
    assert nn.grade(path, {"delta2": "0.0681", "h1": [1.75, 1.7]}).score == 3 / 4
    blank_sheet = nn.answer_template(path)
    assert "dw2:" in blank_sheet and "h1:" not in blank_sheet
    path.write_text(nn.problem_template("example") + "ask: [delta3]", encoding="utf-8")
    with pytest.raises(ValueError, match="delta3"):
        nn.grade(path, {})


def test_notes_list_parse_errors_up_to_limit_and_count_remainder(tmp_path):
    notes = grade_content(
        tmp_path, CORRECT_LINE + "".join(f"note {index}\n" for index in range(60))
    ).notes
    assert "note 49" in notes[49] and notes[50].endswith(": 10.")

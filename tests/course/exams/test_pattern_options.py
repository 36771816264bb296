"""Exams that take their options from an existing problem."""

import re

import pytest
from support.course_problems import load_course_problem
from support.published import COURSES

import nn


@pytest.mark.parametrize("name", COURSES)
def test_exam_variant_preserves_pattern_options(name, tmp_path):
    pattern = load_course_problem(name, "symbols: {h: z}")
    [variant] = nn.exam(tmp_path / "exam", 1, like=pattern)
    stored_problem = nn.load_problem(tmp_path / "exam/keys/problem-01.yaml")
    for key in ("mode", "epochs", "momentum", "l2", "loss", "symbols"):
        assert getattr(stored_problem, key) == getattr(pattern, key)
    answers = nn.solve(variant).as_dict()
    assert (
        answers == nn.solve(stored_problem).as_dict()
        and answers.keys() == nn.solve(pattern).as_dict().keys()
    )
    blank_sheet = (tmp_path / "exam/students/answers-01.yaml").read_text(encoding="utf-8")
    sheet = re.sub(
        r"(?m)^(\S+):$", lambda match: f"{match[0]} {answers.get(match[1], '')}", blank_sheet
    )
    (tmp_path / "sheet.txt").write_text(sheet, encoding="utf-8")
    assert nn.grade(tmp_path / "exam", tmp_path / "sheet.txt").score == 1

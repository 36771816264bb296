"""Validation of the options in a layer problem file."""

import re

import pytest
from support.course_problems import load_course_problem


@pytest.mark.parametrize(
    ("extra_yaml", "expected_message"),
    [
        ("    theta: [1]", "both `b` and `theta`"),
        ("epochs: 101", "202 updates, and the limit is 200"),
        ("epochs: 1000000", "limit of updates"),
        ("epochs: 1.5", "whole number"),
        ("epochs: 0", "whole number"),
        ("l2: -1", "0 or more"),
        ("symbols: {h: <b>}", "Latin or Greek letters"),
        ("symbols: {a: h}", "would both be written h"),
        ("symbols: {q: z}", "unknown key `q`"),
        ("ask: [loss@3]", "Updates in this problem: 2"),
        ("    skip: 1", "`formulas`"),
        ("circuit: (x + y) * z", "`formulas`"),
    ],
)
def test_load_problem_rejects_invalid_option(extra_yaml, expected_message):
    with pytest.raises(ValueError, match=re.escape(expected_message)):
        load_course_problem("mitchell", extra_yaml)

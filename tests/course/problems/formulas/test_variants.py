"""Exam variants of formula problems."""

from support.formula_problems import (
    SOFTMAX,
    parse_problem_text,
)

import nn


def test_variants_preserve_integer_labels(tmp_path):
    variants = nn.exam(tmp_path, 3, like=parse_problem_text(SOFTMAX), seed=0)
    assert [variant.given for variant in variants] == [{"y1": 0, "y2": 1}] * 3

"""Diagnosis of known mistakes in formula problems."""

import pytest
from support.formula_problems import (
    CIRCUIT,
    RECURRENT,
    SKIP_RELU,
    SKIP_SIGMOID,
    parse_problem_text,
)

import nn


@pytest.mark.parametrize(
    ("text", "sheet", "mistake"),
    [
        (SKIP_RELU, {"grad_h0": "0.5"}, "missing_path"),
        (RECURRENT, {"grad_Wx": "-0.687"}, "missing_path"),
        (CIRCUIT, {"grad_q": "-4", "grad_x": "1"}, "missing_upstream"),
        (SKIP_SIGMOID, {"grad_b": "-0.185"}, "missing_derivative"),
        (SKIP_SIGMOID, {"grad_w2": "a"}, "missing_upstream"),
        (SKIP_SIGMOID, {"grad_w2": "(y - p)*a"}, "sign"),
        (SKIP_RELU, {"grad_h0": "grad_p*ws"}, "missing_path"),
    ],
)
def test_grade_identifies_chain_rule_mistakes(text, sheet, mistake):
    assert mistake in nn.grade(parse_problem_text(text), sheet).mistakes

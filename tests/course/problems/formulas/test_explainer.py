"""Explanations of gradients in formula problems."""

import pytest
from support.formula_problems import (
    RECURRENT,
    SKIP_SIGMOID,
    parse_problem_text,
)

import nn


def test_explain_sums_paths_of_shared_weight():
    explanation = nn.explain(parse_problem_text(RECURRENT), "Wx").as_dict()
    assert [len(path["factors"]) for path in explanation["paths"]] == [3, 2, 2]
    assert explanation["gradient"] == pytest.approx(-0.83348, abs=5e-6)
    assert explanation["nudge"]["actual"] == pytest.approx(
        explanation["nudge"]["predicted"], rel=0.05
    )
    assert (
        nn.explain(parse_problem_text(SKIP_SIGMOID), "y").gradient
        == -nn.solve(parse_problem_text(SKIP_SIGMOID))["grad_p"]
    )

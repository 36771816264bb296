"""The error for a skip connection in a layer problem."""

import pytest
from support.formula_problems import (
    parse_problem_text,
)


def test_extra_weight_rows_error_suggests_formulas():
    text = "x: [1]\ny: [1]\nlayers:\n  - {w: [[0.5]], activation: relu}\n"
    with pytest.raises(ValueError, match=r"2×1.*write the network as `formulas`"):
        parse_problem_text(text + "  - {w: [[0.5], [0.3]], activation: identity}")

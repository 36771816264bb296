"""The direct method."""

from hypothesis import given
from numpy.testing import assert_allclose
from support.random_problems import generate_problems

from nn import backprop


@given(generate_problems(depth=3, width=3))
def test_direct_increments_match_delta_method(problem):
    direct_dw, _ = backprop.direct_increments(problem)
    for t, dw in backprop.solve(problem).dw.items():
        assert_allclose(direct_dw[t], dw, rtol=0, atol=1e-12)

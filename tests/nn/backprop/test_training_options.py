"""Momentum, L2, thresholds and multiple updates in `nn.backprop`."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.course_problems import load_course_problem
from support.random_problems import generate_problems, randomize_options

from nn import backprop


@given(generate_problems(depth=2, width=3), st.integers(0, 2**32))
def test_train_and_direct_increments_match_updates(problem, seed):
    problem = randomize_options(replace(problem, lr=0.1), np.random.default_rng(seed))
    solutions, (trained, losses) = (
        list(backprop.updates(problem)),
        backprop.train(problem, problem.epochs),
    )
    assert_allclose(losses, [solution.loss for solution in solutions], 1e-10)
    assert_allclose(trained.layers[0].w, solutions[-1].updated.layers[0].w, 1e-10)
    assert_allclose(
        backprop.direct_increments(solutions[0].problem)[0][1], solutions[0].dw[1], 0, 1e-12
    )


def test_backprop_solve_rejects_multiple_updates():
    with pytest.raises(ValueError, match="has 2 updates"):
        backprop.solve(load_course_problem("mitchell"))

"""Autograd equals the textbook's method."""

import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from support.random_problems import LOSS_NAMES, generate_problems, make_random_problem

import nn
from nn import backprop
from nn.course.problems.files import BUNDLED_NETWORKS
from nn.course.problems.layers.autograd import record_loss
from nn.layers import ACTIVATIONS
from tinygrad_es.engine import node_of, topological_order


def assert_autograd_equals_deltas(problem):
    solution, m = backprop.solve(problem), len(problem.x)
    loss = record_loss(problem)
    gradients = {node.name: node.grad for node in topological_order(node_of(loss))}
    assert loss.item() == pytest.approx(solution.loss, abs=1e-12)
    for t in solution.h:
        assert_allclose(-m * gradients[f"H{t}"], solution.delta[t], rtol=0, atol=1e-12)
        assert_allclose(-problem.lr * gradients[f"W{t}"], solution.dw[t], rtol=0, atol=1e-12)
    for t in solution.db:
        assert_allclose(-problem.lr * gradients[f"B{t}"], solution.db[t], rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", BUNDLED_NETWORKS)
def test_autograd_matches_deltas_on_bundled_problems(name):
    assert_autograd_equals_deltas(nn.load_problem(name))
    result = nn.compare(name)
    assert result.ok and result.max_error < 1e-12
    assert all(abs(row.finite_differences - row.delta_method) < 1e-8 for row in result.rows)


@settings(max_examples=200)
@given(generate_problems())
def test_autograd_matches_deltas_on_random_networks(problem):
    assert_autograd_equals_deltas(problem)


@pytest.mark.parametrize("loss", LOSS_NAMES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_autograd_matches_deltas_for_every_activation_and_loss(activation, loss):
    problem = make_random_problem([3, 4, 4, 2], [activation] * 3, loss, 3, 1)
    h = backprop.solve(problem).h[1]
    assert h.min() < 0 < h.max()
    assert_autograd_equals_deltas(problem)
    assert nn.compare(problem).ok

"""The textbook's training algorithm."""

import pytest
from numpy.testing import assert_allclose
from support.random_problems import make_random_problem

import nn
from nn import backprop


@pytest.mark.parametrize("loss", ["half_sse", "mse"])
def test_train_matches_full_batch_sgd(loss):
    problem = make_random_problem([3, 4, 2], ["elu", "sigmoid"], loss, 5, 0)
    trained, losses = backprop.train(problem, 40)
    model = nn.MLP.from_weights(
        *zip(*((layer.w, layer.b, layer.activation) for layer in problem.layers), strict=True)
    )
    optimizer = nn.SGD(model.parameters(), problem.lr)
    history = nn.fit(
        model, problem.x, problem.y, loss=getattr(nn, loss), optimizer=optimizer, epochs=40
    )
    assert_allclose(history.loss, losses, rtol=0, atol=1e-12)
    expected = [
        array for layer in trained.layers for array in (layer.w, layer.b) if array is not None
    ]
    for parameter, array in zip(model.parameters(), expected, strict=True):
        assert_allclose(parameter.data, array, rtol=0, atol=1e-12)

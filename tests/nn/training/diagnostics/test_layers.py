"""The table by layer, against values worked out with NumPy."""

import numpy as np
import pytest
from numpy.linalg import norm
from support.training_cases import Functional, Recurrent, Residual, make_weight

import nn
import tinygrad_es as tg

X, Y = np.split(np.random.default_rng(0).normal(size=(40, 3)), [2], axis=1)


def test_statistics_match_backpropagation_in_numpy():
    model = nn.MLP([2, 5, 1], "tanh", init="large", seed=0)
    w1, w2 = model[0].weight.data, model[2].weight.data
    a = np.tanh(X @ w1)
    delta2 = 2 * (a @ w2 - Y) / len(X)
    delta1 = delta2 @ w2.T * (1 - a**2)
    gradient_norm = np.hypot(norm(X.T @ delta1), norm(delta1.sum(0)))
    with tg.no_grad():
        report = nn.check_training(model, X, Y, nn.mse, nn.SGD(model.parameters(), 0.01))
    first, last = report.layers
    assert (first.name, first.activation, last.name) == ("0", "tanh", "2")
    assert first.output_rms == pytest.approx(np.sqrt(np.mean(a**2)))
    assert (first.delta_norm, last.delta_norm) == pytest.approx((norm(delta1), norm(delta2)))
    assert first.gradient_norm == pytest.approx(gradient_norm)
    assert first.saturated_fraction == np.mean(1 - a**2 < 0.05) > 0
    assert first.update_ratio == pytest.approx(0.01 * gradient_norm / norm(w1))


@pytest.mark.parametrize(
    "function",
    [
        lambda h: h.relu(),
        lambda h: np.maximum(0, h),
        lambda h: tg.where(h > 0, h, 0),
        lambda h: h * (h > 0),
        tg.silu,
        tg.gelu,
        tg.elu,
    ],
)
def test_dead_units_are_counted_for_each_spelling(function):
    model = Functional(2, 1, np.random.default_rng(0), function)
    model.b1.data[:6] = -50
    layers = nn.check_training(model, X, Y, nn.mse).layers
    assert [layer.name for layer in layers] == ["w1", "w2", "w3"]
    assert (layers[0].dead_fraction, layers[0].saturated_fraction) == (0.25, None)


def test_sigmoid_written_with_exp_is_recognized():
    model = Functional(2, 1, np.random.default_rng(0), lambda h: 1 / (1 + tg.exp(-h)), std=4)
    a = 1 / (1 + np.exp(-X @ model.w1.data))
    layer = nn.check_training(model, X, Y, nn.mse).layers[0]
    assert layer.saturated_fraction == np.mean(a * (1 - a) < 0.05 / 4) > 0


def test_unit_of_an_image_is_a_channel():
    class Pointwise(nn.Module):
        def __init__(self):
            self.kernel = make_weight(np.random.default_rng(0), 4, 2)
            self.bias = tg.Tensor(np.reshape([-50, 0, 0, 0], (4, 1, 1)), requires_grad=True)

        def forward(self, x):
            return (np.einsum("oc,nchw->nohw", self.kernel, x) + self.bias).relu().mean((1, 2, 3))

    x = np.random.default_rng(0).normal(size=(40, 2, 4, 4))
    [layer] = nn.check_training(Pointwise(), x, Y, nn.mse).layers
    assert layer.dead_fraction == 0.25


def test_delta_of_a_linear_loop_shrinks_by_its_gain_at_each_step():
    model = Recurrent(1, 1, np.random.default_rng(0), gain=0.5, function=lambda h: h)
    x = np.random.default_rng(1).normal(size=(40, 6, 1))
    deltas = np.array(nn.check_training(model, x, Y, nn.mse).layers[1].call_delta_norms)
    assert deltas[:-1] / deltas[1:] == pytest.approx([0.5] * 5)


def test_nested_layers_are_named_by_path_in_order_of_use():
    layers = nn.check_training(Residual(2, 1, 0, depth=1), X, Y, nn.mse).layers
    assert [(layer.name, layer.activation) for layer in layers] == [
        ("stem", ""),
        ("blocks.0.up", "relu"),
        ("blocks.0.down", ""),
        ("head", ""),
    ]


def test_weight_penalty_counts_in_the_gradient():
    model = nn.MLP.from_weights([[[3.0], [4.0]]], None, ["identity"])
    report = nn.check_training(model, X, Y, lambda p, t: (model[0].weight ** 2).sum())
    assert report.layers[0].gradient_norm == pytest.approx(10)

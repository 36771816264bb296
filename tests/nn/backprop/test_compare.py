"""`nn.compare` checks the δ method against autograd and finite differences."""

import numpy as np
import pytest

import nn
from nn import backprop
from nn.backprop.functions import F
from tinygrad_es.ops import activations


@pytest.mark.parametrize(
    "wrong_rule", [lambda g, y, x: g * y, lambda g, y, x: g * y * (1 - y) * (1 + 1e-7)]
)
def test_compare_detects_wrong_engine_derivative(wrong_rule, monkeypatch, cli):
    monkeypatch.setattr(activations.sigmoid, "rules", (wrong_rule,))
    assert not nn.compare("example").ok
    exit_code, stdout, _ = cli("compare", "example")
    assert exit_code == 1 and "DISAGREE" in stdout


def test_finite_differences_detect_derivative_wrong_in_both_methods(monkeypatch):
    monkeypatch.setattr(activations.sigmoid, "rules", (lambda g, y, x: g * y,))
    monkeypatch.setitem(backprop.functions.F_PRIME, "sigmoid", F["sigmoid"])
    result = nn.compare("example")
    assert result.max_error < 1e-12 and not result.ok


def test_compare_flags_kinks_without_failing():
    model = nn.MLP.from_weights(
        [[[1.0, 1.0], [-1.0, 1.0]], [[2.0], [1.0]]], None, ["relu", "identity"]
    )
    result = nn.compare(model, [1, 1], 5)
    kinks = {(row.quantity, row.index) for row in result.rows if row.kink}
    assert result.ok and kinks == {("delta1", (0,)), ("dw1", (0, 0)), ("dw1", (1, 0))}
    assert "kink" in str(result) and "minus the gradient" in result._repr_html_()


def test_compare_samples_large_float32_model_without_setting_gradients():
    rng = np.random.default_rng(0)
    model = nn.MLP([100, 30, 10], ["relu", "softmax"], seed=0, dtype=np.float32)
    result = nn.compare(model, rng.random((8, 100)), rng.integers(0, 10, 8), nn.cross_entropy)
    assert result.ok and result.max_error < 1e-12 and "of 3660 entries" in str(result)
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Sequential(nn.Linear(1, 1), nn.LeakyReLU(0.3)), "default settings"),
        (nn.Sequential(nn.Linear(1, 1), nn.Dropout()), "eval mode"),
        (nn.Sequential(*[nn.Linear(1, 1)] * 2), "share no parameters"),
        (nn.MLP([2, 1]), "2 inputs"),
    ],
)
def test_compare_rejects_unsupported_models(model, message):
    with pytest.raises(ValueError, match=message):
        nn.compare(model, [[1.0]], [[1.0]])


@pytest.mark.parametrize(
    ("weights", "biases", "activation_names", "x", "y", "loss"),
    [
        ([[[0.01]], [[100]]], None, ["sigmoid", "identity"], 2000, 1000, "half_sse"),
        ([[[1.1, 1.1]]], [[-1.1, -0.3]], ["softmax"], -1e6, [[0, 1]], "cross_entropy"),
    ],
)
def test_compare_passes_on_badly_scaled_problems(weights, biases, activation_names, x, y, loss):
    assert nn.compare(nn.MLP.from_weights(weights, biases, activation_names), x, y, loss).ok


def test_compare_detects_wrong_derivative_with_vanishing_gradients(monkeypatch):
    model = nn.MLP([3, *[4] * 16, 1], ["tanh"] + ["sigmoid"] * 16, seed=0)
    assert nn.compare(model, [0.5, -1, 0.3], 1).ok
    monkeypatch.setattr(activations.tanh, "rules", (lambda g, y, x: g * (1 - y),))
    result = nn.compare(model, [0.5, -1, 0.3], 1)
    assert result.max_error < 1e-10 and not result.ok


def test_compare_rejects_custom_loss_with_builtin_name():
    def mse(prediction, target):
        return 7 * nn.mse(prediction, target)

    with pytest.raises(ValueError, match="loss must be one of"):
        nn.compare(nn.MLP([1, 1]), 1, 1, mse)

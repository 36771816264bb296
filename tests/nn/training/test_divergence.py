"""Errors for a loss or gradient that is not finite."""

import numpy as np
import pytest
from support.training import Y, fit_model, make_mlp

import nn

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("lr", [50, 1e30])
def test_divergence_reports_epoch_and_keeps_finite_weights(dtype, lr):
    model = make_mlp(dtype=dtype)
    with pytest.raises(FloatingPointError, match=r"epoch \d+.*learning rate"):
        fit_model(model, lr=lr, epochs=1000)
    assert all(np.isfinite(parameter.data).all() for parameter in model.parameters())


def test_saturated_bce_is_reported_as_divergence():
    with pytest.raises(FloatingPointError, match=r"epoch \d+.*bce_with_logits"):
        fit_model(nn.MLP([3, 1], ["sigmoid"], seed=0), y=Y > 0, loss=nn.bce, lr=1e4)


def compute_log_of_zero(prediction, target):
    zero = prediction * 0
    return -np.log(zero).mean()


def compute_infinite_loss(prediction, target):
    return nn.mse(prediction, target) - np.log(0 * target).mean()


@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (
            compute_log_of_zero,
            r"line \d+ of test_divergence.py, `return -np.log\(zero\).mean\(\)`.*`log`",
        ),
        (compute_infinite_loss, "already held -inf"),
    ],
)
def test_domain_error_does_not_mention_learning_rate(loss, message, batch_size):
    with pytest.raises(FloatingPointError, match=message) as caught:
        fit_model(make_mlp(), loss=loss, lr=1e-9, batch_size=batch_size)
    assert "learning rate" not in str(caught.value)

"""Conversion and validation of training data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from support.training import LABELS, X, Y, fit_model, make_mlp

import nn
import tinygrad_es as tg

pytestmark = pytest.mark.usefixtures("backend")


def test_fit_accepts_lists_dataframes_tensors_and_vector_targets():
    expected = fit_model(make_mlp()).loss
    for x, y in [
        (X.tolist(), Y.ravel().tolist()),
        (pd.DataFrame(X), pd.Series(Y.ravel())),
        (tg.Tensor(X), tg.Tensor(Y)),
        (pd.DataFrame(X).astype({0: "Float64"}), pd.DataFrame(Y)),
    ]:
        assert_allclose(fit_model(make_mlp(), x, y).loss, expected)


def replace_row(data, index, value):
    data = data.tolist()
    data[index] = value
    return data


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": replace_row(X, 7, [1, np.nan, 1])}, "x has a NaN.*row 7"),
        ({"x": pd.DataFrame(replace_row(X, 7, [1, None, 1]), dtype="Float64")}, "row 7"),
        ({"x": replace_row(X, 7, [1, 1])}, "row 7"),
        ({"x": replace_row(X, 7, [1, "a", 1])}, "row 7"),
        ({"y": LABELS[:9]}, "10 rows and y has 9"),
        ({"y": replace_row(LABELS, 8, 3)}, "row 8 has the label 3"),
        ({"validation": (X, replace_row(LABELS, 8, -1))}, "row 8"),
        ({"x": X[:, :2]}, "takes 3 inputs for each example, but got 2"),
        ({"loss": nn.mse}, "same non-empty shape"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_fit_rejects_invalid_data_before_any_update(options, message):
    model = make_mlp(3)
    with pytest.raises(ValueError, match=message):
        fit_model(
            model,
            **{"y": LABELS, "loss": nn.cross_entropy, "batch_size": 2, "shuffle": False} | options,
        )
    assert_equal(model.state_dict(), make_mlp(3).state_dict())


@pytest.mark.parametrize("batch_size", [None, 4])
def test_in_place_forward_does_not_modify_caller_data(batch_size):
    class ScalingMLP(nn.MLP):
        def forward(self, x):
            x /= 255
            return super().forward(x)

    x, options = 255 * X, {"batch_size": batch_size, "shuffle": False}
    history = fit_model(ScalingMLP([3, 4, 1], "tanh", seed=0), x, validation=(x, Y), **options)
    assert_equal(x, 255 * X)
    assert_allclose(history.val_loss, fit_model(make_mlp(), validation=(X, Y), **options).val_loss)


def test_text_column_error_names_the_column():
    with pytest.raises(ValueError, match="'01001' in column 'code'"):
        fit_model(make_mlp(), pd.DataFrame(X[:, :2]).assign(code="01001"))

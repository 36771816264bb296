"""Tensors with NumPy, pandas, `copy` and `pickle`."""

import copy
import pickle

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.engine import make_leaf

import nn
import tinygrad_es as tg

FRAME = pd.DataFrame({"x": [3.0, 1.0, 2.0]})


def test_array_element_assignment_error_advises_tg_zeros():
    with pytest.raises((ValueError, TypeError)) as exception_info:
        np.zeros(3)[0] = make_leaf(1.0)
    assert "out = tg.zeros(n)" in str(exception_info.value.__cause__ or exception_info.value)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.allclose(x, b=x),
        lambda x: np.isclose(a=x, b=1),
        lambda x: np.argmax(a=x),
        lambda x: np.argmin(x, 1, keepdims=True),
        lambda x: np.all(x, (0, 1)),
        lambda x: np.sum(a=x, axis=0),
        lambda x: np.stack(arrays=[x, x]),
        lambda x: np.size(x, 0),
        lambda x: np.zeros_like(x, shape=(1,)),
        lambda x: x == "auto",
        lambda x: x != "auto",
        lambda x: x == None,  # noqa: E711
        lambda x: x[0, 0] in ("auto", None),
    ],
)
def test_numpy_dispatch_matches_numpy_results(function):
    x = np.array([[1.0, 2.0], [0.0, 4.0]])
    actual = function(make_leaf(x))
    assert_array_equal(
        actual.data if isinstance(actual, tg.Tensor) else actual, function(x), strict=True
    )


def test_asarray_without_copy_shares_leaf_memory():
    x = tg.Tensor([1, 2])
    np.asarray(x, copy=False)[0] = 5
    assert x.sum().item() == 7


def test_pandas_left_operand_keeps_labels_or_raises():
    series, reordered_series = (
        pd.Series([1, 2], index=["a", "b"]),
        pd.Series([10, 20], index=["b", "a"]),
    )
    assert (series * tg.Tensor([1, 1]) * reordered_series).sum() == 40
    with pytest.raises(TypeError, match="to_numpy"):
        series * make_leaf([1, 1])


@pytest.mark.parametrize("copy_object", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent_and_trainable(copy_object):
    w = make_leaf([1.0, 2.0], "w")
    w_copy = copy_object(w)
    w_copy.data[0] = 5
    (w_copy * w_copy).sum().backward()
    assert (w_copy.name, w_copy.grad.tolist(), w.grad, w.data.tolist()) == (
        "w",
        [10, 4],
        None,
        [1, 2],
    )

    model = nn.MLP([1, 2, 1], "tanh", seed=0)
    optimizer = nn.Adam(model.parameters(), 0.01)
    nn.fit(model, [1, 2], [1, 0], loss=nn.mse, optimizer=optimizer, epochs=5)
    (model_copy, optimizer_copy), original_state = (
        copy_object((model, optimizer)),
        model.state_dict(),
    )
    copy_losses = nn.fit(
        model_copy, [1, 2], [1, 0], loss=nn.mse, optimizer=optimizer_copy, epochs=5
    ).loss
    np.testing.assert_equal(model.state_dict(), original_state)
    assert_allclose(
        nn.fit(model, [1, 2], [1, 0], loss=nn.mse, optimizer=optimizer, epochs=5).loss, copy_losses
    )


def test_pickle_rejects_result_until_detached():
    h = make_leaf(3.0) * 2
    with pytest.raises(TypeError, match=r"\.detach\(\) before you pickle"):
        pickle.dumps(h)
    assert pickle.loads(pickle.dumps(h.detach())).item() == 6


@pytest.mark.parametrize(
    "operation",
    [
        lambda: tg.grad(lambda w: ((w * FRAME.x - FRAME.x.sort_values()) ** 2).sum())(1.0),
        lambda: tg.grad(lambda w: (FRAME.x * w).std())(1.0),
        lambda: tg.grad(lambda w: np.multiply(FRAME.x, w).sum())(1.0),
        lambda: tg.grad(lambda w: (w * FRAME).sum())(1.0),
        lambda: tg.grad(lambda series: series[0] ** 2)(pd.Series([1.0, 2.0], [1, 0])),
        lambda: tg.grad(lambda columns: columns["s"][0] ** 2)({"s": pd.Series([1.0, 2.0], [1, 0])}),
        lambda: tg.to_program(np.std, FRAME.x),
        lambda: tg.to_program(np.std, np.ones(3))(FRAME.x),
    ],
)
def test_pandas_operand_raises_type_error(operation):
    with pytest.raises(TypeError, match=r"^pass this \w+ as x.to_numpy\(\)"):
        operation()


def test_pandas_object_is_accepted_as_data_and_index():
    w = make_leaf([1.0, 2.0, 3.0])
    assert (w[FRAME.x > 1.5] * tg.Tensor(FRAME.x)[:2]).sum().item() == 6
    assert nn.mse(w, FRAME.x).item() == 2


@pytest.mark.parametrize(
    "copy_object", [copy.deepcopy, lambda x: pickle.loads(cloudpickle.dumps(x))]
)
def test_program_can_be_copied_after_repeated_calls(copy_object, backend):
    program = tg.to_program(tg.grad(lambda x: np.tanh(x).sum()), np.ones(2))
    for _ in range(3):
        assert copy_object(program)(np.zeros(2)).tolist() == program(np.zeros(2)).tolist() == [1, 1]

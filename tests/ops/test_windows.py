import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import tinygrad_es as tg
from tinygrad_es.ops.reductions import first_max_op


def test_windows_are_a_read_only_view():
    x = tg.Tensor([1.0, 2.0, 3.0], requires_grad=True) * 1
    windows = sliding_window_view(x, 2)
    x[1] = 7
    assert_array_equal(windows.data, [[1, 7], [7, 3]])
    with pytest.raises(ValueError, match="read-only"):
        windows[0, 0] = 0


@pytest.mark.parametrize(
    ("length", "step", "expected"),
    [
        (3, 1, [1, 2, 3, 3, 2, 1]),
        (3, 2, [1, 1, 2, 1, 1, 0]),
        (2, 3, [1, 1, 0, 1, 1, 0]),
        (0, 1, [0] * 6),
    ],
)
def test_gradient_counts_the_windows_that_hold_each_element(length, step, expected):
    gradient = tg.grad(lambda x: tg.sliding_window_view(x, length, step=step).sum())(np.ones(6))
    assert_array_equal(gradient, expected)


@pytest.mark.parametrize(
    ("window_shape", "options", "message"),
    [
        ((3, 1), {}, r"window_shape=\(3, 1\) does not fit .* shape \(2, 3\)"),
        (-1, {"axis": 0}, "window_shape=-1 does not fit"),
        ((2, 3), {"axis": (1, 1)}, "does not fit"),
        (2, {}, "one length for each"),
        (2, {"axis": 1, "step": 0}, "step=0 must be at least 1"),
        (2, {"axis": 1, "writeable": True}, "writeable=True"),
    ],
)
def test_invalid_argument_is_named(window_shape, options, message):
    with pytest.raises(ValueError, match=message):
        tg.sliding_window_view(np.ones((2, 3)), window_shape, **options)


@pytest.mark.parametrize("shape", [(2, 9, 3), (20, 2, 15)])
def test_first_maximum_receives_the_whole_gradient(shape):
    x = np.random.default_rng(0).choice([-np.inf, 0, 1], shape)
    rows = x.transpose(1, 0, 2).reshape(shape[1], -1)
    expected = np.eye(rows.shape[1])[rows.argmax(1)]
    gradient = tg.grad(lambda x: first_max_op(x, axis=(2, 0), keepdims=False).sum())(x)
    assert_array_equal(gradient.transpose(1, 0, 2).reshape(rows.shape), expected)

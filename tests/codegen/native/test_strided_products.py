"""Convolution and pooling on small integers, for which every summation order is exact."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.native import assert_backends_match_eager, run_native_kernels

import tinygrad_es as tg
from tinygrad_es.ops.reductions import first_max_op, max_op, sum_op

pytestmark = pytest.mark.usefixtures("fast_extra")


def sample_integers(shapes, dtype):
    rng = np.random.default_rng(0)
    return [rng.integers(-2, 3, shape).astype(dtype) for shape in shapes]


def convolve(x, w, step=1, padding=1, is_batch_last=True):
    padded = np.pad(x, [(0, 0), (padding, padding), (0, padding), (0, 0)])
    windows = tg.sliding_window_view(padded, w.shape[2:], (1, 2), step=step)
    if is_batch_last:
        return np.tensordot(w, windows.transpose(0, 4, 5, 1, 2, 3), 3)
    return np.tensordot(windows, w, [(0, 4, 5), (1, 2, 3)])


def make_output_and_gradients(function):
    def compute_results(*inputs):
        def compute_loss(*inputs):
            y = function(*inputs)
            return (y * (np.arange(y.size, dtype=y.dtype) % 3 + 1).reshape(y.shape)).sum()

        return [function(*inputs), *tg.grad(compute_loss, tuple(range(len(inputs))))(*inputs)]

    return compute_results


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options", "dtype"),
    [
        ((3, 5, 6, 7), (5, 3, 3, 2), {}, "f4"),
        ((1, 7, 6, 19), (2, 1, 5, 4), {"step": (2, 3), "padding": 2}, "f8"),
        ((2, 7, 6, 1), (1, 2, 2, 3), {"step": 2, "padding": 0}, "f4"),  # the windows are copied
        ((2, 4, 9, 300), (3, 2, 2, 2), {}, "f4"),  # the sum is split within the last axis
        ((5, 13, 12, 33), (17, 5, 3, 3), {}, "f4"),  # on several threads
        ((2, 13, 12, 33), (9, 2, 3, 3), {"is_batch_last": False}, "f4"),
    ],
)
def test_convolution_matches_eager(x_shape, w_shape, options, dtype):
    function = make_output_and_gradients(lambda x, w: convolve(x, w, **options))
    assert_backends_match_eager(function, *sample_integers([x_shape, w_shape], dtype))


def test_convolution_propagates_non_finite_values(vector_bytes):
    x, w = sample_integers([(2, 5, 4, 3), (3, 2, 2, 2)], "f4")
    x[0, 0, 0, 0], x[1, 4, 3, 2], w[0, 0, 0, 0] = np.inf, np.nan, -np.inf

    def compute_weight_gradient(x, w):
        windows = tg.sliding_window_view(x, (2, 2), (1, 2)).transpose(0, 4, 5, 1, 2, 3)
        patches = windows.reshape(8, -1)
        return (w.reshape(3, 8) @ patches)[1:] @ patches.T

    with np.errstate(all="ignore"):
        expected = compute_weight_gradient(x, w).data
    assert_array_equal(run_native_kernels(compute_weight_gradient, x, w), expected, strict=True)


@pytest.mark.parametrize(
    ("op", "shape", "lengths", "step", "dtype"),
    [
        (first_max_op, (11, 2, 6, 4), (2, 2), 2, "f4"),
        (first_max_op, (3, 2, 7, 6), (3, 2), (2, 1), "f8"),
        (first_max_op, (40, 3, 21, 20), (3, 3), 1, "f4"),  # threads must not share an element
        (max_op, (1, 2, 7, 19), (1, 2), (2, 3), "f4"),
        (sum_op, (33, 5, 26, 26), (2, 2), 2, "f8"),
    ],
)
def test_pooling_matches_eager_on_ties_and_infinities(op, shape, lengths, step, dtype):
    def pool(x):
        images = x.transpose(1, 2, 3, 0) * 2
        windows = tg.sliding_window_view(images, lengths, (1, 2), step=step)
        return op(windows, axis=(4, 5), keepdims=False)

    [x] = sample_integers([shape], dtype)
    if op is not sum_op:
        x[x == -2] = -np.inf
    assert_backends_match_eager(make_output_and_gradients(pool), x)

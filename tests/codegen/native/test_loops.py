import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.native import assert_backends_match_eager, run_native_kernels

pytestmark = pytest.mark.usefixtures("fast_extra")


@pytest.mark.parametrize("reduction", [np.max, np.min, np.argmax, np.sum])
@pytest.mark.parametrize("special_value", [np.nan, np.inf, -np.inf])
def test_reduction_matches_numpy_on_non_finite_values(reduction, special_value, vector_bytes):
    x = np.where(np.eye(20, 19), special_value, -np.arange(19.0) % 7 - 9)  # once in each column
    actual = run_native_kernels(lambda x: reduction(x, axis=1), x)
    assert_array_equal(actual, reduction(x, axis=1), strict=True)


@pytest.mark.parametrize(
    ("shape", "order", "dtype"),
    [
        ((3, 5, 2, 11), (0, 1, 2, 3), "f4"),
        ((3, 9, 1, 4), (3, 0, 2, 1), "f8"),
        ((6, 19, 21, 43), (3, 0, 1, 2), "f4"),  # on several threads
    ],
)
def test_reductions_over_any_axes_match_numpy_in_any_layout(shape, order, dtype):
    def compute_reductions(x):
        y = x.transpose(order) * 2
        return [y, y.sum((0, 2, 3)), y.min(), y.max(1), (y - y.min((0, 3), keepdims=True)).sum(2)]

    x = np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)
    x[0, 0, 0, 0], x[-1, -1, -1, -1] = np.nan, np.inf
    assert_backends_match_eager(compute_reductions, x)

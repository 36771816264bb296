"""The accuracy of the native elementwise functions, against extended precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from support.native import compile_native_function, parametrize_float_dtypes, run_native_kernels

import tinygrad_es as tg

pytestmark = pytest.mark.usefixtures("fast_extra")


def sample_float_range(dtype):
    """Return samples of every exponent and sign, of exp's finite range, and the special values."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    bit_patterns = np.frombuffer(rng.bytes(100_000 * info.dtype.itemsize), dtype)
    exp_limit = np.log(info.max) * 1.1
    limits = [0, 1, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, np.log(info.max)]
    edges = np.array([*limits, np.log(info.smallest_subnormal), 0.5, 1.5, 2**info.nmant], dtype)
    with np.errstate(over="ignore"):
        edges = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    uniform_samples = [rng.uniform(-bound, bound, 30_000) for bound in (exp_limit, 20, 2)]
    samples = [bit_patterns[~np.isnan(bit_patterns)], edges, -edges, *uniform_samples]
    return np.concatenate(samples, dtype=dtype)


@parametrize_float_dtypes
@pytest.mark.parametrize(
    ("function", "reference", "max_ulps"),
    [
        *((ufunc, ufunc, 4) for ufunc in (np.exp, np.expm1, np.log, np.log1p, np.tanh)),
        *((ufunc, ufunc, 0) for ufunc in (np.rint, np.sign, np.abs)),
        (np.sqrt, np.sqrt, 1),
        (tg.sigmoid, lambda x: 1 / (1 + np.exp(-x)), 6),
        (tg.softplus, lambda x: np.logaddexp(0, x), 6),
        (tg.relu, lambda x: np.maximum(x, 0), 0),
    ],
)
def test_elementwise_kernel_is_within_ulp_bound(function, reference, max_ulps, dtype):
    x, info = sample_float_range(dtype), np.finfo(dtype)
    with np.errstate(all="ignore"):
        expected = reference(x.astype(np.longdouble)).astype(dtype)
    actual, is_finite = run_native_kernels(function, x), np.isfinite(expected)
    assert_array_equal(actual[~is_finite], expected[~is_finite], strict=True)
    # As in NumPy, sigmoid returns 0 where the exact result is subnormal.
    atol = info.tiny if function is tg.sigmoid else max_ulps * info.smallest_subnormal
    assert_allclose(actual[is_finite], expected[is_finite], max_ulps * info.eps, atol)


@parametrize_float_dtypes
def test_gelu_kernel_is_accurate_in_tails(dtype):
    x = np.concatenate([np.linspace(-12, 12, 9001), [1e30, -1e30, np.inf, np.nan]]).astype(dtype)
    expected = x * special.ndtr(x.astype(float))
    assert_allclose(run_native_kernels(tg.gelu, x), expected, 200 * np.finfo(dtype).eps, 1e-36)


@parametrize_float_dtypes
@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_sin_and_cos_are_accurate_up_to_max_angle_and_fall_back_beyond(function, dtype):
    x = sample_float_range(dtype)
    x = np.concatenate([x[abs(x) < 1e6], np.arange(0, 600_000, 7) * np.pi / 2], dtype=dtype)
    actual, expected = run_native_kernels(function, x), function(x.astype(np.longdouble))
    assert_allclose(actual, expected, 3 * np.finfo(dtype).eps)
    assert_array_equal(np.signbit(actual), np.signbit(expected))
    native_function = compile_native_function(function, np.ones(3, dtype))
    assert native_function([np.array([0, 1e7, 0], dtype)]) is None

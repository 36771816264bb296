import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.native import parametrize_float_dtypes, run_native_kernels

pytestmark = pytest.mark.usefixtures("fast_extra")


@parametrize_float_dtypes
@pytest.mark.parametrize(("m", "k", "n"), [(131, 257, 203), (2001, 600, 3), (5, 900, 1111)])
@pytest.mark.parametrize("worker_count", [0, 3])
def test_partitioned_product_is_exact(m, k, n, dtype, worker_count, monkeypatch):
    from tinygrad_es.codegen.native import supported_ops, thread_limits

    monkeypatch.setattr(thread_limits, "get_thread_limit", lambda: 1 + worker_count)
    monkeypatch.setattr(supported_ops, "MAX_NARROW_PRODUCT_COST", supported_ops.MAX_PRODUCT_COST)
    rng = np.random.default_rng(0)
    a, b, bias = (rng.integers(-9, 9, shape).astype(dtype) for shape in ((m, k), (n, k), n))
    actual = run_native_kernels(lambda a, b, bias: a @ b.T + bias, a, b, bias)
    assert_array_equal(actual, a @ b.T + bias)


@pytest.mark.parametrize("shape", [(100_003,), (77, 1301), (1301, 7, 11)])
def test_partitioned_loop_is_exact(shape):
    def combine_reductions(x, row):
        y = x * 2 + row
        return y - y.max(-1, keepdims=True) + y.sum() + y.min() * x[::-1]

    rng = np.random.default_rng(0)
    x, row = (rng.integers(-9999, 9999, size).astype(float) for size in (shape, shape[-1]))
    assert_array_equal(run_native_kernels(combine_reductions, x, row), combine_reductions(x, row))

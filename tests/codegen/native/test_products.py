import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.native import run_native_kernels

pytestmark = pytest.mark.usefixtures("fast_extra")
SIZES = st.one_of(st.integers(1, 9), st.integers(1, 70))


@settings(max_examples=25)
@given(SIZES, SIZES, SIZES, st.booleans(), st.booleans(), st.sampled_from(["f4", "f8"]))
def test_product_of_any_shape_is_exact_on_integers(
    vector_bytes, m, k, n, transpose_a, transpose_b, dtype
):
    rng = np.random.default_rng(0)
    shapes = ((k, m) if transpose_a else (m, k), (n, k) if transpose_b else (k, n), n)
    arrays = [rng.integers(-9, 9, shape).astype(dtype) for shape in shapes]

    def compute_product(a, b, bias):
        return (a.T if transpose_a else a) @ (b.T if transpose_b else b) + bias

    actual = run_native_kernels(compute_product, *arrays)
    assert_array_equal(actual, compute_product(*arrays), strict=True)

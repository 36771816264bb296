import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.native import compile_native_function

import tinygrad_es as tg

pytestmark = pytest.mark.usefixtures("fast_extra")


@pytest.mark.parametrize("row_count", [3, 3000])
def test_gather_gradient_matches_eager_and_rejects_invalid_indices(row_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 101))
    indices = rng.integers(-row_count, row_count, 2 * row_count) * 1.0

    def compute_loss(x, indices):
        table = np.concatenate([x[:, :1], np.sin(x)[:, ::-2]], axis=1)
        return (table[indices] ** 2).sum()

    native_function = compile_native_function(tg.grad(compute_loss), x, indices)
    expected = tg.grad(lambda x: compute_loss(x, indices.astype(int)))(x)
    assert_allclose(native_function([x, indices])[0], expected, atol=1e-12)
    for invalid_index in (0.5, np.nan, row_count, -row_count - 1, 1e30):
        assert native_function([x, np.full(2 * row_count, invalid_index)]) is None

"""Derivatives of the determinant of a singular matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_es as tg


def test_det_gradient_of_singular_matrix_is_cofactors():
    singular = np.array([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]]])
    gradient = tg.grad(lambda a: np.linalg.det(a).sum())(singular)
    assert_allclose(gradient, [[[4, -2], [-2, 1]], [[4, -3], [-2, 1]]])


@pytest.mark.parametrize("scale", [1, 0.1])  # exactly singular, and singular up to rounding
def test_det_hessian_of_singular_matrix_raises(scale):
    with pytest.raises(ValueError, match="singular matrix"):
        tg.hessian(np.linalg.det)(np.arange(1.0, 10).reshape(3, 3) * scale)

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.native import run_native_kernels

import tinygrad_es as tg

pytestmark = pytest.mark.usefixtures("fast_extra")


def test_kernel_split_into_several_functions_matches_eager():
    def run_recurrence(x):
        for k in range(400):
            x = x + 0.01 * np.sin(x + k)
        return x

    derivative = tg.grad(run_recurrence)
    assert_allclose(run_native_kernels(derivative, np.array(0.3)), derivative(0.3), 1e-12)

"""Ufunc derivatives at extreme values, and the optional SciPy dependency."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_es as tg


@pytest.mark.parametrize(
    ("function", "inputs", "expected_gradients"),
    [
        (np.logaddexp, (1e17, 1e17), (0.5, 0.5)),
        (np.logaddexp, (-np.inf, 2.0), (0, 1)),
        (np.logaddexp, (-np.inf, -np.inf), (0.5, 0.5)),
        (np.arctan2, (1e200, 1e200), (5e-201, -5e-201)),
        (np.hypot, (0.0, 0.0), (0, 0)),
        (np.hypot, (3e200, 4e200), (0.6, 0.8)),
        (np.arcsinh, (1e200,), (1e-200,)),
        (np.remainder, (1.0, 0.1), (1, -9)),  # though 1 / 0.1 is 10
        (np.fmax, (np.nan, 2.0), (0, 1)),
        (np.fmin, (2.0, 2.0), (0.5, 0.5)),
        (np.nan_to_num, (np.inf,), (0,)),
        (np.nan_to_num, (np.nan,), (0,)),
    ],
)
@np.errstate(all="ignore")
def test_ufunc_gradients_at_extreme_values(function, inputs, expected_gradients):
    assert_allclose(
        tg.grad(function, tuple(range(len(inputs))))(*inputs), expected_gradients, 1e-12
    )


def test_scipy_is_required_only_by_special_functions():
    script = (
        "import sys; sys.modules['scipy'] = None; import tinygrad_es as tg; tg.gelu(1); tg.erf(1)"
    )
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert stderr.endswith("ImportError: erf requires SciPy: pip install scipy\n")

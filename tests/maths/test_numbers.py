"""Rounding and formatting of numbers."""

import numpy as np
import pytest

from tinygrad_es.maths.style import Style


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.0680907, "0.0681"),
        (-0.00408544, "−0.00409"),
        (1.504085, "1.50"),
        (0.5, "0.5"),
        (-0.0, "0"),
        (2.435, "2.435"),
        (2.4351234, "2.44"),
        (0.9999612, "1.00"),
        (12345.6, "12346"),
        (1.5e-9, "1.5×10⁻⁹"),
        (np.inf, "∞"),
    ],
)
def test_format_number_uses_three_significant_figures(value, expected):
    assert Style().format_number(value) == expected

"""Comparison of a solution with values printed to a few decimal places."""

from decimal import Decimal

import numpy as np


def assert_matches_printed(solution, printed, tolerance_in_last_digit):
    """Compare `solution` with the decimal strings in `printed`, skipping any that is "_"."""
    for key, texts in printed.items():
        for value, text in zip(np.ravel(solution[key]), np.ravel(texts), strict=True):
            assert (
                text == "_"
                or abs(value - float(text))
                <= tolerance_in_last_digit * 10.0 ** Decimal(text).as_tuple().exponent
            ), key

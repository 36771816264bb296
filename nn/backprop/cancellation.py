"""Sums that cancel to exactly 0, as they do in exact arithmetic.

In floats, 0.1 + 0.2 − 0.3 is 5.55×10⁻¹⁷, which would select the other branch of a ReLU. So a
sum that is only the rounding error of its terms counts as 0.
"""

import numpy as np

from .problem import Array

CANCELLATION_TOLERANCE = 1e-13  # relative to the magnitude of the terms
MAX_CHECKED_MAGNITUDE = 1e-6  # if every entry is larger, none is tested for cancellation


def add_terms(a: Array, b: Array) -> Array:
    """Return a + b."""
    total = a + b
    return np.where(abs(total) < CANCELLATION_TOLERANCE * (abs(a) + abs(b)), 0.0, total)


def compute_weighted_sum(a: Array, w: Array, b: Array | None = None) -> Array:
    """Return a·w + b, for matrices a and w."""
    bias = 0.0 if b is None else b
    total: Array = a @ w + bias
    if abs(total).min() > MAX_CHECKED_MAGNITUDE:
        return total
    return np.where(abs(total) < CANCELLATION_TOLERANCE * (abs(a) @ abs(w) + abs(bias)), 0.0, total)

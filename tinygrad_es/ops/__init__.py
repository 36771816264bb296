"""The ops: each forward function with its gradient rules, in one module for each family."""

from . import (
    activations,
    contractions,
    elementwise,
    indexing,
    linalg,
    logic,
    rearranging,
    reductions,
    shapes,
    solving,
    ufuncs,
    windows,
)

__all__ = [
    "activations",
    "contractions",
    "elementwise",
    "indexing",
    "linalg",
    "logic",
    "rearranging",
    "reductions",
    "shapes",
    "solving",
    "ufuncs",
    "windows",
]

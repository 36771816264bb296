"""The textbook's method in plain NumPy and in its notation. This package uses no Tensor.

The derivatives are duplicated on purpose: if they came from the engine, agreeing with the
engine would prove nothing.
"""

from .algorithm import train
from .deltas import Solution, solve, updates
from .direct import direct_increments
from .problem import Layer, Problem

__all__ = ["Layer", "Problem", "Solution", "direct_increments", "solve", "train", "updates"]

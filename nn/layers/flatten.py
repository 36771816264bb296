"""The layer that merges axes."""

import math

from tinygrad_es import Tensor
from tinygrad_es.engine import TensorLike, as_tensor

from .base import Layer


class Flatten(Layer):
    """Merge consecutive axes into one. By default, each example becomes a row.

    Args:
        start_dim: The first axis to merge.
        end_dim: The last axis to merge.

    Raises:
        ValueError: From a call, if the input lacks those axes.

    Example:
        >>> import numpy as np
        >>> Flatten()(np.ones((5, 2, 3))).shape
        (5, 6)
    """

    hyperparameter_names = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = int(start_dim), int(end_dim)

    def forward(self, x: TensorLike) -> Tensor:
        """Return `x`, reshaped."""
        x = as_tensor(x)
        start, end = (axis + x.ndim * (axis < 0) for axis in (self.start_dim, self.end_dim))
        if not 0 <= start <= end < x.ndim:
            raise self.make_shape_error(f"the axes from {self.start_dim} to {self.end_dim}", x)
        return x.reshape(*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :])

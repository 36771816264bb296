"""The lookup table from indices to vectors."""

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_es import Tensor
from tinygrad_es.engine import TensorLike, TracedNode, as_tensor, node_of
from tinygrad_es.ops.op import Value
from tinygrad_es.ops.sampling import make_layer_generator

from ..init import Seed
from .base import Layer, as_size, make_parameter


class Embedding(Layer):
    """Replace each index with its row of a trainable table: `weight[x]`.

    Args:
        num_embeddings: The number of rows.
        embedding_dim: The length of each row.
        padding_idx: A row that starts at zero and gets no gradient.
        seed: The seed or generator for the initial rows, which are drawn from N(0, 1).
        dtype: float32 or float64.

    Raises:
        ValueError: If a size is not a positive integer, or `padding_idx` is out of range.
        IndexError: From a call, if an index is not an integer in [0, num_embeddings).

    Example:
        >>> Embedding(27, 4, seed=0)([[5, 13, 13]]).shape
        (1, 3, 4)
    """

    weight_names = ("weight",)
    hyperparameter_names = ("num_embeddings", "embedding_dim", "padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        seed: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.num_embeddings = as_size("num_embeddings", num_embeddings)
        self.embedding_dim = as_size("embedding_dim", embedding_dim)
        table = make_layer_generator(seed).normal(size=(num_embeddings, embedding_dim))
        if padding_idx is not None:
            if as_size("padding_idx", padding_idx, -num_embeddings) >= num_embeddings:
                raise ValueError(f"padding_idx must be below {num_embeddings}, not {padding_idx}")
            padding_idx = int(padding_idx % num_embeddings)
            table[padding_idx] = 0
        self.padding_idx = padding_idx
        self.weight = make_parameter("W", table, dtype)

    def forward(self, x: TensorLike) -> Tensor:
        """Return the rows for the indices `x`, with shape (*x.shape, embedding_dim)."""
        indices = self._check_indices(as_tensor(x))
        rows: Value = self.weight[indices]
        if self.padding_idx is not None:
            rows = np.where((indices == self.padding_idx)[..., None], rows.detach(), rows)
        return as_tensor(rows)

    def _check_indices(self, x: Tensor) -> Value:
        """Return `x` as an index that cannot count from the end."""
        node, row_count = node_of(x), len(self.weight)
        if isinstance(node, TracedNode):  # out of range, so the step is repeated eagerly and raises
            return np.where(x < 0, row_count, x)
        values = np.asarray(node.value)
        is_valid = (values >= 0) & (values < row_count) & (values == np.rint(values))
        if not is_valid.all():
            raise IndexError(
                f"Embedding needs integers from 0 to {row_count - 1}, since weight has shape "
                f"{self.weight.shape}, but x of shape {x.shape} holds {values[~is_valid][0]:g}"
            )
        return values.astype(int)

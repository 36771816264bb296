"""Scalar targets, which callers pass either as a vector or as a column.

A model with one output returns a column, (n, 1). Subtracting a vector (n,) from it broadcasts,
and silently pairs every prediction with every target. So a step reshapes the targets to the
layout that its loss needs.
"""

import contextlib
from typing import Any

import numpy as np

from tinygrad_es import Tensor
from tinygrad_es.engine import node_of, topological_order

from ..losses import LOSSES, Loss, cross_entropy

MAX_TRIAL_ROWS = 512  # with more, broadcasting every row against every other could exhaust memory


class LossAdapter:
    """Calls a loss with its targets in the layout that it needs: a vector or a column."""

    def __init__(self, loss: Loss) -> None:
        self.loss, self.is_builtin = loss, loss in LOSSES.values()
        # For a custom loss, by the number of target axes and whether the batch has several rows.
        self._needs_reshape: dict[tuple[int, bool], bool] = {}

    def reshape_for_builtin(self, output: Any, y: Any) -> Any:
        """Return class labels as a vector, and any other targets in the shape of `output`."""
        expected = (
            output.shape[:1] if self.loss is cross_entropy and output.ndim == 2 else output.shape
        )
        actual = _get_shape(y)
        if actual != expected and {actual, expected} == {expected[:1], (*expected[:1], 1)}:
            return _toggle_layout(y)
        return y

    def compute_loss(self, output: Any, y: Any) -> Tensor:
        if not isinstance(output, Tensor):
            return self.loss(output, y)
        if self.is_builtin:
            return self.loss(
                output, y if _get_shape(y) == output.shape else self.reshape_for_builtin(output, y)
            )
        shapes = (output.shape[:1], (*output.shape[:1], 1))
        if not (output.ndim and output.shape in shapes and _get_shape(y) in shapes):
            return self.loss(output, y)
        key = (len(_get_shape(y)), len(output) > 1)
        if key not in self._needs_reshape:
            value = self._detect_layout(key, output, y)
            if value is not None:
                return value
        return self.loss(output, _toggle_layout(y) if self._needs_reshape[key] else y)

    def _detect_layout(self, key: tuple[int, bool], output: Tensor, y: Any) -> Tensor | None:
        """Set `_needs_reshape[key]`: `p - t` needs a column, and `p[:, 0] - t` a vector.

        The wrong layout raises or broadcasts, and the other is tried only if that of `y` does.
        If the first trial covers the whole batch and succeeds, its loss is returned, so that the
        loss function runs only once.
        """
        self._needs_reshape[key] = False
        for row_count in sorted({min(MAX_TRIAL_ROWS, len(output)), len(output)}):
            is_full_batch = row_count == len(output)
            prediction = output if is_full_batch else output[:row_count]
            target = y if is_full_batch else np.asarray(y)[:row_count]
            value, growth = self._measure_broadcasting(prediction, target)
            if growth == 1:
                return value if is_full_batch else None
            reshaped_growth = self._measure_broadcasting(prediction, _toggle_layout(target))[1]
            # If both layouts raise, the loss may have a weight for each row of the full batch.
            if min(growth, reshaped_growth) < np.inf:
                self._needs_reshape[key] = reshaped_growth < growth
                break
        return None

    def _measure_broadcasting(self, prediction: Tensor, target: Any) -> tuple[Tensor | None, float]:
        """Return the loss and the largest factor by which an op broadcast, or infinity on error."""
        start, growth = node_of(prediction).sequence_number, 1.0
        with contextlib.suppress(ValueError, IndexError, TypeError):
            value = self.loss(prediction, target)
            for node in topological_order(node_of(value), lambda n: n.sequence_number > start):
                output_size = np.size(node.value)
                input_size = max(map(np.size, node.saved_values), default=output_size)
                growth = max(growth, output_size / max(input_size, 1), input_size / prediction.size)
            return value, growth
        return None, np.inf


def _get_shape(y: Any) -> tuple[int, ...]:
    """Return the shape of an array or a list of numbers, and `()` for any other target."""
    try:
        return tuple(np.shape(y)) if type(y) is not np.ndarray else y.shape
    except ValueError, TypeError:
        return ()


def _toggle_layout(y: Any) -> Any:
    """Reshape a vector to a column, or a column to a vector."""
    array = y if isinstance(y, Tensor) else np.asarray(y)
    return array.reshape((len(array), 1) if array.ndim == 1 else (len(array),))

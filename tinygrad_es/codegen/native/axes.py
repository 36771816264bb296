"""The axes of a loop nest, each with its stride in every array that the loop addresses."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...ops.op import Array


class LoopAxis(NamedTuple):
    size: int
    strides: tuple[int, ...]  # in bytes, one for each array

    def resize(self, size: int, step: int = 1) -> LoopAxis:
        """Return an axis of `size` iterations, each of which advances by `step` of this one's."""
        return LoopAxis(size, tuple(step * stride for stride in self.strides))


def list_axes(shape: Sequence[int], arrays: Sequence[Array]) -> list[LoopAxis]:
    """Return the axes of `arrays`, which all have `shape`."""
    return [LoopAxis(n, tuple(array.strides[i] for array in arrays)) for i, n in enumerate(shape)]


def merge_axes(axes: Iterable[LoopAxis]) -> list[LoopAxis]:
    """Drop axes of size 1, and merge adjacent ones across which every stride is constant."""
    merged: list[LoopAxis] = []
    for axis in axes:
        if axis.size == 1:
            continue
        if merged and merged[-1] == axis.resize(merged[-1].size, axis.size):
            merged[-1] = axis.resize(merged[-1].size * axis.size)
        else:
            merged.append(axis)
    return merged


def sum_strides(axis: LoopAxis) -> int:
    """Return a sort key that is largest for the axis that belongs in the outermost loop."""
    return sum(map(abs, axis.strides))

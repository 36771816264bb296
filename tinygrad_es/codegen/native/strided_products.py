"""Products of matrices whose rows or columns each span several strided axes.

A convolution multiplies a reshape of overlapping windows, which as a matrix is many times the size
of the image. Here the product reads the windows in place, and adds their gradient in place.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...ops.op import Array
from .axes import LoopAxis, list_axes, merge_axes
from .supported_ops import PARALLEL_PRODUCT_COST, TERM_BLOCK_SIZE
from .tasks import ProductTask

_MIN_CONTIGUOUS_LENGTH = 8  # with fewer elements to a vector, it is faster to copy first
_UNIT_AXIS = LoopAxis(1, (0, 0, 0))  # strides are those of a, b and out


class StridedMatrix(NamedTuple):
    """A matrix whose row index spans the first `row_rank` axes of `array`."""

    array: Array
    row_rank: int = 1

    @classmethod
    def from_reshape(cls, array: Array, row_count: int) -> StridedMatrix | None:
        """Return `array.reshape(row_count, -1)`, or None if that would split an axis."""
        ranks = (k for k in range(array.ndim + 1) if math.prod(array.shape[:k]) == row_count)
        return next((cls(array, rank) for rank in ranks), None)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.array.shape[: self.row_rank]

    @property
    def column_shape(self) -> tuple[int, ...]:
        return self.array.shape[self.row_rank :]

    def transpose(self) -> StridedMatrix:
        order = [*range(self.row_rank, self.array.ndim), *range(self.row_rank)]
        return StridedMatrix(self.array.transpose(order), len(self.column_shape))

    def has_contiguous_rows(self) -> bool:
        axes = merge_axes(list_axes(self.array.shape, [self.array])[self.row_rank :])
        return bool(axes) and _is_contiguous(axes[-1], [0], self.array.itemsize)


def _is_contiguous(axis: LoopAxis, operand_indices: list[int], itemsize: int) -> bool:
    has_unit_strides = all(axis.strides[i] == itemsize for i in operand_indices)
    return has_unit_strides and axis.size >= _MIN_CONTIGUOUS_LENGTH


def _group_axes(a: StridedMatrix, b: StridedMatrix, out: StridedMatrix) -> list[list[LoopAxis]]:
    """Return the axes of the rows, terms and columns. Raise ValueError if a copy is needed."""
    row_shape = max(out.row_shape, a.row_shape, key=len)
    term_shape = max(a.column_shape, b.row_shape, key=len)
    column_shape = max(out.column_shape, b.column_shape, key=len)
    shape = row_shape + term_shape + column_shape
    no_rows, no_terms, no_columns = ((1,) * len(s) for s in (row_shape, term_shape, column_shape))
    views = [
        a.array.reshape(row_shape + term_shape + no_columns, copy=False),
        b.array.reshape(no_rows + term_shape + column_shape, copy=False),
        out.array.reshape(row_shape + no_terms + column_shape, copy=False),
    ]
    axes = list_axes(shape, [np.broadcast_to(view, shape) for view in views])
    start, end = len(row_shape), len(row_shape + term_shape)
    groups = axes[:start], axes[start:end], axes[end:]
    return [merge_axes(group) or [_UNIT_AXIS] for group in groups]


def _split_terms(
    terms: list[LoopAxis],
) -> Iterator[tuple[LoopAxis, list[LoopAxis], list[LoopAxis]]]:
    """Split a long sum into blocks, which fit in the cache and limit the rounding error.

    Yield the offset of the first term as an axis, the axes over blocks, and those within a block.
    """
    block_size = 1
    for i, axis in reversed(list(enumerate(terms))):
        if block_size * axis.size > TERM_BLOCK_SIZE:
            step, outer_axes, inner_axes = TERM_BLOCK_SIZE // block_size, terms[:i], terms[i + 1 :]
            block_count, remainder = divmod(axis.size, step)
            blocks = axis.resize(block_count, step)
            yield _UNIT_AXIS, [*outer_axes, blocks], [axis.resize(step), *inner_axes]
            if remainder:
                offset = axis.resize(1, block_count * step)
                yield offset, outer_axes, [axis.resize(remainder), *inner_axes]
            return
        block_size *= axis.size
    yield _UNIT_AXIS, [], terms


def _make_view(array: Array, index: int, offset: LoopAxis, axes: list[LoopAxis]) -> Array:
    """Return the view of operand `index` that has `axes`, and starts one step along `offset`."""
    all_axes = [offset.resize(2), *axes]
    strides = [axis.strides[index] for axis in all_axes]
    view: Array = as_strided(array, [axis.size for axis in all_axes], strides)[1]
    return view


def plan_strided_product(
    a: StridedMatrix, b: StridedMatrix, out: StridedMatrix, is_accumulating: bool
) -> list[ProductTask]:
    """Return the tasks for out = a @ b, or none if `b` must first be copied to be contiguous.

    If the tasks accumulate, which they may also do for a long sum, `out` must first be zeroed.
    """
    try:
        rows, terms, columns = _group_axes(a, b, out)
    except ValueError:
        return []
    itemsize = out.array.itemsize
    is_outer = b.array.flags.c_contiguous or _is_contiguous(columns[-1], [1, 2], itemsize)
    if not (is_outer or _is_contiguous(terms[-1], [0, 1], itemsize)):
        return []
    is_parallel = out.array.size * math.prod(a.column_shape) >= PARALLEL_PRODUCT_COST
    tile_rows, tile_columns = max(rows, key=lambda axis: axis.size), columns.pop()
    rows.remove(tile_rows)
    blocks, tasks = list(_split_terms(terms)), []
    is_accumulating |= math.prod(a.column_shape) > TERM_BLOCK_SIZE
    for offset, block_axes, term_axes in blocks:
        batch_axes, term_axes = merge_axes([*block_axes, *columns, *rows]), merge_axes(term_axes)
        term_axes = term_axes or [_UNIT_AXIS]
        tasks.append(
            ProductTask(
                _make_view(a.array, 0, offset, [*batch_axes, tile_rows, *term_axes]),
                _make_view(b.array, 1, offset, [*batch_axes, *term_axes, tile_columns]),
                None,
                _make_view(out.array, 2, offset, [*batch_axes, tile_rows, tile_columns]),
                is_parallel,
                is_accumulating,
                uses_dot_products=not is_outer,
            )
        )
    return tasks

"""A large product or loop, split into partitions that can run concurrently.

The partitions depend on the shapes alone, so the result is the same on any number of cores.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from ...engine import make_aligned_zeros
from ...ops.op import Array
from ...ops.shapes import make_axis_index
from ..buffers import REDUCTION_OPS, make_copy_instruction
from ..trace import Instruction
from .axes import list_axes, sum_strides
from .loops import broadcast_operands
from .supported_ops import PARALLEL_PRODUCT_COST
from .tasks import ArrayMap, LoopTask, ProductTask, Task

Partition = tuple[list[Task], ArrayMap]

_MAX_PRODUCT_PARTITIONS, _PARTITION_COUNT = 8, 4
_MAX_OVERLAP_WORK = 10_000  # after this many candidates, NumPy assumes that two arrays overlap
_PARALLEL_LOOP_SIZE = 100_000  # elements
_PANEL_BYTES = 256  # of each row of b, in one partition


def _find_partition_slices(
    shape: Sequence[int], outputs: Iterable[Array], axes: Iterable[int]
) -> tuple[int, list[slice]] | None:
    """Return the first of `axes` along which `outputs` have disjoint slices, and those slices."""
    for axis in axes:
        if (size := shape[axis]) < _PARTITION_COUNT:
            continue
        alignment = 16 if size >= 16 * _PARTITION_COUNT else 1  # whole vectors and cache lines
        starts = [
            size // alignment * k // _PARTITION_COUNT * alignment for k in range(_PARTITION_COUNT)
        ]
        halves = (np.split(output, [start], axis) for output in outputs for start in starts[1:])
        if not any(np.may_share_memory(a, b, _MAX_OVERLAP_WORK) for a, b in halves):
            return axis, [slice(*bounds) for bounds in pairwise([*starts, size])]
    return None


def partition_product(task: ProductTask) -> Iterator[Partition]:
    """Yield blocks of the result, split along a batch axis, or the rows or columns."""
    a, b, out = task.a, task.b, task.out
    if a.ndim == 2 and not (task.is_accumulating or task.uses_dot_products):
        yield from _partition_matrix_product(task)
        return
    if not (split := _find_partition_slices(out.shape, [out], range(out.ndim - 1))):
        yield [task], {}
        return
    axis, slices = split
    for index in (make_axis_index(axis, part) for part in slices):
        block_b = b[index] if axis < out.ndim - 2 else b
        yield [replace(task, a=a[index], b=block_b, out=out[index])], {}


def _partition_matrix_product(task: ProductTask) -> Iterator[Partition]:
    """Yield blocks of the result, split by columns, and by rows too if there are few columns."""
    a, b, bias, out = task.a, task.b, task.bias, task.out
    partition_count = min(2 * a.size * b.shape[1] // PARALLEL_PRODUCT_COST, _MAX_PRODUCT_PARTITIONS)
    width = _PANEL_BYTES // b.itemsize
    panel_count = -(-b.shape[1] // width)
    width *= -(-panel_count // partition_count)
    # A multiple of 24 rows divides into whole tiles.
    height = -(-len(a) // (24 * max(partition_count // panel_count, 1))) * 24
    for left, top in product(range(0, b.shape[1], width), range(0, len(a), height)):
        rows, columns = slice(top, top + height), slice(left, left + width)
        panel, panel_bias = b[:, columns], None if bias is None else bias[columns]
        block = ProductTask(a[rows], panel, panel_bias, out[rows, columns])
        if panel.strides[1] == panel.itemsize and panel.strides[0] <= 2 * _PANEL_BYTES:
            yield [block], {}
        else:  # a large row stride causes cache conflicts, so pack the panel first
            source, packed = Instruction(panel), make_aligned_zeros(panel.shape, panel.dtype)
            copy = make_copy_instruction(source)
            tasks: list[Task] = [LoopTask(panel.shape, [copy]), replace(block, b=packed)]
            yield tasks, {source: panel, copy: packed}


def partition_loop(task: LoopTask, arrays: ArrayMap) -> tuple[list[Partition], Partition] | None:
    """Return slices of an outer axis, and an epilogue that combines their full reductions.

    Return None if the loop is small, or cannot be split.
    """
    shape, instructions = task.shape, task.instructions
    if math.prod(shape) < _PARALLEL_LOOP_SIZE:
        return None
    views = broadcast_operands(task, arrays)
    axes = list_axes(shape, list(views.values()))
    outputs = [views[instruction] for instruction in instructions if instruction in views]
    order = sorted(range(len(shape)), key=lambda i: -sum_strides(axes[i]))
    # Threads would share cache lines if a short innermost axis were split.
    order = order if shape[order[-1]] >= 16 * _PARTITION_COUNT else order[:-1]
    if not (split := _find_partition_slices(shape, outputs, order)):
        return None
    axis, slices = split
    partials = {
        reduction: Instruction(make_aligned_zeros((_PARTITION_COUNT,), reduction.value.dtype))
        for reduction in instructions
        if reduction.op in REDUCTION_OPS and reduction not in views
    }
    partitions: list[Partition] = []
    for k, part in enumerate(slices):
        parts = {operand: view[make_axis_index(axis, part)] for operand, view in views.items()}
        parts |= {reduction: partial.value[k:] for reduction, partial in partials.items()}
        part_shape = (*shape[:axis], part.stop - part.start, *shape[axis + 1 :])
        partitions.append(([LoopTask(part_shape, instructions)], parts))
    final_reductions, epilogue_arrays = [], dict[Instruction, Array]()
    for reduction, partial in partials.items():
        final_reductions.append(replace(reduction, args=(partial,), options={"axis": None}))
        epilogue_arrays |= {partial: partial.value, final_reductions[-1]: arrays[reduction]}
    epilogue: list[Task] = [LoopTask((_PARTITION_COUNT,), final_reductions)] if partials else []
    return partitions, (epilogue, epilogue_arrays)

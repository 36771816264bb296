"""Elementwise instructions and reductions, fused into one loop. Intermediates stay in registers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.elementwise import where_op
from ...ops.op import Array, Op
from ...ops.reductions import max_op, min_op, sum_op
from ..buffers import REDUCTION_OPS
from ..trace import Instruction
from . import vector_math
from .axes import LoopAxis, list_axes, merge_axes, sum_strides
from .ir import (
    BOOL,
    FLOAT32,
    FLOAT64,
    Dtype,
    FunctionBuilder,
    IntOperand,
    Pointer,
    Vector,
    round_up_lane_count,
)
from .supported_ops import get_operand_dtype, get_partial_axes
from .tasks import ArrayMap, LoopTask

PointerMap = dict[Instruction, Pointer]
_EMITTERS = vector_math.FLOAT_EMITTERS | vector_math.GENERIC_EMITTERS | vector_math.BOOLEAN_EMITTERS
_COMBINERS: dict[Op | None, Callable[[Vector, Vector], Vector]] = {
    sum_op: Vector.__add__,
    max_op: vector_math.emit_maximum,
    min_op: vector_math.emit_minimum,
}


def _get_identity_element(reduction: Instruction) -> tuple[Any, Dtype]:
    """Return the accumulator's initial value and dtype. float32 sums use float64, for accuracy."""
    dtype, op = reduction.value.dtype, reduction.op
    if op is sum_op:
        return 0, FLOAT64 if dtype == FLOAT32 else dtype
    if dtype.kind == "i":
        return np.iinfo(dtype).min if op is max_op else np.iinfo(dtype).max, dtype
    if dtype == BOOL:
        return op is min_op, dtype
    return -math.inf if op is max_op else math.inf, dtype


def broadcast_operands(task: LoopTask, arrays: ArrayMap) -> dict[Instruction, Array]:
    """Return a view in the loop's shape of each array that it addresses, except full reductions."""
    views = {}
    for instruction in task.instructions:
        for operand in instruction.inputs:
            if operand in arrays:
                views[operand] = np.broadcast_to(arrays[operand], task.shape)
        if axes := get_partial_axes(instruction):
            array = arrays[instruction]
            array = array if array.ndim == len(task.shape) else np.expand_dims(array, tuple(axes))
            views[instruction] = np.broadcast_to(array, task.shape)
        elif instruction in arrays and instruction.op not in REDUCTION_OPS:
            views[instruction] = np.broadcast_to(arrays[instruction], task.shape)
    return views


class LoopEmitter:
    """Emits a loop nest in memory order. One axis, the lane axis, is vectorised."""

    def __init__(self, builder: FunctionBuilder, task: LoopTask, arrays: ArrayMap) -> None:
        instructions = task.instructions
        self.builder, self.instructions, self.arrays = builder, instructions, arrays
        self.partial_reductions: list[Instruction] = []  # all over the same axes
        self.full_reductions: list[Instruction] = []
        self.outputs: list[Instruction] = []  # elementwise results that are stored
        for instruction in instructions:
            if get_partial_axes(instruction):
                self.partial_reductions.append(instruction)
            elif instruction.op in REDUCTION_OPS:
                self.full_reductions.append(instruction)
            elif instruction in arrays:
                self.outputs.append(instruction)
        defined = set(instructions)
        sources = (source for instruction in instructions for source in instruction.inputs)
        self.inputs = list(dict.fromkeys(source for source in sources if source not in defined))

        views = broadcast_operands(task, arrays)
        self.operands = list(views)
        self.order_axes(list_axes(task.shape, list(views.values())))
        lane_axis = self.axes[self.lane_depth]
        self.lane_strides = dict(zip(views, lane_axis.strides, strict=True))
        has_float32 = any(item.value.dtype == FLOAT32 for item in (*self.inputs, *instructions))
        max_lane_count = builder.module.vector_bytes // (4 if has_float32 else 8)
        self.lane_count = min(max_lane_count, round_up_lane_count(lane_axis.size))

    def choose_lane_axis(self, axes: dict[int, LoopAxis]) -> int | None:
        """Return the axis that is contiguous in most arrays, ignoring those that are broadcast."""
        votes = dict.fromkeys(axes, 0)
        for k, operand in enumerate(self.operands):
            if all(axis.strides[k] for axis in axes.values()):
                weight = 3 if operand in self.outputs else 2  # a strided store costs more
                for i, axis in axes.items():
                    votes[i] += weight * (axis.strides[k] == operand.value.dtype.itemsize)
        return max(axes, key=lambda i: (votes[i], i), default=None)

    def order_axes(self, all_axes: list[LoopAxis]) -> None:
        """Put the reduced axes innermost, so that their accumulators stay in registers."""
        axes = {i: axis for i, axis in enumerate(all_axes) if axis.size > 1}
        lane_index = self.choose_lane_axis(axes)
        order = sorted(axes, key=lambda i: (i == lane_index, -sum_strides(axes[i])))
        reduced_indices = set().union(*map(get_partial_axes, self.partial_reductions))
        kept_axes = merge_axes(axes[i] for i in order if i not in reduced_indices)
        kept_axes = kept_axes or [LoopAxis(1, (0,) * len(self.operands))]
        self.axes = kept_axes + merge_axes(axes[i] for i in order if i in reduced_indices)
        self.reduction_depth = len(kept_axes)
        self.lane_depth = len(self.axes if lane_index in reduced_indices else kept_axes) - 1

    def emit_loop_nest(self) -> None:
        pointers = {operand: Pointer.from_array(self.arrays[operand]) for operand in self.operands}
        accumulators = self.emit_nest(0, pointers, 1, self.make_accumulators(self.full_reductions))
        for reduction, accumulator in zip(self.full_reductions, accumulators, strict=True):
            total = accumulator.reduce_lanes(_COMBINERS[reduction.op]).cast(reduction.value.dtype)
            self.builder.store(Pointer.from_array(self.arrays[reduction]), total)

    def make_accumulators(self, reductions: list[Instruction]) -> list[Vector]:
        return [
            self.builder.make_constant(*_get_identity_element(reduction), self.lane_count)
            for reduction in reductions
        ]

    def emit_nest(
        self, depth: int, pointers: PointerMap, count: int, accumulators: list[Vector]
    ) -> list[Vector]:
        """Emit the loops from `depth` inward, on `count` lanes. Return the new `accumulators`."""
        if depth != self.reduction_depth:
            return self.emit_axis(depth, pointers, count, accumulators)
        full_count, reductions = len(accumulators), self.partial_reductions
        initial_values = [*accumulators, *self.make_accumulators(reductions)]
        accumulators = self.emit_axis(depth, pointers, count, initial_values)
        for reduction, total in zip(reductions, accumulators[full_count:], strict=True):
            if self.lane_depth >= depth:
                total = total.reduce_lanes(_COMBINERS[reduction.op])
            total = total.cast(reduction.value.dtype)
            self.builder.store(pointers[reduction], total, count, self.lane_strides[reduction])
        return accumulators[:full_count]

    def emit_axis(
        self, depth: int, pointers: PointerMap, count: int, accumulators: list[Vector]
    ) -> list[Vector]:
        if depth == len(self.axes):
            return self.emit_body(pointers, count, accumulators)
        axis, step = self.axes[depth], 1
        if depth == self.lane_depth:
            count = step = self.lane_count

        def emit_iteration(
            i: IntOperand, carried: list[Vector], count: int = count
        ) -> list[Vector]:
            advanced = {
                operand: self.builder.advance_pointer(pointer, i, step * stride)
                for (operand, pointer), stride in zip(pointers.items(), axis.strides, strict=True)
            }
            return self.emit_nest(depth + 1, advanced, count, carried)

        iteration_count, remainder = divmod(axis.size, step)
        accumulators = self.builder.emit_loop(iteration_count, emit_iteration, accumulators)
        if remainder:
            accumulators = emit_iteration(iteration_count, accumulators, remainder)
        return accumulators

    def emit_body(
        self, pointers: PointerMap, count: int, accumulators: list[Vector]
    ) -> list[Vector]:
        """Emit the instructions on `count` elements. All loads precede all stores."""
        builder, strides = self.builder, self.lane_strides
        reductions = [*self.full_reductions, *self.partial_reductions]
        values = {
            source: builder.load(pointers[source], source.value.dtype, count, strides[source])
            for source in self.inputs
        }
        lane_count = round_up_lane_count(count)
        for instruction in self.instructions:
            if instruction not in reductions:
                values[instruction] = self.emit_elementwise(instruction, values, lane_count)
        for output in self.outputs:
            builder.store(pointers[output], values[output], count, strides[output])
        return [
            self.update_accumulator(reduction, accumulator, values[reduction.args[0]], count)
            for reduction, accumulator in zip(reductions, accumulators, strict=True)
        ]

    def emit_elementwise(
        self, instruction: Instruction, values: dict[Instruction, Vector], lane_count: int
    ) -> Vector:
        op, operand_dtype = instruction.op, get_operand_dtype(instruction)

        def cast_operand(arg: Any, dtype: Dtype = operand_dtype) -> Vector:
            if isinstance(arg, Instruction):
                return values[arg].cast(dtype)
            return self.builder.make_constant(arg, dtype, lane_count)

        if op is where_op:
            condition, a, b = instruction.args
            return cast_operand(b).replace_where(cast_operand(condition, BOOL), cast_operand(a))
        if op in _EMITTERS:
            return _EMITTERS[op](*map(cast_operand, instruction.args))
        return cast_operand(instruction.args[0])

    def update_accumulator(
        self, reduction: Instruction, accumulator: Vector, terms: Vector, count: int
    ) -> Vector:
        """Return `accumulator` combined with the first `count` lanes of `terms`."""
        identity_element = _get_identity_element(reduction)[0]
        terms = terms.cast(accumulator.dtype)
        return _COMBINERS[reduction.op](
            accumulator, terms.pad_lanes(count, accumulator.lane_count, identity_element)
        )

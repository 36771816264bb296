"""Buffer assignment: which array holds each value of a trace. NumPy and native code share it.

A buffer is a preallocated NumPy array. So NumPy computes the strides of every view, and a kernel's
addresses are those of real arrays with known shapes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..engine import handle_float_errors, make_aligned_zeros
from ..ops import elementwise, linalg, rearranging, reductions, shapes, windows
from ..ops.op import Array
from ..ops.sparse_gradient import getitem
from .trace import RESHAPE_OPS, UFUNCS, Instruction, Trace, trace_function

REDUCTION_OPS = (reductions.sum_op, reductions.max_op, reductions.min_op)
_VIEW_OPS = (
    *RESHAPE_OPS,
    shapes.transpose_op,
    shapes.broadcast_op,
    getitem,
    rearranging.diagonal_op,
    windows.windows_op,
)
_NON_VIEW_OPS = {*UFUNCS, *REDUCTION_OPS, reductions.mean_op, linalg.vdot_op, elementwise.where_op}
_LAYOUT_PRESERVING_OPS = {*_NON_VIEW_OPS, elementwise.cast} - {linalg.matmul}


@dataclass(frozen=True)
class Stage:
    """A trace, with the arrays that hold its arguments and those that receive its results.

    A result may overwrite an argument's array, as new weights replace the old. Results that are
    just arguments or constants are copied first, in order, before anything else is written.
    """

    trace: Trace
    arguments: Sequence[Array]
    results: Sequence[Array]


@handle_float_errors(all="ignore")
def trace_stage(
    function: Callable[..., Any], arguments: Sequence[Array], results: Sequence[Array]
) -> Stage:
    """Trace `function` on the current contents of `arguments`."""
    return Stage(trace_function(function, arguments), arguments, results)


def allocate_like(value: Any) -> Array:
    return make_aligned_zeros(np.shape(value), np.asarray(value).dtype)


def make_copy_instruction(source: Instruction) -> Instruction:
    return Instruction(source.value, elementwise.identity, (source,))


def is_reshape(instruction: Instruction) -> bool:
    """Return True for a reshape, or for a sum over axes of length 1, which is equivalent."""
    if instruction.op is not reductions.sum_op:
        return instruction.op in RESHAPE_OPS
    source, result = instruction.args[0].value, instruction.value
    return bool(source.size == result.size and source.dtype == result.dtype)


def _can_be_view(instruction: Instruction) -> bool:
    return instruction.op not in _NON_VIEW_OPS or is_reshape(instruction)


class BufferAllocator:
    """Assigns arrays to instructions. One with no array is in a register or a Python variable."""

    def __init__(self) -> None:
        self.arrays: dict[Instruction, Array] = {}
        self._temporaries: set[Instruction] = set()  # their arrays were allocated here
        self._axis_orders: dict[Instruction, list[int]] = {}  # of arrays that are not in C order
        self._positions: dict[Instruction, int] = {}
        self._last_reads: dict[Instruction, float] = {}  # of the value, or of any view of it

    def bind_stage(
        self, stage: Stage, instructions: list[Instruction], outputs: list[Instruction]
    ) -> list[Instruction]:
        """Assign the arrays of `stage`. Return the instructions to run, with copies added."""
        arguments = dict(zip(stage.trace.arguments, stage.arguments, strict=True))
        results = list(zip(outputs, stage.results, strict=True))
        _check_buffers([*arguments.items(), *results], stage.results)
        self.arrays |= arguments
        self.arrays |= {
            instruction: np.array(instruction.value, order="C")
            for instruction in instructions
            if not instruction.op
        }
        instructions = [instruction for instruction in instructions if instruction.op]
        self._compute_last_reads(instructions, outputs)

        prologue, epilogue = list[Instruction](), list[Instruction]()
        for output, array in results:
            if arguments.get(output) is array or self._try_assign_result(output, array, arguments):
                continue
            copies = epilogue if output.op else prologue
            copies.append(make_copy_instruction(output))
            self.arrays[copies[-1]] = array
        return [*prologue, *instructions, *epilogue]

    def _compute_last_reads(
        self, instructions: list[Instruction], outputs: list[Instruction]
    ) -> None:
        self._positions = {instruction: i for i, instruction in enumerate(instructions)}
        self._last_reads = last_reads = {output: math.inf for output in outputs if output.op}
        for instruction in reversed(instructions):
            is_view = _can_be_view(instruction)
            live_until = last_reads[instruction] if is_view else self._positions[instruction]
            for source in instruction.inputs:
                last_reads[source] = max(last_reads.get(source, -1), live_until)

    def _can_overwrite(self, writer: Instruction, source: Instruction) -> bool:
        """Return True if `source` is dead at `writer`, or `writer` can update it elementwise."""
        last_read, position = self._last_reads.get(source, -1), self._positions[writer]
        if last_read != position:
            return last_read < position
        is_elementwise = writer.op in UFUNCS and writer.op is not linalg.matmul
        is_read_as_view = any(
            other is not source and other.op and _can_be_view(other) for other in writer.inputs
        )
        return is_elementwise and _is_same_type(source.value, writer.value) and not is_read_as_view

    def _try_assign_result(
        self, output: Instruction, array: Array, arguments: dict[Instruction, Array]
    ) -> bool:
        """Compute `output` directly in `array`, which saves a copy. Return False if unsafe."""
        while is_reshape(output):
            output = output.args[0]
        if output in self.arrays or _can_be_view(output):
            return False
        overwritten = [
            argument for argument, buffer in arguments.items() if np.may_share_memory(array, buffer)
        ]
        if not all(self._can_overwrite(output, argument) for argument in overwritten):
            return False
        self.arrays[output] = array.reshape(output.value.shape)
        return True

    def _find_axis_order(self, instruction: Instruction) -> list[int] | None:
        """Return the axes of `instruction` from outermost to innermost, unless in C order."""
        if instruction not in self.arrays:
            return self._axis_orders.get(instruction)
        array = self.arrays[instruction]
        axes = [i for i, size in enumerate(array.shape) if size > 1]
        order = sorted(axes, key=lambda i: -abs(array.strides[i]))
        if order == axes or not array.strides[order[-1]]:
            return None
        return [i for i in range(array.ndim) if i not in axes] + order

    def choose_layout(self, instruction: Instruction) -> None:
        """Give `instruction` the memory order of a transposed input, as NumPy's ufuncs do.

        A matrix stays in C order, which is what products need.
        """
        op, rank = instruction.op, instruction.value.ndim
        if rank < 3 or op not in _LAYOUT_PRESERVING_OPS:
            return
        is_reduction = op in (*REDUCTION_OPS, reductions.mean_op)
        for source in instruction.inputs:
            is_full_size = is_reduction or source.value.shape == instruction.value.shape
            if is_full_size and (order := self._find_axis_order(source)):
                if len(order) > rank:
                    reduced_axes = normalize_axis_tuple(instruction.options["axis"], len(order))
                    kept_axes = [i for i in range(len(order)) if i not in reduced_axes]
                    order = [kept_axes.index(i) for i in order if i in kept_axes]
                if order != sorted(order):
                    self._axis_orders[instruction] = order
                    return

    def get_array(self, instruction: Instruction) -> Array:
        """Return the array of `instruction`, allocating it on first use."""
        if instruction not in self.arrays:
            if order := self._axis_orders.get(instruction):
                array = allocate_like(instruction.value.transpose(order)).transpose(
                    np.argsort(order).tolist()
                )
            else:
                array = allocate_like(instruction.value)
            self.arrays[instruction] = array
            self._temporaries.add(instruction)
        return self.arrays[instruction]

    def get_array_reusing_input(self, instruction: Instruction) -> Array:
        """Like `get_array`, but reuse the array of an input that has no later reader."""
        if instruction not in self.arrays:
            for source in instruction.inputs:
                if source in self._temporaries and self._can_overwrite(instruction, source):
                    self.arrays[instruction] = self.arrays[source]
                    self._temporaries.add(instruction)
                    break
        return self.get_array(instruction)

    def try_assign_view(self, instruction: Instruction, base: Instruction) -> bool:
        """Assign a view of the array of `base`, which needs no code. Return False if impossible."""
        op = instruction.op
        if not (op in _VIEW_OPS or is_reshape(instruction)) or len(instruction.inputs) != 1:
            return False
        assert op
        array, index = self.get_array(base), list(instruction.args[1:])
        if op is getitem and not any(component is Ellipsis for component in index):
            index.append(...)  # so that a single element is a view too
        if is_reshape(instruction):
            view = array.reshape(instruction.value.shape)
        else:
            view = op.forward(array, *index, **instruction.options)
        if is_view := bool(np.may_share_memory(view, array)):
            self.arrays[instruction] = view
        return is_view


def _is_same_type(a: Array, b: Array) -> bool:
    return (a.shape, a.dtype) == (b.shape, b.dtype)


def _check_buffers(bindings: list[tuple[Instruction, Array]], results: Sequence[Array]) -> None:
    """Raise for an array that machine code, which checks no bounds, could not use safely."""
    for instruction, array in bindings:
        if not _is_same_type(array, value := instruction.value):
            raise ValueError(
                f"the buffer for {instruction.name or 'an instruction'} must be {value.dtype} of "
                f"shape {value.shape}, got {array.dtype} of shape {array.shape}"
            )
    for index, array in enumerate(results):
        if not (array.flags.c_contiguous and array.flags.writeable):
            raise ValueError(
                f"results[{index}] must be C-contiguous and writeable, got "
                f"c_contiguous={array.flags.c_contiguous}, writeable={array.flags.writeable}"
            )

"""Stages as one Python function that fills their buffers, optimised for speed and not readability.

On small arrays, NumPy's call overhead dominates. So this module selects the cheapest call for each
instruction, and precomputes whatever does not depend on the values.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..ops.elementwise import cast, identity, maximum, minimum
from ..ops.linalg import matmul, vdot_op
from ..ops.reductions import max_op, mean_op, sum_op
from .buffers import BufferAllocator, Stage
from .source import compile_function, format_expression, format_literal, get_forward_function
from .trace import UFUNCS, Instruction

# Sizes are in elements.
_MAX_DOT_SIZE = 20_000  # `dot` has less overhead than `matmul`, but clears its output first
_MAX_THIN_COLUMNS, _LARGE_MATRIX_SIZE = 3, 8000  # of the right factor, and of the left one
_SMALL_ARRAY_SIZE = 4096  # below this, it is faster to materialise a broadcast
_CACHE_SIZE = 50_000
_MAX_SHORT_ROW_LENGTH = 12  # NumPy is slow to reduce many rows that are this short


def build_numpy_function(stages: Sequence[Stage]) -> Callable[[], bool]:
    """Return a function that runs `stages` and returns True. A failed check raises its error."""
    writer = _NumpyCallWriter()
    for stage in stages:
        trace = stage.trace
        for instruction in writer.buffers.bind_stage(stage, trace.instructions, trace.results):
            writer.add_instruction(instruction)
    return compile_function([], [*writer.body, "return True"], writer.scope)


def _is_short_row_reduction(instruction: Instruction) -> bool:
    row_count, column_count = instruction.args[0].value.shape
    is_float = instruction.value.dtype.kind == "f"
    has_many_short_rows = 0 < column_count <= _MAX_SHORT_ROW_LENGTH < row_count
    return is_float and instruction.options["axis"] in (1, -1) and has_many_short_rows


def _get_operand_type(arg: Any) -> Any:
    """Return an argument for `resolve_dtypes`. A Python scalar is weakly typed, with no dtype."""
    return type(arg) if type(arg) in (int, float) else np.result_type(getattr(arg, "value", arg))


class _NumpyCallWriter:
    def __init__(self) -> None:
        self.buffers = BufferAllocator()
        self.arrays = self.buffers.arrays
        self.scope: dict[str, Any] = {"np": np}
        self.body: list[str] = []
        self.variables: dict[Instruction, str] = {}

    def bind_value(self, value: Any) -> str:
        """Add `value` to the generated function's globals, and return its name there."""
        self.scope[name := f"k{len(self.scope)}"] = value
        return name

    def bind_buffer(self, instruction: Instruction) -> str:
        return self.bind_value(self.buffers.get_array(instruction))

    def format_operand(self, arg: Any) -> str:
        if not isinstance(arg, Instruction):
            return format_literal(arg)
        return self.variables[arg] if arg in self.variables else self.bind_value(self.arrays[arg])

    def is_contiguous(self, arg: Any) -> bool:
        return arg in self.arrays and self.arrays[arg].flags.c_contiguous

    def add_instruction(self, instruction: Instruction) -> None:
        op, args, result = instruction.op, instruction.args, instruction.value
        source = args[0]
        has_buffer = isinstance(source, Instruction) and source in self.arrays
        if has_buffer and self.buffers.try_assign_view(instruction, source):
            return
        self.buffers.choose_layout(instruction)
        has_matrices = all(
            isinstance(arg, Instruction) and arg.value.ndim == 2 and arg.value.dtype == result.dtype
            for arg in args
        )
        if op in (identity, cast):
            out = self.bind_buffer(instruction)
            self.body.append(f"{out}[...] = {self.format_operand(source)}")
        elif op and op.is_check and all(arg in self.arrays for arg in args[:2]):
            self.add_check(instruction)
        elif op is matmul and has_matrices:
            self.add_matmul(instruction)
        elif (
            op is sum_op and has_matrices and instruction.options == {"axis": 0, "keepdims": False}
        ):
            self.add_column_sums(instruction)
        elif op in (sum_op, max_op) and has_matrices and _is_short_row_reduction(instruction):
            self.add_short_row_reduction(instruction)
        elif op in UFUNCS and op is not matmul and result.ndim:
            self.add_ufunc(instruction)
        elif op is vdot_op and all(map(self.is_contiguous, args)):
            a, b = (self.bind_value(self.arrays[arg].ravel()) for arg in args)
            self.add_assignment(instruction, f"{a}.dot({b})")
        elif op in (sum_op, mean_op) and self.is_short_sum(instruction):
            self.add_short_sum(instruction)
        else:
            self.add_assignment(instruction, self.format_call(instruction))

    def add_check(self, instruction: Instruction) -> None:
        """Call the op only when it will raise. Otherwise its result aliases its first input."""
        source, condition = instruction.args[:2]
        true_count = f"{self.bind_value(np.count_nonzero)}({self.format_operand(condition)})"
        call = self.format_call(instruction)
        self.body.append(f"if {true_count} < {condition.value.size}: {call}")
        self.arrays[instruction] = self.arrays[source]

    def add_matmul(self, instruction: Instruction) -> None:
        (left, right), out = instruction.args, self.buffers.get_array(instruction)
        a, b = self.format_operand(left), self.format_operand(right)
        if 1 < out.shape[1] <= _MAX_THIN_COLUMNS and left.value.size >= _LARGE_MATRIX_SIZE:
            # BLAS packs both factors of a matrix product, but not of a matrix-vector product.
            out_columns = self.bind_value(out.T[:, :, None])
            self.body.append(f"np.matmul({a}, {b}.T[:, :, None], {out_columns})")
        elif out.size < _MAX_DOT_SIZE or len(right.value) == 1:  # `matmul` is slow on column × row
            self.body.append(f"{a}.dot({b}, {self.bind_value(out)})")
        else:
            self.body.append(f"np.matmul({a}, {b}, {self.bind_value(out)})")

    def add_column_sums(self, instruction: Instruction) -> None:
        source = instruction.args[0]
        dot_ones = self.bind_value(np.ones(len(source.value), source.value.dtype).dot)
        matrix = self.format_operand(source)
        self.body.append(f"{dot_ones}({matrix}, {self.bind_buffer(instruction)})")

    def add_short_row_reduction(self, instruction: Instruction) -> None:
        source = instruction.args[0]
        (row_count, column_count), dtype = source.value.shape, source.value.dtype
        out = self.bind_value(self.buffers.get_array(instruction).reshape(row_count))
        matrix = self.format_operand(source)
        if instruction.op is sum_op:
            ones = self.bind_value(np.ones(column_count, dtype))
            self.body.append(f"{matrix}.dot({ones}, {out})")
        else:
            transposed = self.bind_value(np.empty((column_count, row_count), dtype))
            self.body += [f"{transposed}[...] = {matrix}.T", f"{transposed}.max(0, {out})"]

    def is_short_sum(self, instruction: Instruction) -> bool:
        """Return True for a full reduction of few floats. On many, `np.sum` is more accurate."""
        source = instruction.args[0]
        is_short = source.value.dtype.kind == "f" and 0 < source.value.size < _SMALL_ARRAY_SIZE
        return is_short and not instruction.value.ndim and self.is_contiguous(source)

    def add_short_sum(self, instruction: Instruction) -> None:
        terms = self.arrays[instruction.args[0]].ravel()
        total = f"{self.bind_value(terms)}.dot({self.bind_value(np.ones_like(terms))})"
        code = f"{total} / {terms.size}" if instruction.op is mean_op else total
        self.add_assignment(instruction, code)

    def add_assignment(self, instruction: Instruction, code: str) -> None:
        """Assign `code`, which allocates its result, to a buffer or else to a new variable."""
        if instruction in self.arrays:
            self.body.append(f"{self.bind_buffer(instruction)}[...] = {code}")
        else:
            self.variables[instruction] = f"v{len(self.variables)}"
            self.body.append(f"{self.variables[instruction]} = {code}")

    def add_ufunc(self, instruction: Instruction) -> None:
        assert instruction.op
        ufunc, args = UFUNCS[instruction.op], instruction.args
        dtypes = ufunc.resolve_dtypes((*map(_get_operand_type, args), None))
        prepare_operand = partial(self.prepare_ufunc_operand, instruction)
        operands = ", ".join(map(prepare_operand, args, dtypes, strict=False))
        if instruction.value.size == 1:  # on one element, NumPy is slower in place
            out = self.buffers.get_array(instruction)
        else:
            out = self.buffers.get_array_reusing_input(instruction)
        keyword = "out=" if instruction.op in (maximum, minimum) else ""  # these warn without it
        self.body.append(f"{self.bind_value(ufunc)}({operands}, {keyword}{self.bind_value(out)})")

    def prepare_ufunc_operand(
        self, instruction: Instruction, arg: Any, dtype: np.dtype[Any]
    ) -> str:
        """Return code for `arg` in the ufunc's fastest form: `dtype`, and 0-d or the full shape."""
        shape, size = instruction.value.shape, instruction.value.size
        if not isinstance(arg, Instruction):
            if dtype.kind != "f":  # 256 can be compared with a uint8, but not converted to one
                return format_literal(arg)
            is_slow_on_scalar = instruction.op in (maximum, minimum) and size < _CACHE_SIZE
            return self.bind_value(np.full(shape if is_slow_on_scalar else (), arg, dtype))
        if (arg.value.size, arg.value.dtype) == (size, dtype) and self.is_contiguous(arg):
            return self.bind_value(self.arrays[arg].reshape(shape))
        is_fast_form = not arg.value.ndim or (arg.value.shape, arg.value.dtype) == (shape, dtype)
        if is_fast_form or size >= _SMALL_ARRAY_SIZE:
            return self.format_operand(arg)
        broadcast_copy = self.bind_value(np.full(shape, arg.value, dtype))
        if not arg.is_constant:
            self.body.append(f"{broadcast_copy}[...] = {self.format_operand(arg)}")
        return broadcast_copy

    def format_call(self, instruction: Instruction) -> str:
        """Return `instruction` as an ordinary NumPy expression."""

        def format_argument(arg: Any) -> str:  # arithmetic is far faster on a scalar than on 0-d
            is_0d_array = isinstance(arg, Instruction) and arg in self.arrays and not arg.value.ndim
            return self.format_operand(arg) + ("[()]" if is_0d_array else "")

        function_name = self.bind_value(get_forward_function(instruction))
        code = format_expression(instruction, format_argument, function_name)
        if "scipy.special." in code:
            self.scope["scipy"] = sys.modules["scipy"]
        return code

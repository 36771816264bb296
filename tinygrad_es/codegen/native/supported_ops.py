"""Which instructions have a native kernel. The others fall back to NumPy."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...ops import elementwise
from ...ops.linalg import matmul
from ..buffers import REDUCTION_OPS
from ..trace import COPY_OPS, Instruction
from . import target
from .expansions import checked_index_op
from .ir import BOOL, FLOAT32, FLOAT64, LLVM_TYPES, Dtype
from .vector_math import BOOLEAN_EMITTERS, FLOAT_EMITTERS, GENERIC_EMITTERS

# In multiply-adds. Above the maximum, BLAS is faster; with 16-byte vectors, that happens sooner.
MAX_PRODUCT_COST, MAX_NARROW_PRODUCT_COST = 300_000_000, 1_000_000
PARALLEL_PRODUCT_COST = 3_000_000  # from this cost, a product runs on several threads
_MAX_FLOAT32_TERMS = 4096  # of a product; they are summed sequentially, so rounding error grows
TERM_BLOCK_SIZE = 2048  # a strided product sums its terms in blocks of at most this size
_CAST_OPS = (*COPY_OPS, elementwise.truncate)


def get_operand_dtype(instruction: Instruction) -> Dtype:
    """Return the dtype to which an elementwise op casts its operands."""
    values = [arg.value if isinstance(arg, Instruction) else arg for arg in instruction.args]
    dtype: Dtype = instruction.value.dtype
    is_predicate = dtype == BOOL and instruction.op not in (elementwise.where_op, *_CAST_OPS)
    return np.result_type(*values) if is_predicate else dtype


def get_reduced_axes(reduction: Instruction) -> tuple[int, ...]:
    axis, rank = reduction.options["axis"], reduction.args[0].value.ndim
    return tuple(range(rank)) if axis is None or not rank else normalize_axis_tuple(axis, rank)


def get_partial_axes(instruction: Instruction) -> set[int]:
    """Return the axes of a reduction that keeps some axis, and none for any other instruction."""
    axes = get_reduced_axes(instruction) if instruction.op in REDUCTION_OPS else ()
    return set(axes) if axes and len(axes) < instruction.args[0].value.ndim else set()


def is_supported_elementwise(instruction: Instruction) -> bool:
    op, args = instruction.op, instruction.args
    if op is checked_index_op:
        return True
    if op in _CAST_OPS:
        return (args[0].value.dtype.kind, instruction.value.dtype.kind) != ("f", "i")
    if op not in (*FLOAT_EMITTERS, *GENERIC_EMITTERS, *BOOLEAN_EMITTERS, elementwise.where_op):
        return False
    literals = [arg for arg in args if not isinstance(arg, Instruction | float)]
    if not all(np.asarray(literal).dtype in LLVM_TYPES for literal in literals):
        return False
    kind = get_operand_dtype(instruction).kind
    if kind == "i" and any(type(literal) is int and abs(literal) >= 2**31 for literal in literals):
        return False  # the literal may overflow the dtype
    return kind == "f" if op in FLOAT_EMITTERS else kind == "b" if op in BOOLEAN_EMITTERS else True


def can_sum_accurately(term_count: int, dtype: Dtype) -> bool:
    return dtype == FLOAT64 or (dtype == FLOAT32 and term_count <= _MAX_FLOAT32_TERMS)


def count_multiply_adds(product: Instruction) -> int:
    return int(product.value.size * product.args[0].value.shape[-1])


def is_supported_strided_product(instruction: Instruction) -> bool:
    if instruction.op is not matmul:
        return False
    dtype, factors = instruction.value.dtype, [arg.value for arg in instruction.args]
    if not all(factor.size and (factor.ndim, factor.dtype) == (2, dtype) for factor in factors):
        return False
    return can_sum_accurately(2 * len(factors[1]) // TERM_BLOCK_SIZE, dtype)


def is_supported_product(operand: Any) -> bool:
    if not isinstance(operand, Instruction) or operand.op is not matmul:
        return False
    a, b = (arg.value for arg in operand.args)
    if not all(factor.size and factor.dtype == operand.value.dtype for factor in (a, b)):
        return False
    has_wide_vectors = target.get_host_target().vector_bytes > 16
    max_cost = MAX_PRODUCT_COST if has_wide_vectors else MAX_NARROW_PRODUCT_COST
    if max(a.ndim, b.ndim) > 2:
        if min(a.ndim, b.ndim) <= 1:
            return False
        max_cost = min(max_cost, PARALLEL_PRODUCT_COST * 10)  # a batched product uses one thread
    return count_multiply_adds(operand) <= max_cost and can_sum_accurately(a.shape[-1], a.dtype)

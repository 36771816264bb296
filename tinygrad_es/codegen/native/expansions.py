"""Rewrites of some ops in terms of simpler ones that have kernels."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...ops import activations, elementwise, linalg, logic, reductions, ufuncs
from ...ops.indexing import integer_index_op
from ...ops.op import Op, Source, Value
from ..trace import Instruction, Trace, trace_function
from .vector_math import MAX_ANGLE

# Unless `condition` is all true, the kernel returns early and the run falls back to NumPy.
_precondition_op = Op("precondition", lambda x, condition: x, source=Source.CALL, is_check=True)
checked_index_op = integer_index_op.make_variant()


def _expand_mean(x: Value, axis: Any, keepdims: bool) -> Value:
    total = x.sum(axis, keepdims=keepdims)
    return total / (x.size // total.size)


def _expand_argmax(x: Value, axis: Any, keepdims: bool) -> Value:
    if not x.ndim or axis not in (-1, x.ndim - 1):
        return None
    is_maximum = (x == x.max(axis, keepdims=True)) | np.isnan(x)
    indices: Value = np.where(is_maximum, np.arange(x.shape[-1]), x.shape[-1])
    return indices.min(axis, keepdims=keepdims)


def _expand_constant_power(x: Value, exponent: float) -> Value:
    """Write a small integer or half-integer power as multiplications and a square root."""
    if not 0 < abs(exponent) <= 4 or 2 * exponent != int(2 * exponent):
        return None
    base = x if exponent > 0 else 1 / x
    factors = [base] * int(abs(exponent)) + ([np.sqrt(base)] if exponent != int(exponent) else [])
    return math.prod(factors[1:], start=factors[0])


def _expand_power(x: Value, p: Value) -> Value:
    """Expand xᵖ for a literal p, or for two float64 scalars, as in Adam's βᵗ."""
    if isinstance(p, int | float):
        return _expand_constant_power(x, p)
    if isinstance(x, int | float) or x.ndim or p.ndim or x.dtype != np.float64:
        return None
    magnitude = np.exp(p * np.log(abs(x)))
    is_integer, is_even = p == np.rint(p), p == 2 * np.rint(p / 2)
    negative_base_power = np.where(is_integer, np.where(is_even, magnitude, -magnitude), np.nan)
    return np.where(p == 0, 1, np.where(x < 0, negative_base_power, magnitude))


# Each returns None if it does not apply to its arguments.
_EXPANSIONS: dict[Op | None, Callable[..., Value]] = {
    reductions.mean_op: _expand_mean,
    linalg.vdot_op: lambda a, b: (a * b.reshape(a.shape)).sum(),
    logic.argmax: _expand_argmax,
    elementwise.power: _expand_power,
    activations.normal_cdf: activations.normal_probability,
}


class _NoExpansionError(Exception):
    """Aborts the trace of an expansion that does not apply."""


def _trace_expansion(instruction: Instruction) -> Trace | None:
    if not (expand := _EXPANSIONS.get(instruction.op)):
        return None
    examples = [source.value for source in instruction.inputs]
    if not all(example.size and example.dtype.kind == "f" for example in examples):
        return None
    if not all(isinstance(arg, Instruction | int | float) for arg in instruction.args):
        return None

    def run_expansion(*tensors: Value) -> list[Value]:
        inputs = iter(tensors)
        args = [next(inputs) if isinstance(arg, Instruction) else arg for arg in instruction.args]
        result = expand(*args, **instruction.options)
        if result is None or result.dtype != instruction.value.dtype:
            raise _NoExpansionError
        return [result]

    try:
        with np.errstate(all="ignore"):
            return trace_function(run_expansion, examples)
    except _NoExpansionError:
        return None


def _prepend_domain_check(instruction: Instruction) -> list[Instruction]:
    """Return `instruction`, after a check of its input if its kernel has a limited domain."""
    is_index = instruction.op is integer_index_op
    if not (is_index or instruction.op in (elementwise.sin, elementwise.cos)):
        return [instruction]
    [source] = instruction.args
    if source.value.dtype.kind != "f" or not source.value.size:
        return [instruction]
    checks: list[Instruction] = []

    def append_op(op: Op, *args: Any) -> Instruction:
        value = op.forward(*(arg.value if isinstance(arg, Instruction) else arg for arg in args))
        checks.append(Instruction(value, op, args))
        return checks[-1]

    limit = 2.0**31 if is_index else MAX_ANGLE
    is_valid = append_op(logic.less, append_op(elementwise.absolute, source), limit)
    if is_index:
        is_integer = append_op(logic.equal, append_op(ufuncs.OPS["rint"], source), source)
        is_valid = append_op(logic.bitwise_and, is_valid, is_integer)
    checked_source = append_op(_precondition_op, source, is_valid)
    op = checked_index_op if is_index else instruction.op
    return [*checks, replace(instruction, op=op, args=(checked_source,))]


def expand_trace(trace: Trace) -> tuple[list[Instruction], list[Instruction]]:
    """Return new instructions that compute the results of `trace`, and those results among them."""
    instructions: list[Instruction] = []
    return instructions, _inline_trace(trace, trace.arguments, instructions)


def _inline_trace(
    trace: Trace, arguments: list[Instruction], instructions: list[Instruction]
) -> list[Instruction]:
    """Append the expansion of `trace` on `arguments` to `instructions`. Return its results."""
    replacements = dict(zip(trace.arguments, arguments, strict=True))
    for original in trace.instructions:
        args = (replacements[arg] if isinstance(arg, Instruction) else arg for arg in original.args)
        instruction = replace(original, args=tuple(args))
        if expansion := _trace_expansion(instruction):
            [replacements[original]] = _inline_trace(expansion, instruction.inputs, instructions)
        else:
            instructions += _prepend_domain_check(instruction)
            replacements[original] = instructions[-1]
    return [replacements[result] for result in trace.results]

"""Piecewise constant ops. They have no rules, and return plain arrays."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .catalog import NUMPY_OVERRIDES, find_numpy_functions, override_numpy, public, ufunc
from .docstrings import NO_DERIVATIVE, document_op
from .op import Axis, Op, Recorder, Value


def _compare(comparison: Callable[[Any, Any], Any], a: Value, b: Value) -> Value:
    """Compare element by element, which `==` on a list does not do."""
    return comparison(np.asarray(a) if isinstance(a, list | tuple) else a, b)


less = ufunc(np.less, source="{0} < {1}")
document_op("less", "Return a < b.", NO_DERIVATIVE, "[1, 2], 2 -> array([ True, False])")

less_equal = ufunc(np.less_equal, source="{0} <= {1}")
document_op("less_equal", "Return a <= b.", NO_DERIVATIVE, "[1, 2], 2 -> array([ True,  True])")

greater = ufunc(np.greater, source="{0} > {1}")
document_op("greater", "Return a > b.", NO_DERIVATIVE, "[1, 2], 2 -> array([False, False])")

greater_equal = ufunc(np.greater_equal, source="{0} >= {1}")
document_op("greater_equal", "Return a >= b.", NO_DERIVATIVE, "[1, 2], 2 -> array([False,  True])")

equal = ufunc(np.equal, source="{0} == {1}", forward=partial(_compare, operator.eq))
document_op(
    "equal", "Return a == b.", NO_DERIVATIVE, "tg.Tensor([1, 2]), 2 -> array([False,  True])"
)

not_equal = ufunc(np.not_equal, source="{0} != {1}", forward=partial(_compare, operator.ne))
document_op(
    "not_equal", "Return a != b.", NO_DERIVATIVE, "tg.Tensor([1, 2]), 2 -> array([ True, False])"
)

sign = ufunc(np.sign)
document_op(
    "sign", "Return the sign of x: -1, 0 or 1.", NO_DERIVATIVE, "[-3, 0] -> array([-1,  0])"
)

isfinite = ufunc(np.isfinite)
document_op(
    "isfinite",
    "Test for finite values.",
    NO_DERIVATIVE,
    "[1, float('inf')] -> array([ True, False])",
)

isnan = ufunc(np.isnan)
document_op("isnan", "Test for NaN.", NO_DERIVATIVE, "[1, float('nan')] -> array([False,  True])")

logical_and = ufunc(np.logical_and)
document_op("logical_and", "Return a AND b.", NO_DERIVATIVE, "[1, 0], 1 -> array([ True, False])")

logical_or = ufunc(np.logical_or)
document_op("logical_or", "Return a OR b.", NO_DERIVATIVE, "[1, 0], 1 -> array([ True,  True])")

isinf = ufunc(np.isinf)
document_op(
    "isinf", "Test for infinities.", NO_DERIVATIVE, "[1, float('inf')] -> array([False,  True])"
)

signbit = ufunc(np.signbit)
document_op(
    "signbit",
    "Test whether the sign bit is set.",
    NO_DERIVATIVE,
    "[-1, 2] -> array([ True, False])",
)

logical_xor = ufunc(np.logical_xor)
document_op("logical_xor", "Return a XOR b.", NO_DERIVATIVE, "[1, 0], 1 -> array([False,  True])")

logical_not = ufunc(np.logical_not)
document_op("logical_not", "Return NOT x.", NO_DERIVATIVE, "[1, 0] -> array([False,  True])")


# The operators of masks, which are Tensors only while a function is traced.
bitwise_and = override_numpy("bitwise_and")(Op("bitwise_and", np.bitwise_and, (), "{0} & {1}"))
bitwise_or = override_numpy("bitwise_or")(Op("bitwise_or", np.bitwise_or, (), "{0} | {1}"))
invert = override_numpy("invert")(Op("invert", np.invert, (), "~{0}"))


def _register_reduction(function: Callable[..., Any], is_function: bool = True) -> Op:
    """Register a NumPy reduction that has no gradient."""
    op = Op(function.__name__, function, (), f"np.{function.__name__}({{args}})")

    def reduce_along_axis(x: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
        return op(x, axis=axis, keepdims=keepdims)

    reduce_along_axis.__name__ = op.name
    public(op.name, has_gradient=False, is_function=is_function)(reduce_along_axis)
    return op


argmax = _register_reduction(np.argmax)
document_op(
    "argmax",
    "Return the index of the maximum.",
    NO_DERIVATIVE,
    "[1, 5, 2] -> np.int64(1)",
    axis="The axis to operate along, or None for the flattened input.",
)

argmin = _register_reduction(np.argmin)
document_op(
    "argmin",
    "Return the index of the minimum.",
    NO_DERIVATIVE,
    "[4, 1, 2] -> np.int64(1)",
    axis="The axis to operate along, or None for the flattened input.",
)

_register_reduction(np.any, is_function=False)
document_op("any", "Test whether any element is nonzero.", NO_DERIVATIVE, "[0, 2] -> np.True_")

_register_reduction(np.all, is_function=False)
document_op("all", "Test whether every element is nonzero.", NO_DERIVATIVE, "[0, 2] -> np.False_")


def _call_on_values(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    def to_array(x: Any) -> Any:
        return np.asarray(x.detach()) if isinstance(x, Recorder) else x

    return function(*map(to_array, args), **{key: to_array(x) for key, x in options.items()})


def _call_on_empty_like(function: Callable[..., Any], x: Value, *args: Any, **options: Any) -> Any:
    return function(np.empty(x.shape, x.dtype), *args, **options)


for _function in find_numpy_functions("allclose", "isclose", "array_equal"):
    NUMPY_OVERRIDES[_function] = partial(_call_on_values, _function)
for _function in find_numpy_functions("zeros_like", "ones_like", "size"):
    NUMPY_OVERRIDES[_function] = partial(_call_on_empty_like, _function)
override_numpy("shape")(operator.attrgetter("shape"))
override_numpy("ndim")(operator.attrgetter("ndim"))

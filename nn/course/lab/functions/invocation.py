"""Calling a student's function on one network, and parsing what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nn.backprop import Problem
from nn.backprop.problem import Array
from nn.course.errors import InputError
from nn.course.problems.quantities import Quantity
from tinygrad_es.checking.search import Observation

from ..diagnosis import RETURNED_KINDS

# These allow for float32, and for derivatives by finite differences.
_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 1e-6, 2e-6

type Observations = dict[Quantity, Observation]


@dataclass(frozen=True)
class Invocation:
    """One call of the function. It may have changed `weights` and `biases` in place."""

    problem: Problem
    weights: list[Array]
    biases: list[Array]
    return_value: Any = None
    error: Exception | None = None


def convert_layout(problem: Problem, weights: Array) -> Array:
    """Convert `weights` from inputs × outputs to the function's layout, or back."""
    return weights.T if problem.w_layout == "outputs_by_inputs" else weights


def invoke_function(
    function: Callable[..., Any],
    problem: Problem,
    examples: str,
    has_flat_biases: bool,
    placeholder_bias: float = 0.0,
) -> Invocation:
    """Call `function` with copies of the arrays of `problem`, and catch any exception.

    Biases are flat vectors, or have the layout of one example. A layer with no bias gets one that
    is filled with `placeholder_bias`.
    """
    has_rows = examples == "rows"
    x, y = (np.array(data if has_rows else data.T, order="C") for data in (problem.x, problem.y))
    weights = [np.array(convert_layout(problem, layer.w), order="C") for layer in problem.layers]
    biases = [
        np.full(layer.w.shape[1], placeholder_bias) if layer.b is None else layer.b.copy()
        for layer in problem.layers
    ]
    if not has_flat_biases:
        biases = [b[None, :] if has_rows else b[:, None] for b in biases]
    activations = [layer.activation for layer in problem.layers]
    try:
        return_value = function(x, y, weights, biases, activations, problem.lr)
    except Exception as error:
        return Invocation(problem, weights, biases, error=error)
    return Invocation(problem, weights, biases, return_value)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _format_structure(value: Any, max_depth: int = 2) -> str:
    if _is_list(value) and max_depth:
        return f"[{', '.join(_format_structure(item, max_depth - 1) for item in value[:8])}]"
    return "None" if value is None else f"{type(value).__name__}{getattr(value, 'shape', '')}"


def split_return_value(invocation: Invocation, returns: str) -> tuple[Any, Any]:
    """Return the function's list for the weights, and its list for the biases or None."""
    value = invocation.return_value
    if value is None and returns == "weights":  # the update was in place
        return invocation.weights, invocation.biases
    if _is_list(value) and value and all(getattr(item, "ndim", 0) == 2 for item in value):
        return value, None
    is_pair = _is_list(value) and len(value) == 2 and value[0] is not None
    if not is_pair or not all(
        item is None or _is_list(item) or getattr(item, "ndim", 0) > 1 for item in value
    ):
        raise InputError("backprop_return_type", actual=_format_structure(value))
    weights, biases = value
    return weights, None if biases is None or all(b is None for b in biases) else biases


def parse_array(value: Any, key: str) -> Array:
    try:
        array = np.array(value, float)
    except Exception:  # another library's tensors may raise anything
        raise InputError("backprop_not_numeric", key=key, actual=_format_structure(value)) from None
    if not np.isfinite(array).all():
        raise InputError("backprop_not_finite", key=key)
    return array


def _parse_weights(value: Any, key: str, shape: tuple[int, ...]) -> Array:
    array = parse_array(value, key)
    if array.shape == shape or (1 in shape and array.shape == (max(shape),)):
        return array.reshape(shape)
    message_key = "backprop_transposed" if array.shape == shape[::-1] else "backprop_wrong_shape"
    raise InputError(message_key, key=key, actual=array.shape, shape=shape)


def _parse_biases(value: Any, key: str, n: int, m: int, examples: str) -> Array:
    """Return the vector for a layer of `n` neurons, from a call with `m` examples."""
    array = parse_array(value, key)
    if array.size == n == max(array.shape, default=1):
        return array.reshape(n)
    message_key = "backprop_wrong_shape"
    if array.shape in ((m, n), (n, m)):
        message_key = "backprop_bias_not_summed"
    elif array.size == 1:
        message_key = "backprop_bias_is_scalar"
    elif array.size == m:
        message_key = "backprop_bias_wrong_axis"
    axis = int(examples == "columns")
    raise InputError(message_key, key=key, actual=array.shape, shape=(n,), axis=axis)


def parse_return_value(invocation: Invocation, examples: str, returns: str) -> Observations:
    """Return the increments that the call implies, from the last layer to the first.

    Raises:
        InputError: If the return value has a wrong structure or shape, or is not finite.
    """
    weights, biases = split_return_value(invocation, returns)
    problem, depth = invocation.problem, len(invocation.problem.layers)
    has_biases = problem.layers[0].b is not None
    if has_biases and biases is None:
        raise InputError("backprop_no_biases")
    for arrays in (weights, biases) if has_biases else (weights,):
        if len(arrays) != depth:
            raise InputError("backprop_layer_count", depth=depth, n=len(arrays))
    scale = -(problem.lr or 1) if returns == "gradients" else 1

    def make_observation(actual: Array, old: Array) -> Observation:
        tolerance = abs(scale) * (_ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * abs(actual))
        return Observation(actual - old if returns == "weights" else scale * actual, tolerance)

    observations: Observations = {}
    for t, layer in reversed(list(enumerate(problem.layers, 1))):
        w_key, b_key = (Quantity(kind, t).key for kind in RETURNED_KINDS[returns])
        w = _parse_weights(weights[t - 1], w_key, convert_layout(problem, layer.w).shape)
        observations[Quantity("dw", t)] = make_observation(convert_layout(problem, w), layer.w)
        if layer.b is not None:
            b = _parse_biases(biases[t - 1], b_key, layer.b.size, len(problem.x), examples)
            observations[Quantity("db", t)] = make_observation(b, layer.b)
    weight_increments = (observations[Quantity("dw", t + 1)].actual for t in range(depth))
    if returns == "weights" and not any(map(np.any, weight_increments)):
        raise InputError("backprop_unchanged")
    return observations

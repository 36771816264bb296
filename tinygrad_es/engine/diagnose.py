"""Finds the origin of a NaN or an infinity. This runs only after a gradient has been rejected.

A graph may hold harmless ones too, such as a mask of −∞. So the search starts from one non-finite
element of the rejected gradient. At each op, it tests whether that element would still be
non-finite if all the op's inputs were finite. If so, the op is the origin. If not, the search
continues from the input element that is the cause.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..ops import elementwise, reductions
from ..ops.op import Recorder, Value
from ..ops.sparse_gradient import to_dense
from .core import Node, chain_rule
from .errors import describe_node

type ElementIndex = tuple[int, ...]

_POSITIVE_INPUT_ADVICE = (
    "Keep its input positive: add a small constant, or use tg.where *before* it."
)
_ADVICE_BY_OP = {
    elementwise.sqrt: _POSITIVE_INPUT_ADVICE,
    elementwise.log: (
        f"{_POSITIVE_INPUT_ADVICE} For probabilities, use log_softmax or nn.bce_with_logits."
    ),
    elementwise.log1p: "Keep its input above -1.",
    elementwise.divide: "Keep the divisor away from 0, for instance by adding a small constant.",
    reductions.unit_vector_op: (
        "A norm has no second derivative at 0; use (x * x).sum() for its square."
    ),
    elementwise.power: "A fractional, negative or learned exponent needs a positive base.",
}
_DOMAIN_ADVICE = "Keep its inputs in the domain where it and its derivative are finite."
_OVERFLOW_ADVICE = (
    "The numbers overflow: scale the data or, if training made them grow, lower the learning rate."
)
_EXP_ADVICE = "Or subtract the largest value first, or use logsumexp or softplus."
_NO_OP_MESSAGE = (
    "No op produced it: the root value, the seed gradient or the sum of a tensor's gradients "
    "(an earlier .grad included), is not finite."
)
_FINITE_SUBSTITUTE = 0.5  # in the domain of nearly every function


class NonFiniteDiagnosis(NamedTuple):
    """The origin of a NaN or an infinity."""

    message: str = _NO_OP_MESSAGE
    node: Node | None = None  # the result of the op that is the origin, if an op is
    is_overflow: bool = False  # as opposed to a domain error or non-finite data


class NonFiniteGradientError(FloatingPointError):
    """Raised by `backward()` and the transforms when a gradient is NaN or infinite.

    Args:
        diagnosis: The origin of the value. It is stored in the attribute of that name.

    Example:
        >>> import tinygrad_es as tg
        >>> try:
        ...     tg.grad(tg.sqrt)(0.0)
        ... except NonFiniteGradientError as error:
        ...     print(error.diagnosis.node.op.name)
        sqrt
    """

    def __init__(self, diagnosis: NonFiniteDiagnosis) -> None:
        super().__init__(
            f"The gradient is not a finite number. {diagnosis.message} "
            "No .grad was changed; backward(check=False) allows such values."
        )
        self.diagnosis = diagnosis

    def __reduce__(self) -> tuple[Any, ...]:
        """Omit the node, because a graph cannot be pickled."""
        return type(self), (self.diagnosis._replace(node=None),)


class _ArgumentElement(NamedTuple):
    """One element of one argument of a forward or a rule."""

    argument_index: int
    element_index: ElementIndex


def compute_input_gradient(node: Node, input_index: int, gradient: Value) -> Value:
    """Return what `node`, whose gradient is `gradient`, contributes to one input, as an array."""
    return to_dense(chain_rule(node, input_index, gradient, node.value, node.saved_values))


@np.errstate(all="ignore")
def make_non_finite_error(
    grads: dict[Node, Value], checked_nodes: Sequence[Node]
) -> NonFiniteGradientError:
    """Diagnose the gradients of `checked_nodes`. `grads` must be in topological order."""
    root = next(reversed(grads))
    arrays = {node: _as_array(gradient) for node, gradient in grads.items()}
    diagnosis = NonFiniteDiagnosis()
    if len(nan_indices := np.argwhere(np.isnan(root.value))):
        diagnosis = _diagnose_forward(root, tuple(nan_indices[0].tolist()))
    else:
        for node in filter(arrays.__contains__, checked_nodes):
            if len(indices := _find_non_finite_indices(arrays[node])):
                diagnosis = _diagnose_backward(node, tuple(indices[0].tolist()), arrays)
                break
    return NonFiniteGradientError(diagnosis)


@np.errstate(all="ignore")
def diagnose_value(node: Node) -> NonFiniteDiagnosis:
    """Return the origin of the first element of `node.value` that is not finite."""
    return _diagnose_forward(node, tuple(_find_non_finite_indices(node.value)[0].tolist()))


def _as_array(gradient: Value) -> Value:
    gradient = to_dense(gradient)
    return np.asarray(gradient.detach()) if isinstance(gradient, Recorder) else gradient


def _find_non_finite_indices(value: Value) -> Value:
    is_float = isinstance(value, float | np.ndarray | np.floating)
    return np.argwhere(~np.isfinite(value)) if is_float else np.zeros((0, 0), int)


def _is_non_finite(value: Value, index: ElementIndex) -> bool:
    return not np.isfinite(np.asarray(value)[index])


def _find_cause(
    function: Callable[..., Value], args: Sequence[Value], index: ElementIndex
) -> _ArgumentElement | None:
    """Bisect for the non-finite element of `args` that makes `function(*args)[index]` non-finite.

    Return None if the result is non-finite for finite arguments too.
    """
    candidates = [_find_non_finite_indices(argument) for argument in args]
    offsets = np.cumsum([0, *map(len, candidates)])

    def is_caused_by_prefix(prefix_length: int) -> bool:
        trial_args = list(args)
        for argument_index, indices in enumerate(candidates):
            if len(replaced := indices[max(prefix_length - offsets[argument_index], 0) :]):
                trial_args[argument_index] = np.array(args[argument_index])
                trial_args[argument_index][tuple(replaced.T)] = _FINITE_SUBSTITUTE
        try:
            return _is_non_finite(function(*trial_args), index)
        except ValueError, ArithmeticError:  # `function` rejects these arguments
            return False

    if not offsets[-1] or is_caused_by_prefix(0):
        return None
    length = min(bisect_left(range(offsets[-1]), True, key=is_caused_by_prefix), offsets[-1])
    argument_index = int(np.searchsorted(offsets, length - 1, "right")) - 1
    element_index = candidates[argument_index][length - 1 - offsets[argument_index]]
    return _ArgumentElement(argument_index, tuple(element_index.tolist()))


def _is_near_overflow(value: Value) -> bool:
    """Return True if `value` has a finite element whose square is within 10⁴ times of overflow."""
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return False
    return bool((abs(array[np.isfinite(array)]) > np.finfo(array.dtype).max ** 0.5 / 100).any())


def _is_overflow(
    function: Callable[..., Value], args: Sequence[Value], index: ElementIndex
) -> bool:
    """Return True if `function(*args)[index]` is not finite because of overflow."""
    is_selected = np.zeros(np.shape(function(*args)), bool)
    is_selected[index] = True

    def isolate_element(value: Value) -> Value:
        is_aligned = (
            np.shape(value) == is_selected.shape and np.ndim(value) and value.dtype.kind == "f"
        )
        return np.where(is_selected, value, _FINITE_SUBSTITUTE) if is_aligned else value

    # In an elementwise op, an overflow in another element is irrelevant.
    isolated_args = list(map(isolate_element, args))
    with suppress(ValueError, ArithmeticError):
        args = isolated_args if _is_non_finite(function(*isolated_args), index) else args
    try:
        with np.errstate(over="raise"):
            function(*args)
    except FloatingPointError:
        return True
    return any(map(_is_near_overflow, args))  # BLAS and einsum may not set the overflow flag


def _diagnose_forward(node: Node, index: ElementIndex) -> NonFiniteDiagnosis:
    """Search from the non-finite element `node.value[index]` toward the leaves."""
    while node.op and node.inputs:
        forward = partial(node.op.forward, **node.options)
        cause = _find_cause(forward, node.saved_values, index)
        if cause is None:
            is_overflow = _is_overflow(forward, node.saved_values, index)
            return _make_op_diagnosis(node, "In the forward pass,", index, node.value, is_overflow)
        if not node.inputs[cause.argument_index].inputs:
            return _make_data_diagnosis(node, cause)
        node, index = node.inputs[cause.argument_index], cause.element_index
    return NonFiniteDiagnosis()


def _diagnose_backward(
    node: Node, index: ElementIndex, grads: dict[Node, Value]
) -> NonFiniteDiagnosis:
    """Search from the non-finite element `grads[node][index]` toward the root."""
    uses = _group_uses_by_input(grads)
    while True:
        is_overflow = False  # of the sum, if every term is finite
        for result, input_index in uses[node]:
            input_gradient = compute_input_gradient(result, input_index, grads[result])
            if _is_non_finite(input_gradient, index):
                break
            is_overflow |= _is_near_overflow(np.asarray(input_gradient)[index])
        else:
            if is_overflow:
                return NonFiniteDiagnosis(f"{_NO_OP_MESSAGE} {_OVERFLOW_ADVICE}", None, True)
            return NonFiniteDiagnosis()
        rule = partial(_apply_rule, result, input_index)
        args = [grads[result], result.value, *result.saved_values]
        cause = _find_cause(rule, args, index)
        if cause is None:
            is_same_shape = np.shape(result.value) == np.shape(input_gradient)
            if is_same_shape and _is_non_finite(result.value, index):
                return _diagnose_forward(result, index)
            prefix = "In the backward pass, the derivative of"
            is_overflow = _is_overflow(rule, args, index)
            return _make_op_diagnosis(result, prefix, index, input_gradient, is_overflow)
        argument_index, index = cause
        if argument_index == 0:  # the incoming gradient
            node = result
        elif argument_index == 1:  # the output
            return _diagnose_forward(result, index)
        elif (source := result.inputs[argument_index - 2]).inputs:
            return _diagnose_forward(source, index)
        else:
            return _make_data_diagnosis(result, _ArgumentElement(argument_index - 2, index))


def _group_uses_by_input(nodes: Iterable[Node]) -> dict[Node, list[tuple[Node, int]]]:
    """Map each node to the `(result, input_index)` pairs in which it is an input."""
    uses = defaultdict(list)
    for result in nodes:
        for input_index, input_node in enumerate(result.inputs):
            uses[input_node].append((result, input_index))
    return uses


def _apply_rule(node: Node, input_index: int, g: Value, y: Value, *inputs: Value) -> Value:
    return to_dense(chain_rule(node, input_index, g, y, inputs))


def _make_op_diagnosis(
    node: Node, prefix: str, index: ElementIndex, output: Value, is_overflow: bool
) -> NonFiniteDiagnosis:
    """Report that the forward or the rule of `node.op` produced the non-finite `output[index]`."""

    def describe_input(input_node: Node, value: Value) -> str:
        description = describe_node(input_node)
        if index and np.shape(value) == np.shape(output):
            return f"{description} = {value[index]}"
        return description if np.ndim(value) else f"{description} = {value}"

    assert node.op
    inputs = " and ".join(map(describe_input, node.inputs, node.saved_values, strict=True))
    index_text = f" at index {list(index)}" if index else ""
    advice = _OVERFLOW_ADVICE if is_overflow else _ADVICE_BY_OP.get(node.op, _DOMAIN_ADVICE)
    if node.op is elementwise.exp:
        advice += f" {_EXP_ADVICE}"
    message = f"{prefix} `{node.op.name}` gave {output[index]}{index_text}, from {inputs}. {advice}"
    return NonFiniteDiagnosis(message, node, is_overflow)


def _make_data_diagnosis(node: Node, cause: _ArgumentElement) -> NonFiniteDiagnosis:
    """Report a NaN or an infinity that entered the graph in a leaf or a constant."""
    assert node.op
    input_index, index = cause
    return NonFiniteDiagnosis(
        f"`{node.op.name}` was given {describe_node(node.inputs[input_index])}, which already held "
        f"{np.asarray(node.saved_values[input_index])[index]} at index {list(index)}. "
        "Check the source of that input."
    )

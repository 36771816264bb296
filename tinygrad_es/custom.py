"""User-defined ops."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from .engine import Tensor, as_floats
from .ops.op import Op, Rule, Value
from .ops.sampling import call_forward


def define_op(name: str, forward: Callable[..., Any], *rules: Rule) -> Callable[..., Tensor]:
    """Create a differentiable op from a function of arrays and one rule for each input.

    Rules that use only supported NumPy also provide higher derivatives, pictures and programs.

    Args:
        name: The name that pictures, errors and programs show.
        forward: A function from the inputs, as arrays, to the output. It may call any code.
        *rules: For each input, a function `(g, output, *inputs)` that returns the gradient with
            respect to that input, where `g` is the gradient with respect to the output.

    Returns:
        A function that takes the inputs by position and returns a Tensor. It passes any keyword
        arguments unchanged to `forward` and to the rules.

    Raises:
        TypeError: When the op is used, if the input count differs from the rule count, or if
            `forward` or a rule returns None.
        ValueError: In the backward pass, if a rule's shape is not a broadcast of its input's.

    Example:
        >>> cube = define_op("cube", lambda x: x**3, lambda g, y, x: g * 3 * x**2)
        >>> cube(2.0)
        Tensor(8., op=cube)
    """
    checked_rules = tuple(_add_shape_check(name, index, rule) for index, rule in enumerate(rules))
    isolated_forward = _isolate_function(name, forward)
    op: Op = Op(
        name,
        lambda *inputs, **options: call_forward(op, isolated_forward, inputs, options),
        checked_rules,
        is_user_defined=True,
    )

    def call_op(*inputs: Any, **options: Any) -> Tensor:
        if len(inputs) != len(rules):
            raise TypeError(
                f"{name} got {len(inputs)} inputs but has {len(rules)} rules; define one rule for "
                "each input, and pass any other argument by keyword"
            )
        if not any(isinstance(operand, Tensor) for operand in inputs):
            inputs = (Tensor(inputs[0]), *inputs[1:])
        result: Tensor = op(*inputs, **copy.deepcopy(options))
        return result

    return call_op


def _isolate_function(op_name: str, function: Callable[..., Any]) -> Callable[..., Value]:
    """Copy the arguments and the result, so that in-place code cannot corrupt the graph."""

    def call_with_copies(*args: Any, **options: Any) -> Value:
        copies = [arg.copy() if isinstance(arg, np.ndarray | Tensor) else arg for arg in args]
        result = function(*copies, **options)
        if result is None:
            raise TypeError(
                f"the forward or a rule of {op_name} returned None; it must return an array or a "
                "number"
            )
        is_recorded = isinstance(result, Tensor) and any(isinstance(arg, Tensor) for arg in args)
        return result if is_recorded else as_floats(result)

    return call_with_copies


def _add_shape_check(op_name: str, input_index: int, rule: Rule) -> Rule:
    """Require a broadcast of the input's shape, since `chain_rule` sums the result to it."""
    isolated_rule = _isolate_function(op_name, rule)

    def call_rule(g: Value, y: Value, *inputs: Value, **options: Any) -> Value:
        gradient, input_shape = isolated_rule(g, y, *inputs, **options), inputs[input_index].shape
        extra_axis_count = gradient.ndim - len(input_shape)
        if extra_axis_count < 0 or any(
            input_length not in (1, length)
            for input_length, length in zip(
                input_shape, gradient.shape[extra_axis_count:], strict=True
            )
        ):
            raise ValueError(
                f"rule {input_index} of {op_name} returned shape {gradient.shape} for an input of "
                f"shape {input_shape}"
            )
        return gradient

    return call_rule

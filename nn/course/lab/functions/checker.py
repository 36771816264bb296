"""`check_backprop`: run a function on small networks, and report what is wrong with it."""

import contextlib
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tinygrad_es.locale import load_catalog, translate

from ..result import CheckResult
from .conventions import Convention, parse_activations
from .function_under_test import FunctionUnderTest
from .report import build_report


def check_backprop(
    function: Callable[..., Any],
    activations: Sequence[str | tuple[str, str]] | str = ("sigmoid", "tanh", "relu"),
    *,
    depth: int | None = None,
    bias: bool = True,
    loss: str = "half_sse",
    w_layout: str = "inputs_by_outputs",
    examples: str = "rows",
    returns: str = "increments",
    lang: str = "en",
) -> CheckResult:
    """Test a backpropagation function on square, non-square, deep and batched networks.

    Args:
        function: Takes `(x, y, weights, biases, activations, lr)`, and returns one list for the
            weights and one for the biases, each from the first layer to the last.
        activations: The names of the hidden activations that it supports. The last layer has the
            same one for "tanh", "bipolar_sigmoid" and "identity", and otherwise a sigmoid. A pair
            `(hidden, last)` in the list names both. With several, some networks mix them.
        depth: The number of weight layers, from 1 to 8, if the function supports only one.
        bias: False if it has no biases. It then gets zeros, and may return None for them.
        loss: "half_sse", "sse", "mse", "bce", "bce_sum" or "cross_entropy".
        w_layout: "inputs_by_outputs" or "outputs_by_inputs".
        examples: Whether the examples are the "rows" or the "columns" of `x` and `y`.
        returns: "increments", which include −lr/m; "gradients"; or the new "weights", which the
            function may instead update in place.
        lang: "en" or "es".

    Returns:
        A result with `.ok`, `.layer`, `.mistakes`, `.problem` and `.options`. An exception in
        `function` gives a failed result that quotes its line.

    Raises:
        TypeError: If `function` is not callable.
        ValueError: If an option has an unknown value.

    Example:
        >>> def backprop(x, y, weights, biases, activations, lr):
        ...     [w], [b] = weights, biases
        ...     delta = y - (x @ w + b)
        ...     return [lr * x.T @ delta], [lr * delta.sum(axis=0)]  # the bug: no 1/m
        >>> check_backprop(backprop, "identity", depth=1).mistakes
        ['missing_average']
    """
    load_catalog(lang)
    if not callable(function):
        raise TypeError(f"function must be callable, not a {type(function).__name__}")
    declared = Convention(
        parse_activations(activations), depth, bias, loss, w_layout, examples, returns
    )
    declared.check_options()
    tested = FunctionUnderTest(function)
    list(tested.iterate_outcomes(declared, declared.flat_bias_options[0]))
    # Those calls have shown the function's own output, which every other convention would repeat.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        if depth == 1 and not tested.validator.has_fixed_shape(declared):
            declared = replace(declared, depth=None)  # it has code for hidden layers
        if tested.is_correct_for(declared):
            network_count = len(list(declared.iterate_network_specs()))
            return CheckResult(True, translate(lang, "backprop_ok", n=network_count))
        return build_report(tested, declared, lang)

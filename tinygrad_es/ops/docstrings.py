"""The docstrings of public ops, generated from a short entry beside each op's definition.

An entry has a summary, a derivative and an example. The tests evaluate every formula of the form
`dy/dx = ...` or `x.grad = ...` against the op's rule, and run every example. An example is written
"arguments -> repr of the result". Args, Returns and Raises come from the tables here, unless the
entry overrides them.
"""

from collections.abc import Callable
from typing import Any

from .op import Op

NO_DERIVATIVE = "None. The result is piecewise constant, and is not recorded."
COPY_DERIVATIVE = "Each input element receives the sum of g over its copies in y."

_INPUT = "A tensor, array, nested list or number."
_PARAMETERS = {
    **dict.fromkeys(["x", "a", "b", "m", "v", "A", "arr", "ary", "array", "values"], _INPUT),
    **dict.fromkeys(["tensors", "tup"], "A sequence of tensors, arrays or lists."),
    "*arys": "Tensors, arrays, nested lists or numbers.",
    "axis": "The axis or axes to operate along, or None for all elements.",
    "axis1": "The first axis.",
    "axis2": "The second axis.",
    "keepdims": "Whether the reduced axes remain, with length 1.",
    "ddof": "The divisor is n - ddof, for n elements.",
    "k": "The diagonal: 0 is the main one, and positive is above it.",
    "offset": "The diagonal: 0 is the main one, and positive is above it.",
    "indices": "The integer indices of the elements to select.",
    "indices_or_sections": "The number of parts, or the indices at which to split.",
    "kind": "The sorting algorithm, as in `np.sort`.",
    "stable": "Whether equal elements keep their order.",
}
_TYPE_ERROR = "TypeError: If an argument or its type is not supported."
_SHAPE_ERROR = "ValueError: If the shapes of the inputs are incompatible."
_AXIS_ERROR = "numpy.exceptions.AxisError: If an axis is out of range."
_VARARGS_FLAG = 0x04  # inspect.CO_VARARGS

# By op name: summary, derivative, example, and overrides by parameter, "returns" or "raises".
OP_DOCS: dict[str, tuple[str, str, str, dict[str, str]]] = {}


def document_op(name: str, summary: str, derivative: str, example: str, **overrides: str) -> None:
    """Store the entry for the op `name`. `overrides["raises"]` replaces the shared shape error."""
    OP_DOCS[name] = summary, derivative, example, overrides


def document[F: Callable[..., Any]](
    derivative: str, example: str, **overrides: str
) -> Callable[[F], F]:
    """Store the entry for the decorated function, whose docstring is the summary."""

    def store_entry(function: F) -> F:
        document_op(function.__name__, function.__doc__ or "", derivative, example, **overrides)
        return function

    return store_entry


def _list_parameters(function: Callable[..., Any]) -> list[str]:
    """Read the names from the code object, since `inspect.signature` would slow the import."""
    code = function.__code__
    named_count = code.co_argcount + code.co_kwonlyargcount
    names = list(code.co_varnames[:named_count])
    if code.co_flags & _VARARGS_FLAG:
        names.insert(code.co_argcount, "*" + code.co_varnames[named_count])
    return names


def format_docstring(
    name: str,
    implementation: Callable[..., Any],
    input_count: int | None,
    is_function: bool,
    has_gradient: bool,
) -> str:
    """Return the full docstring of the op `name`, or "" if it has no entry."""
    if isinstance(implementation, Op):  # `name` may be an alias
        entry = OP_DOCS.get(implementation.name)
        parameters = ["x"] if input_count == 1 else ["a", "b"]
    else:
        entry, parameters = OP_DOCS.get(name), _list_parameters(implementation)
    if entry is None:
        return ""
    summary, derivative, example, overrides = entry
    parameter_lines = [
        f"{parameter}: {overrides.get(parameter.lstrip('*')) or _PARAMETERS.get(parameter, '')}"
        for parameter in parameters
    ]
    returns = "A Tensor, recorded for backward." if has_gradient else "A NumPy array or scalar."
    errors = [_TYPE_ERROR]
    if "b" in parameters and "raises" not in overrides:
        errors.append(_SHAPE_ERROR)
    if "axis" in parameters or "axis1" in parameters:
        errors.append(_AXIS_ERROR)
    if overrides.get("raises"):
        errors.append(overrides["raises"])
    arguments, _, output = example.partition(" -> ")
    call = f"tg.{name}({arguments})" if is_function else f"tg.Tensor({arguments}).{name}()"
    next_line = "\n    "
    return f"""{summary}

Args:
    {next_line.join(parameter_lines)}

Returns:
    {overrides.get("returns", returns)}

Raises:
    {next_line.join(errors)}

Derivative{" (y is the result, and g is its gradient)" if has_gradient else ""}:
    {derivative}

Example:
    >>> import tinygrad_es as tg
    >>> {call}
    {output}
"""

"""The public wrappers of the ops in the catalog: `tg.tanh(x)`, and the method `x.tanh()`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from ..containers import is_nested, map_leaves
from ..ops import shapes
from ..ops.catalog import PUBLIC_OPS, CatalogEntry
from ..ops.op import Op
from . import errors
from .interop import call_with_signature_check
from .tensor import Tensor, as_tensor


def _wrap_op(name: str, op: Op, entry: CatalogEntry) -> Callable[..., Any]:
    """Return the public function for an op with no options, such as `tanh` or `maximum`."""

    def call_op(*args: Any, **options: Any) -> Any:
        if options or len(args) != entry.input_count:
            raise errors.make_input_count_error(name, entry.input_count or 0, len(args), options)
        if isinstance(args[0], Tensor):  # the usual case
            return args[0].apply_op(op, args, options)
        return op(*_ensure_tensor_argument(args)) if entry.has_gradient else op(*args)

    parameter_names = ["x"] if entry.input_count == 1 else ["a", "b"]
    call_op.__name__ = call_op.__qualname__ = name
    call_op.__doc__ = entry.docstring
    call_op.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(parameter, inspect.Parameter.POSITIONAL_ONLY)
            for parameter in parameter_names
        ]
    )
    return call_op


def _wrap_function(name: str, entry: CatalogEntry) -> Callable[..., Any]:
    function = entry.implementation

    @functools.wraps(function)
    def call_function(*args: Any, **options: Any) -> Any:
        if not entry.has_gradient:
            return call_with_signature_check(name, function, args, options)
        if not entry.is_method:  # its first argument need not be a tensor
            result = call_with_signature_check(name, function, args, options)
            return map_leaves(as_tensor, result, is_nested)
        return call_with_signature_check(name, function, _ensure_tensor_argument(args), options)

    call_function.__doc__ = entry.docstring
    return call_function


def _ensure_tensor_argument(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Convert the first of `args` if none is a Tensor, so that the result is always a Tensor."""
    for argument in args:
        if isinstance(argument, Tensor):
            return args
    return (as_tensor(shapes.stack_nested_tensors(args[0])), *args[1:]) if args else args


def _make_unsupported_property(name: str, advice: str) -> property:
    """Return a property that raises an AttributeError with `advice` when it is read or set."""

    def raise_attribute_error(self: Tensor, value: Any = None) -> NoReturn:
        raise AttributeError(f"a Tensor has no .{name}; {advice}")

    return property(raise_attribute_error, raise_attribute_error)


FUNCTIONS = {
    name: _wrap_op(name, entry.implementation, entry)
    if isinstance(entry.implementation, Op)
    else _wrap_function(name, entry)
    for name, entry in PUBLIC_OPS.items()
}
for _name, _entry in PUBLIC_OPS.items():
    if _entry.is_method:
        setattr(Tensor, _name, FUNCTIONS[_name])
for _name, _advice in errors.UNSUPPORTED_ATTRIBUTE_ADVICE.items():
    setattr(Tensor, _name, _make_unsupported_property(_name, _advice))

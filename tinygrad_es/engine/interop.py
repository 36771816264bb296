"""A tensor's protocols for NumPy dispatch, array conversion, pandas, copying and pickling."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ops.catalog import NUMPY_OVERRIDES, SCIPY_OVERRIDES
from ..ops.elementwise import copy
from ..ops.op import Array, Options, Value
from . import errors
from .arrays import as_floats, cast_like
from .base import TensorBase
from .core import Node
from .modes import is_recording

_FIRST_PARAMETER_NAMES = "a x m v A arr ary array arrays a1 tup val"  # in NumPy's functions
_CONSTRUCTORS = (np.zeros, np.ones, np.full, np.empty, np.eye, np.identity)  # with `like=tensor`


def _drop_default_options(options: Options) -> Options:
    """Remove `dtype=None` and `out=None`, which have no effect."""
    return {
        key: value
        for key, value in options.items()
        if value is not None or key not in ("dtype", "out")
    }


def call_with_signature_check(
    name: str, function: Callable[..., Value], args: Any, options: Options
) -> Value:
    """Call `function`. If the arguments do not match its signature, the error lists that."""
    try:
        return function(*args, **_drop_default_options(options)) if options else function(*args)
    except TypeError:
        if error := errors.find_signature_error(
            name, function, args, _drop_default_options(options)
        ):
            raise error from None
        raise


def _find_scipy_override(ufunc: np.ufunc) -> Callable[..., Value] | None:
    is_from_scipy = getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc
    return SCIPY_OVERRIDES.get(ufunc.__name__) if is_from_scipy else None


def dispatch_ufunc(
    tensor: TensorBase, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
) -> Any:
    override = NUMPY_OVERRIDES.get(ufunc) or _find_scipy_override(ufunc)
    if method != "__call__" or (options and _drop_default_options(options)) or not override:
        raise errors.make_unsupported_function_error(ufunc, method, options)
    return override(*inputs)


def dispatch_function(
    tensor: TensorBase, function: Any, types: Any, args: Any, options: Options
) -> Any:
    if function in _CONSTRUCTORS:
        array = function(*args, **options)
        tensor_type: Callable[[Array], TensorBase] = type(tensor)
        return tensor_type(array) if array.dtype.kind == "f" else array
    if function not in NUMPY_OVERRIDES:
        raise errors.make_unsupported_function_error(function)
    if not args:  # as in `np.sum(a=t)`
        options = dict(options)
        args = [options.pop(next(key for key in _FIRST_PARAMETER_NAMES.split() if key in options))]
    override = NUMPY_OVERRIDES[function]
    return call_with_signature_check(f"np.{function.__name__}", override, args, options)


def to_array(tensor: TensorBase, value: Array, dtype: Any, copy: bool | None) -> Array:
    """Implement `np.array(tensor)`, which is an error if it would silently drop a gradient."""
    if tensor.requires_grad and is_recording():
        raise errors.make_conversion_error(tensor._node)
    if copy is not False:
        return np.array(value, dtype)
    if not tensor.is_leaf:
        raise ValueError(
            f"{errors.describe_node(tensor._node)} cannot be converted to an array without a copy; "
            "omit copy=False"
        )
    return np.asarray(tensor.data, dtype, copy=False)


def get_pandas_priority(tensor: TensorBase) -> int:
    """Make pandas defer `series * tensor` to the tensor only if a gradient could be lost."""
    return 5000 if tensor.requires_grad and is_recording() else 0


def reduce_for_pickle(tensor: TensorBase) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """Reject a result that has a graph, because every tensor is unpickled as a leaf."""
    if tensor.requires_grad and not tensor.is_leaf:
        raise errors.make_pickle_error(tensor._node)
    value = np.array(tensor.detach())
    return _restored, (type(tensor), value, tensor.requires_grad, tensor.name, tensor.grad)


def copy_tensor(tensor: TensorBase, memo: Any = None) -> Any:
    """Return an independent copy of a leaf, or a copy of a result that stays in its graph."""
    if not tensor.is_leaf:
        return copy(tensor, "K")
    restore_leaf, state = reduce_for_pickle(tensor)
    return restore_leaf(*state)


# Saved pickles refer to this function by its module and name, so neither may change.
def _restored(
    tensor_type: type[TensorBase],
    value: Value,
    requires_grad: bool,
    name: str | None,
    grad: Array | None,
) -> TensorBase:
    node = Node(as_floats(value), requires_grad)
    node.name, node.grad = name, None if grad is None else cast_like(grad, node)
    return tensor_type._from_node(node)

"""In-place operators and item assignment.

`h += x` records `h + x`, and then switches the tensor `h` to that new node. Every reference to `h`
sees the change, and the old graph does not. A leaf keeps its node and gets a new value. Writing to
a view changes its base.
"""

import numpy as np

from ...ops.elementwise import astype
from ...ops.indexing import setitem
from ...ops.op import Op, Value
from .. import errors
from ..base import TensorBase, get_current_node
from ..core import Node
from ..modes import is_recording
from ..tracing import TracedNode, is_constant
from .shared_buffer import assign_values, share_buffer
from .views import get_latest_node, get_view, to_operands
from .write_buffer import ViewFunction, discard_write_buffer, flush_write_buffer, try_buffered_write


def apply_in_place(tensor: TensorBase, op: Op, other: Value) -> Value:
    """Implement `tensor += other`, with `op` as the operator."""
    _check_writable(tensor)
    result = op(tensor, other)
    if not tensor.is_leaf and not isinstance(tensor._node.value, np.ndarray):
        return result  # a scalar, such as a sum, which is immutable in NumPy too
    if result.shape != tensor._node.value.shape:
        raise errors.make_in_place_shape_error(tensor._node, op, result.shape)
    if result.dtype != tensor.dtype:
        result = astype(result, tensor.dtype)
    if tensor.is_leaf or not _try_partial_write(tensor, [Node(...)], result._node):
        _overwrite_tensor(tensor, result)
    get_latest_node(tensor)  # see `set_item`
    return tensor


def set_item(tensor: TensorBase, index: list[Node], source: Node) -> None:
    """Implement `tensor[index] = source`."""
    _check_writable(tensor)
    if not _try_partial_write(tensor, index, source):
        _overwrite_tensor(tensor, setitem(tensor, *to_operands([source, *index], type(tensor))))
    get_latest_node(tensor)  # a view that was written through drops its old node, as its base does


def _check_writable(tensor: TensorBase) -> None:
    view = get_view(tensor)
    base_node = view.base._node if view else tensor._node
    if base_node.requires_grad and base_node.op is None and is_recording():
        raise errors.make_leaf_update_error(base_node)
    if base_node.requires_grad and base_node.op is not None and not is_recording():
        raise errors.make_non_leaf_error(base_node)
    if view and view.is_detached and is_recording():
        raise errors.make_detached_view_error(base_node)
    if view and view.is_read_only:
        raise errors.make_read_only_view_error(base_node)


def _try_partial_write(tensor: TensorBase, index: list[Node], source: Node) -> bool:
    """Do `tensor[index] = source` and return True if that is possible without copying the base."""
    view = get_view(tensor)
    base = view.base if view else tensor
    if not all(map(is_constant, index)) or (view and not view.is_static):
        return False
    array_index = tuple(component.value for component in index)
    take_view: ViewFunction = np.asarray
    if view:
        take_view = view.take_view
    is_recorded = isinstance(source, TracedNode) or (source.requires_grad and is_recording())
    if base.is_leaf and not is_recorded:  # equivalent to a write through `.data`
        take_view(share_buffer(base))[array_index] = source.value
        return True
    return try_buffered_write(base, take_view, array_index, source)


def _overwrite_tensor(tensor: TensorBase, new_value: TensorBase) -> None:
    """Make `tensor` hold `new_value`, an unused result with the same shape and dtype."""
    if view := get_view(tensor):
        tensor = view.base
        flush_write_buffer(tensor)
        get_current_node(tensor)
        view.refresh_node()
        for path_view in reversed(view.list_path()):
            new_value = path_view.scatter_into_parent(new_value)
    node = get_current_node(new_value)
    if tensor.is_leaf and is_constant(node):
        assign_values([(tensor, _match_layout(node.value, tensor._node.value))])
        return
    if tensor.is_leaf and tensor._node.requires_grad:
        raise errors.make_traced_read_error(node)
    if isinstance(node, TracedNode):
        errors.check_created_in_trace(tensor._node, node)
        node.tape.has_writes = True
    node.value = _match_layout(node.value, np.asarray(tensor._node.value))
    discard_write_buffer(tensor)
    tensor._replace_node(node)
    tensor._link = None


def _match_layout(new_value: Value, old_value: Value) -> Value:
    """Keep the old memory layout, as NumPy does, since it decides which reshapes are views."""
    if type(new_value) is type(old_value) and new_value.strides == old_value.strides:
        return new_value
    array = np.empty_like(old_value)
    array[...] = new_value
    return array

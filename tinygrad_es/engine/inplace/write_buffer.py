"""A shortcut for a loop that works on a few rows of a large tensor at a time. No result changes.

The general path copies the whole array at each write, so n rows would cost n². Here a large tensor
keeps its current value in one array that *is* written in place: a leaf's `SharedBuffer`, or a
result's `WriteBuffer`. Its node and its views' nodes are then only **placeholders**, which provide
their shapes. An op that uses one gets a materialized node, at a cost proportional to that view.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.elementwise import astype
from ...ops.indexing import dependency_op, placeholder_dependency_op, setitem
from ...ops.op import NO_OPTIONS, Array, Value
from ...ops.shapes import concatenate, reshape_if_needed
from ...ops.sparse_gradient import getitem_no_view
from .. import errors, shortcuts
from ..base import TensorBase
from ..core import Node
from ..modes import call_with_recording
from ..tracing import TracedNode, is_constant, record_traced

type ViewFunction = Callable[[Array], Any]  # takes one view of any array shaped like the base
type ViewPath = list[tuple[weakref.ref[TensorBase] | None, Node]]  # from the base to a nested view
_NO_SEGMENT = -1  # the segment id of an element that has no gradient


def can_read_partially(base: TensorBase) -> bool:
    """Return True if `base` is large and has a shared or write buffer, its only possible links."""
    return base._link is not None and base._node.value.size > shortcuts.LARGE_TENSOR_SIZE


def has_readable_placeholders(base: TensorBase) -> bool:
    """Return True if the placeholders of `base` hold current values that Python may read."""
    link = base._link
    return isinstance(link, WriteBuffer) and not isinstance(link.history, TracedNode)


def try_buffered_write(
    base: TensorBase, take_view: ViewFunction, index: tuple[Any, ...], source: Node
) -> bool:
    """If `base` is in a run of small writes, do `view[index] = source` and return True."""
    base_value = base._node.value
    if base_value.size <= shortcuts.LARGE_TENSOR_SIZE or base.is_leaf:
        return False
    if take_view(base_value)[index].size > shortcuts.SMALL_WRITE_FRACTION * base_value.size:
        base._metadata.small_write_count = 0
        return False
    base._metadata.small_write_count += 1
    if base._metadata.small_write_count <= shortcuts.SMALL_WRITE_COUNT:
        return False
    if isinstance(source, TracedNode):
        errors.check_created_in_trace(base._node, source)
        source.tape.has_writes = True
    buffer = base._link if isinstance(base._link, WriteBuffer) else WriteBuffer(base)
    base._replace_node(buffer.write_region(take_view, index, source))
    base._link = buffer
    return True


def flush_write_buffer(base: TensorBase) -> None:
    """If `base` has a write buffer, replace its placeholder with a materialized node."""
    if isinstance(base._link, WriteBuffer):
        base._replace_node(base._link.synchronize_node(base))
        discard_write_buffer(base)


def discard_write_buffer(base: TensorBase) -> None:
    """Remove any write buffer from `base`, which has a new node or is about to get one."""
    if isinstance(base._link, WriteBuffer):
        base._link.clear_read_cache()
        base._link = None


def _prune_path(path: ViewPath) -> bool:
    """Cut the edges of old view nodes that lead to no visible `.grad`. Return True if none is left.

    Backpropagating through a large view costs that view's size, however little of it was read.
    """
    for depth, (reference, node) in enumerate(path[:-1], 1):
        if node.value.size > shortcuts.LARGE_TENSOR_SIZE:
            node.inputs = ()
        tensor = reference() if reference else None
        if tensor is not None and getattr(tensor._link, "node", None) is node:
            return depth == len(path) - 1  # the views below it must still reach its `.grad`
    return True


class WriteBuffer:
    """The link of a result that is being filled. It stores each write as a vector, a **segment**.

    Three arrays have the tensor's layout. For each element they hold its value, the id of its
    segment, and its offset in that segment. So any view of the tensor is also a view of each.
    """

    def __init__(self, tensor: TensorBase) -> None:
        node, self.wrap_node = tensor._node, type(tensor)._from_node
        self.array = node.value.copy("K")
        self.segment_ids = np.full_like(self.array, _NO_SEGMENT, np.intp)
        self.offsets = np.zeros_like(self.array, np.intp)
        self.segments: list[TensorBase] = []
        self.history: Node | None = None  # a scalar that depends on every write
        self.read_cache: dict[Node, Node] = {}  # placeholder to materialized node, until a write
        self.view_paths: list[ViewPath] = []  # of nested views that were read
        self.path_limit = 0  # `view_paths` is pruned when it grows beyond this
        call_with_recording(self._record_source, np.asarray, (...,), node)

    def write_region(self, take_view: ViewFunction, index: tuple[Any, ...], source: Node) -> Node:
        """Write `source` at `index` of a view, and return the tensor's new placeholder."""
        try:
            take_view(self.array)[index] = source.value
        except ValueError as error:
            inputs = [Node(take_view(self.array)), source]
            raise errors.make_operand_error(setitem, inputs, error) from None
        self.clear_read_cache()
        self._record_source(take_view, index, source)
        return Node(self.array.view(), bool(self.history and self.history.requires_grad), setitem)

    def _record_source(self, take_view: ViewFunction, index: tuple[Any, ...], source: Node) -> None:
        segment = None if is_constant(source) else self._make_segment(source)
        if segment is None or is_constant(segment._node):  # as it is under no_grad
            take_view(self.segment_ids)[index] = _NO_SEGMENT
            return
        offsets = np.arange(source.value.size).reshape(source.value.shape)
        self._add_segment(segment, take_view, index, offsets)
        previous_history = [self.wrap_node(self.history)] if self.history else []
        self.history = dependency_op(np.float64(0), segment, *previous_history)._node

    def _make_segment(self, source: Node) -> TensorBase:
        segment: TensorBase = reshape_if_needed(self.wrap_node(source), [source.value.size])
        if segment.dtype != self.array.dtype or segment._node is source:
            segment = astype(segment, self.array.dtype)
        return segment

    def _add_segment(
        self, segment: TensorBase, take_view: ViewFunction, index: tuple[Any, ...], offsets: Array
    ) -> None:
        take_view(self.segment_ids)[index] = len(self.segments)
        take_view(self.offsets)[index] = offsets[()]
        self.segments.append(segment)

    def synchronize_node(self, tensor: TensorBase) -> Node:
        return self.read_region(tensor._node, np.asarray)

    def read_region(self, placeholder: Node, take_view: ViewFunction) -> Node:
        """Return the materialized node for `placeholder`. Its gradient goes to its segments.

        It also depends on `history`, so that every value ever written gets a gradient, if only
        zero; and on `placeholder`, so that the tensor and its views get their `.grad`.
        """
        if placeholder not in self.read_cache:
            node = call_with_recording(self._materialize_node, placeholder, take_view)
            self.read_cache[placeholder] = node
        self.read_cache[placeholder].name = placeholder.name
        return self.read_cache[placeholder]

    def _materialize_node(self, placeholder: Node, take_view: ViewFunction) -> Node:
        value, history = placeholder.value.copy("K"), self.history
        if not history or not (placeholder.requires_grad or isinstance(history, TracedNode)):
            return Node(value, False, placeholder.op)
        inputs = [self._gather_segments(value, take_view), history]
        if isinstance(history, TracedNode):  # nothing has a `.grad` in a trace
            values = [input_node.value for input_node in inputs]
            node = record_traced(dependency_op, inputs, values, NO_OPTIONS, history.tape)
            node.value, node.requires_grad = value, placeholder.requires_grad
            return node
        values = [value, history.value, value]
        return Node(value, True, placeholder_dependency_op, [*inputs, placeholder], values)

    def clear_read_cache(self) -> None:
        """Invalidate all reads. Views that were used keep their `.grad`; the base does not."""
        for placeholder, materialized_node in self.read_cache.items():
            placeholder.value = materialized_node.value
        self.read_cache = {}
        if len(self.view_paths) > self.path_limit:  # the limit doubles, so the cost is amortized
            self.view_paths = [path for path in self.view_paths if not _prune_path(path)]
            self.path_limit = 2 * len(self.view_paths)

    def _gather_segments(self, value: Value, take_view: ViewFunction) -> Node:
        """Assemble a view's `value` from its segments, with ordinary recorded ops."""
        segment_ids, offsets = take_view(self.segment_ids), take_view(self.offsets)
        if not value.size or (first_id := segment_ids.min()) == segment_ids.max():
            if not value.size or first_id == _NO_SEGMENT:
                return Node(value)
            return getitem_no_view(self.segments[first_id], offsets.copy())._node  # type: ignore[no-any-return]

        order = np.argsort(segment_ids, axis=None, kind="stable")
        sorted_ids, offsets = segment_ids.ravel()[order], offsets.ravel()[order]
        starts = [0, *(np.flatnonzero(sorted_ids[1:] != sorted_ids[:-1]) + 1).tolist()]
        chunks = [
            value.ravel()[order[start:end]]
            if sorted_ids[start] == _NO_SEGMENT
            else getitem_no_view(self.segments[sorted_ids[start]], offsets[start:end])
            for start, end in zip(starts, [*starts[1:], len(order)], strict=True)
        ]
        merged, merged_offsets = concatenate(chunks), np.empty_like(order)
        merged_offsets[order] = np.arange(len(order))
        merged_offsets = merged_offsets.reshape(value.shape)
        # `merged` becomes a segment, so a sliding window concatenates only two at a time.
        if np.may_share_memory(segment_ids, self.segment_ids) and segment_ids.flags.writeable:
            self._add_segment(merged, take_view, (...,), merged_offsets)
        return getitem_no_view(merged, merged_offsets)._node  # type: ignore[no-any-return]

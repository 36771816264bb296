"""Swapping views, as in `t[i], t[j] = t[j], t[i]`, loses data, so it is an error.

The first write changes the view `t[i]`, so the second only copies row j back. NumPy's arrays do
the same, and its `shuffle` avoids that. But it treats a Tensor as a list, and swaps in this way.

A **move** is an item assignment from a view. A view that one move has overwritten cannot be the
source of another. Both checks precede the write that they reject, so no write is ever undone.
"""

import numpy as np

from ...ops.elementwise import copy_method, copy_op
from ...ops.op import Array
from ...ops.sparse_gradient import getitem
from .. import errors
from ..base import TensorBase, get_current_node
from ..core import Node, sequence_numbers
from .views import TensorView, get_view, recent_views
from .writes import set_item


def assign_tensor(target: TensorBase, index: list[Node], source: TensorBase) -> None:
    """Implement `target[index] = source`. Raise a ValueError if it is part of a swap of views."""
    source_view, target_view = get_view(source), get_view(target)
    base = target_view.base if target_view else target
    target_path = target_view.list_path() if target_view else []

    def mark_destination(array: Array, marker: int) -> Array:
        region = target_view.take_view(array) if target_view else array
        region[tuple(component.value for component in index)] = marker
        return array

    # `t[j] = t[i].copy()` overwrites a view of row j just as `t[j] = t[i]` does.
    is_move = source_view is not None or source._node.op in (copy_method, copy_op)
    if source_view:
        if _is_overwritten(source_view, base):
            raise errors.make_swap_error(source_view.base._node, is_pending=False)
        is_move = not _is_same_region(source_view, target, index)
        if is_move and (pending_views := _find_pending_views(source_view, base, target_path)):
            is_written = mark_destination(np.zeros_like(base._node.value, bool), True)
            if any(view.take_view(is_written).any() for view in pending_views):
                raise errors.make_swap_error(base._node, is_pending=True)

    set_item(target, index, get_current_node(source))

    if is_move:
        sequence_number, metadata = next(sequence_numbers), base._metadata
        if metadata.element_moves is None:
            metadata.element_moves = np.zeros_like(base._node.value, np.int64)
        mark_destination(metadata.element_moves, sequence_number)
        metadata.last_move_in = sequence_number
        (source_view.base if source_view else base)._metadata.last_move_out = sequence_number
        for view in target_path:  # a view that is written through is meant to change
            view.sequence_number = sequence_number
        if source_view and source_view.base is base:
            source_view.was_moved = True


def _is_overwritten(view: TensorView, destination_base: TensorBase) -> bool:
    """Return True if moves have overwritten `view` and read `destination_base` since it was taken.

    A view that was moved within its base has lost nothing, as in a loop that shifts rows.
    """
    metadata, taken_at = view.base._metadata, view.sequence_number
    if metadata.element_moves is None or metadata.last_move_in <= taken_at or view.was_moved:
        return False
    is_destination_read = destination_base._metadata.last_move_out > taken_at
    return is_destination_read and bool((view.take_view(metadata.element_moves) > taken_at).any())


def _find_pending_views(
    source: TensorView, base: TensorBase, target_path: list[TensorView]
) -> list[TensorView]:
    """Return the live views of `base` that were taken after `source` and are still unused.

    Those are the remaining values of a tuple assignment, which can thus fail before any write.
    """
    views: list[TensorView] = []
    for reference in reversed(tuple(recent_views)):
        if (tensor := reference()) is not None and (view := get_view(tensor)):
            if view is source:
                return views
            if view.base is base and not view.was_used and view not in target_path:
                views.append(view)
    return []


def _is_same_region(view: TensorView, target: TensorBase, index: list[Node]) -> bool:
    """Return True if `view` is `target[index]`, as at the end of `t[i] += x`."""
    is_child = view.parent is target._link if view.parent else view.base is target
    if not (is_child and view.op is getitem and len(view.index) == len(index)):
        return False
    for view_component, component in zip(view.index, index, strict=True):
        if getattr(component.value, "ndim", 0) or view_component.value != component.value:
            return False
    return True

"""A leaf's value in a buffer that other code may write at any time.

`w.data[0] = 5` must change `w`, but not a graph that has already used `w`. So `.data` returns a
copy, the **shared buffer**. Before each use of the leaf, the buffer is compared with the node's
value. If they differ, the node gets a new copy of the buffer.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ops.op import Array, Value
from ..arrays import cast_like
from ..base import TensorBase
from ..core import Node
from ..locks import leaf_lock
from ..shortcuts import is_bitwise_equal


@dataclass(frozen=True, slots=True, eq=False)
class SharedBuffer:
    array: Array
    is_user_visible: bool  # False if it is shared with a compiled step

    def synchronize_node(self, leaf: TensorBase) -> Node:
        if not is_bitwise_equal(self.array, leaf._node.value):
            with leaf_lock:
                if leaf._link is self:  # otherwise another thread has just replaced the value
                    leaf._node.value = self.array.copy("K")[()]
        return leaf._node


def get_leaf_value(leaf: TensorBase) -> Array:
    """Return the shared buffer of `leaf` if it has one, and otherwise its node's value."""
    link = leaf._link
    value: Array = link.array if isinstance(link, SharedBuffer) else leaf._node.value
    return value


def share_buffer(leaf: TensorBase) -> Array:
    """Return `leaf.data`. It is the same array each time, until the value is replaced."""
    with leaf_lock:
        link = leaf._link
        if not (isinstance(link, SharedBuffer) and link.is_user_visible):
            link = leaf._link = SharedBuffer(np.array(get_leaf_value(leaf)), is_user_visible=True)
        return link.array


def set_data(leaf: TensorBase, value: Any) -> None:
    """Implement `leaf.data = value`. In `w.data -= x`, `value` is the shared buffer itself."""
    link = leaf._link
    if not (isinstance(link, SharedBuffer) and value is link.array):
        assign_values([(leaf, cast_like(value, leaf._node))])


def assign_values(updates: Iterable[tuple[TensorBase, Value]]) -> None:
    """Replace each leaf's value. Takes ownership of the arrays, and detaches shared buffers."""
    with leaf_lock:
        for leaf, value in updates:
            leaf._node.value = value
            leaf._link = None

"""The state of a Tensor, without its operators.

`inplace/` and `interop.py` work on this base class, so that `tensor.py` can import them.
"""

from dataclasses import dataclass
from typing import Any, Protocol, Self

from ..ops.op import Array, Recorder
from .core import Node


class TensorLink(Protocol):
    """A tensor's reference to memory that can change its value. See `inplace/`."""

    def synchronize_node(self, tensor: TensorBase) -> Node:
        """Return a node that holds the current value of `tensor`."""


@dataclass(slots=True, eq=False)
class TensorMetadata:
    """State that few tensors need, which is therefore allocated on first use."""

    exposed_grad: Array | None = None  # the array that `.grad` last returned
    trainable_node: Node | None = None  # the node that a frozen leaf had before it was frozen
    # Sequence numbers of moves, for `inplace/swaps.py`.
    element_moves: Array | None = None  # for each element, the last move that wrote it
    last_move_in: int = 0  # the last move that wrote to the tensor
    last_move_out: int = 0  # the last move that read from it
    # For the shortcuts for large tensors.
    data_cache: tuple[Array, Array] | None = None  # a value, and the copy that `.data` returned
    small_write_count: int = 0  # consecutive writes that each changed a small part


class TensorBase(Recorder):
    """The slots of a `Tensor`, which is the only subclass."""

    __slots__ = ("__weakref__", "_link", "_metadata_slot", "_node")

    _node: Node
    # Usually None. It is a `SharedBuffer` once a leaf's `.data` has been read, a `TensorView` for
    # a view of another tensor, and a `WriteBuffer` while a large tensor is being filled.
    _link: TensorLink | None
    _metadata_slot: TensorMetadata

    # `Tensor` implements these as properties.
    data: Array
    grad: Any
    name: str | None
    requires_grad: bool

    @classmethod
    def _from_node(cls, node: Node) -> Self:
        tensor = object.__new__(cls)
        tensor._node = node
        tensor._link = None
        return tensor

    @property
    def is_leaf(self) -> bool:
        """True if the tensor was constructed or marked as a parameter; False for an op's result.

        Example:
            >>> import tinygrad_es as tg
            >>> w = tg.Tensor(1.0, requires_grad=True)
            >>> w.is_leaf, (w * 2).is_leaf
            (True, False)
        """
        return self._node.op is None

    @property
    def _metadata(self) -> TensorMetadata:
        try:
            return self._metadata_slot
        except AttributeError:
            self._metadata_slot = TensorMetadata()
            return self._metadata_slot

    def _replace_node(self, node: Node) -> None:
        """Switch to `node` after an in-place change. Existing graphs keep the old node."""
        node.name = self._node.name
        self._node = node


def get_current_node(tensor: TensorBase) -> Node:
    """Return a node that holds the current value of `tensor`."""
    link = tensor._link
    return tensor._node if link is None else link.synchronize_node(tensor)

"""Direct access to the values and gradients of leaves, for optimizers and compiled steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from ..ops.op import Array, Value
from ..ops.sparse_gradient import SparseGradient, to_dense
from .errors import describe_node
from .inplace.shared_buffer import SharedBuffer, get_leaf_value
from .locks import leaf_lock
from .tensor import Tensor


def iterate_trainable_leaves(leaves: Iterable[Tensor]) -> Iterator[tuple[Tensor, Array, Array]]:
    """Yield `(leaf, value, gradient)` for each leaf that has a gradient and is not frozen.

    The arrays are not copies: an optimizer reads them, and then calls `assign_values`.
    """
    for leaf in leaves:
        node, gradient = leaf._node, leaf._node.grad
        if gradient is not None and node.requires_grad:
            value = node.value if leaf._link is None else get_leaf_value(leaf)
            yield leaf, value, to_dense(gradient) if type(gradient) is SparseGradient else gradient


def clear_gradients(leaves: Iterable[Tensor]) -> None:
    with leaf_lock:
        for leaf in leaves:
            leaf._node.grad = None


@contextmanager
def substitute_values(leaves: Sequence[Tensor], substitutes: Sequence[Tensor]) -> Iterator[None]:
    """Make each of `leaves` use its substitute's node inside the block, which may not change it."""
    original_states = [(leaf._node, leaf._link) for leaf in leaves]
    try:
        for leaf, substitute in zip(leaves, substitutes, strict=True):
            substitute._node.name = leaf._node.name
            leaf._node, leaf._link = substitute._node, None
        yield
        for leaf, substitute, (node, _) in zip(leaves, substitutes, original_states, strict=True):
            if leaf._node is not substitute._node:
                raise RuntimeError(
                    "A parameter was changed in place, which only the optimiser may do: "
                    f"{describe_node(node)}."
                )
    finally:
        for leaf, (node, link) in zip(leaves, original_states, strict=True):
            leaf._node, leaf._link = node, link


def call_with_writable_copies[T](
    leaves: Sequence[Tensor], values: Sequence[Tensor], function: Callable[[], T]
) -> T:
    """Return `function()`, with `leaves` holding copies of `values`. Its writes are then undone."""
    original_states = [(leaf._node, leaf._link) for leaf in leaves]

    def restore_leaves() -> None:
        for leaf, (node, link) in zip(leaves, original_states, strict=True):
            leaf._node, leaf._link = node, link

    try:
        for leaf, value in zip(leaves, values, strict=True):
            leaf._replace_node(value.detach()._node)
            leaf._link = None
        result = function()
        restore_leaves()
    except BaseException:  # not `finally`, which Ctrl-C could cut short
        restore_leaves()
        raise
    return result


class SharedStepBuffers:
    """Links leaves to the buffers of a compiled step, which updates them in place.

    `arrays` has one buffer for each trained leaf, and then a read-only one for each frozen leaf.
    `state_arrays` maps each leaf that the step updates without a gradient to its buffer.
    """

    def __init__(
        self,
        trained: Sequence[Tensor],
        frozen: Sequence[Tensor],
        arrays: Sequence[Array],
        gradients: Sequence[Array],
        state_arrays: dict[Tensor, Array],
    ) -> None:
        buffers = [SharedBuffer(array, is_user_visible=False) for array in arrays[: len(trained)]]
        self._trained = list(zip(trained, buffers, gradients, strict=True))
        self._frozen = list(zip(frozen, arrays[len(trained) :], strict=True))
        self._stateful = [
            (leaf, SharedBuffer(array, is_user_visible=False))
            for leaf, array in state_arrays.items()
        ]
        self._copied_values: dict[Tensor, Value] = {}  # of each frozen leaf, at its last copy

    def synchronize_leaves(self) -> bool:
        """Copy each changed leaf into its buffer, and set `.grad` to the step's gradient buffer.

        Return False if a leaf was frozen or unfrozen.
        """
        for leaf, buffer, gradient in self._trained:
            node = leaf._node
            if not node.requires_grad:
                return False
            node.grad = gradient
            if leaf._link is not buffer:
                buffer.array[...] = get_leaf_value(leaf)
                leaf._link = buffer
        for leaf, buffer in self._stateful:
            if leaf._link is not buffer:
                buffer.array[...] = get_leaf_value(leaf)
                leaf._link = buffer
        for leaf, array in self._frozen:
            if leaf._node.requires_grad:
                return False
            if leaf._link is not None or leaf._node.value is not self._copied_values.get(leaf):
                array[...] = self._copied_values[leaf] = get_leaf_value(leaf)
        return True

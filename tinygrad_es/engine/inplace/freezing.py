"""Assignment to `requires_grad`."""

from ...ops.elementwise import identity
from ..base import TensorBase, get_current_node
from ..core import Node
from ..tracing import TracedNode, make_identity_node


def set_requires_grad(tensor: TensorBase, requires_grad: bool) -> None:
    if requires_grad == tensor.requires_grad:
        return
    node = get_current_node(tensor)
    if node.op is None:
        _switch_leaf_node(tensor, node, requires_grad)
        return
    tensor._link = None  # if it was a view, it is now independent of its base
    if isinstance(node, TracedNode):
        tensor._replace_node(make_identity_node(node, identity, requires_grad))
    else:  # a result that had no graph becomes a leaf
        tensor._replace_node(Node(node.value, requires_grad, None if requires_grad else node.op))


def _switch_leaf_node(leaf: TensorBase, node: Node, requires_grad: bool) -> None:
    """Use a separate node while `leaf` is frozen, so that those uses never get a gradient."""
    if requires_grad:
        new_node = leaf._metadata.trainable_node or Node(node.value)
    else:
        new_node, leaf._metadata.trainable_node = Node(node.value), node
    node.requires_grad = False
    new_node.value, new_node.grad, new_node.requires_grad = node.value, node.grad, requires_grad
    leaf._replace_node(new_node)

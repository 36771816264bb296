"""`backward()`: run the chain rule, reject a result that is not finite, and set `.grad`."""

import warnings
from collections import defaultdict
from typing import Any

import numpy as np

from ..ops.op import Array, Value
from ..ops.sparse_gradient import SparseGradient, to_dense
from . import errors
from .arrays import cast_like, has_nan, is_all_finite
from .core import Node, backpropagate, topological_order
from .diagnose import make_non_finite_error
from .locks import leaf_lock
from .modes import handle_float_errors
from .shortcuts import is_far_from_overflow
from .tracing import TracedNode

MAX_LEAF_VERSIONS = 2  # in one graph; alternating updates, as in a GAN, can reuse a graph once


@handle_float_errors(all="ignore")  # NonFiniteGradientError is more specific than NumPy's warning
def run_backward(root: Node, seed: Any, check_finite: bool) -> None:
    """Add to the `.grad` of each leaf, and replace the `.grad` of every other node."""
    seed = _make_seed(root, seed)
    order = topological_order(root)
    for node in order:
        if node.inputs:  # the oldest result has a gradient only if an earlier pass reached it
            if node.grad is not None:
                _warn_if_graph_spans_updates(order)
            break
    grads = backpropagate(order, seed)

    leaf_gradients: list[Value] = []
    with leaf_lock:  # no other thread may add to a `.grad` between our read and our write
        for node, gradient in grads.items():
            if node.op is None:  # a leaf
                if node.grad is not None or type(gradient) is SparseGradient:
                    gradient = grads[node] = _accumulate_gradient(node.grad, gradient)
                if type(gradient) is not SparseGradient:
                    leaf_gradients.append(gradient)
        if not check_finite or (not has_nan(root.value) and is_all_finite(leaf_gradients)):
            for node, gradient in grads.items():
                node.grad = gradient
            return
    raise make_non_finite_error(grads, [node for node in grads if node.op is None])


def _warn_if_graph_spans_updates(order: list[Node]) -> None:
    """Warn if a state that is never detached makes the graph grow at every training step."""
    versions: defaultdict[Node, set[int]] = defaultdict(set)  # of each leaf's value
    for node in order:
        if node.grad is not None:
            for source, value in zip(node.inputs, node.saved_values, strict=True):
                if source.op is None and source.requires_grad:
                    versions[source].add(id(value))
    for leaf, value_ids in versions.items():
        if len(value_ids) > MAX_LEAF_VERSIONS:
            warnings.warn(
                f"backward() reaches the graphs of earlier steps, from before "
                f"{errors.describe_node(leaf)} was updated, so each step is slower than the last. "
                "Detach whatever one step passes to the next, as in h = h.detach() for a recurrent "
                "state, or total += loss.item().",
                RuntimeWarning,
                stacklevel=5,  # the caller of `Tensor.backward`
            )
            return


def _make_seed(root: Node, seed: Any) -> Value:
    if isinstance(root, TracedNode):
        raise errors.make_traced_backward_error(root)
    if not root.requires_grad:
        raise errors.make_no_graph_error(root)
    if seed is not None:
        return cast_like(seed, root)
    if root.value.size != 1:
        raise errors.make_missing_seed_error(root)
    return np.ones_like(root.value) if root.value.ndim else root.value.dtype.type(1)


def _accumulate_gradient(previous: Value, gradient: Value) -> Value:
    """Return `previous + gradient`. A sparse gradient stays sparse unless its sum may overflow."""
    if type(gradient) is SparseGradient:
        can_stay_sparse = previous is None or type(previous) is SparseGradient
        if can_stay_sparse and is_far_from_overflow(term.gradient for term in gradient):
            return gradient if previous is None else previous + gradient
        gradient = to_dense(gradient)
    return gradient if previous is None else to_dense(previous) + gradient


@handle_float_errors(all="ignore")
def compute_gradients(root: Node, seed: Value = None) -> dict[Node, Array]:
    """Return the gradient at each node of the graph, in topological order. No `.grad` changes."""
    if seed is None:
        seed = np.ones_like(root.value)
    grads = backpropagate(topological_order(root), seed)
    return {node: to_dense(gradient) for node, gradient in grads.items()}

"""Backpropagation: each result records its op and inputs, and the chain rule runs over that graph.

An op (see `ops/`) has a forward, and a rule for each input: for `a * b`, `g * b` and `g * a`.
A Tensor (see `tensor.py`) wraps a node, and `backward.py` stores each gradient in its `.grad`.
The rest of backpropagation is in this file. Here a `Value` is a NumPy array or scalar.
"""

import itertools
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from ..ops.op import NO_OPTIONS, Op, Options, Value
from ..ops.reductions import sum_to_shape
from ..ops.sparse_gradient import to_dense
from .modes import is_recording

sequence_numbers = itertools.count()  # nodes are numbered in order of creation
_get_sequence_number = attrgetter("sequence_number")


class Node:
    """A value, its gradient, and the op and inputs that produced it."""

    __slots__ = (
        "grad", "inputs", "name", "op", "options", "provenance", "requires_grad", "saved_values",
        "sequence_number", "value",
    )  # fmt: skip

    def __init__(
        self,
        value: Value,
        requires_grad: bool = False,
        op: Op | None = None,  # None for a leaf or a constant
        inputs: Sequence[Node] = (),
        saved_values: Sequence[Value] = (),  # the inputs as the op read them: a leaf may change
        options: Options = NO_OPTIONS,  # the op's keyword arguments, such as an axis
    ) -> None:
        self.value = value
        self.requires_grad = requires_grad
        self.op = op
        self.inputs = inputs
        self.saved_values = saved_values
        self.options = options
        self.grad: Value = None  # set by `backward()`
        self.name: str | None = None
        self.provenance: Any = None  # for pictures; see `provenance.py`
        self.sequence_number = next(sequence_numbers)


def record(op: Op, inputs: Sequence[Node], values: Sequence[Value], options: Options) -> Node:
    """Run the forward of `op`, and save its inputs if any of them requires a gradient."""
    value = op.forward(*values, **options) if options else op.forward(*values)
    if op.rules and is_recording():  # that is, outside `no_grad`
        for input_node in inputs:
            if input_node.requires_grad:
                return Node(value, True, op, inputs, values, options)
    return Node(value, False, op)


def topological_order(
    root: Node, is_included: Callable[[Node], bool] = attrgetter("requires_grad")
) -> list[Node]:
    """Return `root` and the nodes that it depends on, with every node after its inputs."""
    nodes, visited = [root], {root}
    for node in nodes:  # breadth-first, as the list grows: no recursion limits the depth
        for input_node in node.inputs:
            if is_included(input_node) and input_node not in visited:
                visited.add(input_node)
                nodes.append(input_node)
    nodes.sort(key=_get_sequence_number)  # an input is always created before its result
    return nodes


def chain_rule(node: Node, i: int, g: Value, y: Value, values: Sequence[Value]) -> Value:
    """Return g · ∂y/∂x, where x is input i of `node`, y is its output, and g = ∂loss/∂y."""
    rule, options, x = node.op.rules[i], node.options, node.saved_values[i]  # type: ignore[union-attr]
    input_gradient = rule(g, y, *values, **options) if options else rule(g, y, *values)
    if input_gradient.shape != x.shape:  # x was broadcast, so sum the gradients of its copies
        input_gradient = sum_to_shape(input_gradient, x.shape)
    return input_gradient if input_gradient.dtype is x.dtype else input_gradient.astype(x.dtype)


def backpropagate(
    order: list[Node],
    seed: Value,
    get_values: Callable[[Node], Any] = attrgetter("value", "saved_values"),
) -> dict[Node, Value]:
    """Return the gradient of the last node of a topological order with respect to each node.

    In reverse order, a node comes after all its uses, so its gradient is complete by then.

    `get_values` returns a node's output and inputs. If it returns Tensors instead of arrays, this
    pass is itself recorded, which is all that higher derivatives need.
    """
    grads: dict[Node, Value] = dict.fromkeys(order)
    grads[order[-1]] = seed  # the gradient of the root, usually 1
    for node in reversed(order):
        if node.inputs:
            g = to_dense(grads[node])  # an array is unchanged; only indexing gives a sparse one
            y, values = get_values(node)  # by default, node.value and node.saved_values
            for i, x in enumerate(node.inputs):
                if x in grads:  # the gradients of all the uses of x are summed
                    input_gradient = chain_rule(node, i, g, y, values)
                    grads[x] = input_gradient if grads[x] is None else grads[x] + input_gradient
    return grads

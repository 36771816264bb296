"""A recorded forward pass, whose backward pass can be run again with some edges changed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..engine import Node, backpropagate, chain_rule, topological_order
from ..ops.op import Array, Op, Rule, Value
from ..ops.sparse_gradient import to_dense
from ..origins import NodeOrigin

type Gradients = dict[Node, Array]


class GradientEdge(NamedTuple):
    """One input of one op.

    `operation` is `result` itself, unless several ops have been recognized as one function, such
    as a sigmoid that is written out. Then it is a node that applies that function.
    """

    result: Node
    operation: Node
    input_index: int

    @property
    def op(self) -> Op:
        assert self.operation.op
        return self.operation.op.original or self.operation.op

    @property
    def source(self) -> Node:
        return self.operation.inputs[self.input_index]

    def propagate(self, g: Value, y: Value = None, inputs: Sequence[Value] = ()) -> Value:
        """Return what the gradient `g` sends to `source`. `y` and `inputs` replace saved values."""
        node = self.operation
        output = node.value if y is None else y
        return chain_rule(node, self.input_index, g, output, inputs or node.saved_values)


# From the gradient of an edge's result to what a wrong rule sends beyond what the right one does.
type Correction = Callable[[GradientEdge, Array], Value]


def _make_slicing_rule(end: int, shape: tuple[int, ...]) -> Rule:
    start = end - int(np.prod(shape))
    return lambda g, *_: g[start:end].reshape(shape)


class Graph:
    """The nodes behind some outputs. Its root joins them, so its seed is one flat vector.

    Args:
        outputs: The results of the forward pass.
        origins: The user's code that made each node, if that is known.
        names: The names of nodes that have none of their own.
    """

    def __init__(
        self,
        outputs: Sequence[Node],
        origins: Mapping[Node, NodeOrigin] | None = None,
        names: Mapping[Node, str] | None = None,
    ) -> None:
        self.origins, self._names = origins or {}, names or {}
        values = [np.asarray(node.value) for node in outputs]
        ends = list(accumulate(value.size for value in values))
        rules = tuple(map(_make_slicing_rule, ends, map(np.shape, values), strict=True))
        op = Op("outputs", lambda *arrays: np.concatenate(arrays, axis=None), rules)
        self.root = Node(op.forward(*values), True, op, outputs, values)
        self.nodes = topological_order(self.root)

    def get_name(self, node: Node) -> str | None:
        origin = self.origins.get(node)
        return self._names.get(node) or (origin and origin.variable) or node.name

    @cached_property
    def edges(self) -> dict[Node, list[GradientEdge]]:
        """The edges that carry a gradient, by their result, in the order of the forward pass."""
        return {
            node: [
                GradientEdge(node, node, i) for i, x in enumerate(node.inputs) if x.requires_grad
            ]
            for node in self.nodes
        }

    @cached_property
    def uses(self) -> dict[Node, list[GradientEdge]]:
        """The same edges, by their source."""
        uses = defaultdict(list)
        for edges in self.edges.values():
            for edge in edges:
                uses[edge.source].append(edge)
        return uses

    @cached_property
    def pass_cost(self) -> float:
        """The work of one backward pass, where an op on a few numbers counts as 1."""
        return len(self.nodes) + sum(np.size(node.value) for node in self.nodes) / 1000

    def list_edges(self, shortcuts: Mapping[Node, list[GradientEdge]]) -> list[GradientEdge]:
        """Return, in order, the edges that a backward pass with these shortcuts follows."""
        edges, reached = [], {edge.source for edge in self.edges[self.root]}
        for node in reversed(self.nodes):
            if node in reached:
                edges += (followed := shortcuts.get(node, self.edges[node]))[::-1]
                reached.update(edge.source for edge in followed)
        return edges[::-1]

    def get_site(self, node: Node) -> Hashable:
        """Return a key that is the same for the nodes that one expression makes in a loop."""
        if origin := self.origins.get(node):
            return origin.call_stack, node.op, origin.ordinal
        inputs = [(x.op, np.shape(x.value)) for x in node.inputs]
        parameters = [x for x in node.inputs if x.requires_grad and not x.op]
        return node.op, node.name, *inputs, *parameters

    def compute_gradients(self, seed: Array) -> Gradients:
        return {node: to_dense(g) for node, g in backpropagate(self.nodes, seed).items()}

    def compute_changes(
        self,
        gradients: Gradients,
        edges: Sequence[GradientEdge],
        correct: Correction,
        shortcuts: Mapping[Node, list[GradientEdge]],
    ) -> tuple[Gradients, bool]:
        """Return how `gradients` change when `correct` is applied to `edges`.

        Only the changes are propagated, so nodes that no changed edge reaches cost nothing. The
        flag says whether one of the edges got a gradient that another had changed.
        `shortcuts` holds the edges to follow from some nodes, in place of their own.
        """
        mutated = defaultdict(list)
        for edge in edges:
            mutated[edge.result].append(edge)
        changes: dict[Node, Value] = {}
        is_compounded = False

        def add_change(node: Node, change: Value) -> None:
            if change is not None:
                changes[node] = changes[node] + change if node in changes else change

        for node in reversed(self.nodes):
            if node in changes:
                change = changes[node] = to_dense(changes[node])
                for edge in shortcuts.get(node, self.edges[node]):
                    add_change(edge.source, edge.propagate(change))
            if node in mutated:
                is_compounded |= node in changes
                g = gradients[node] + changes[node] if node in changes else gradients[node]
                for edge in mutated[node]:
                    add_change(edge.source, correct(edge, g))
        return changes, is_compounded

    def replay(self, replacements: Mapping[Node, Sequence[Value]], seed: Array) -> Gradients:
        """Return the gradients of a forward pass in which some nodes get other input values."""
        copies: dict[Node, Node] = {}
        for node in self.nodes:
            if not (node.op and node.inputs):
                copies[node] = node
                continue
            inputs = [copies.get(x, x) for x in node.inputs]
            saved_values = replacements.get(node, node.saved_values)
            values = [
                saved if copy is x else copy.value
                for x, copy, saved in zip(node.inputs, inputs, saved_values, strict=True)
            ]
            value = node.op.forward(*values, **node.options)
            copies[node] = Node(value, True, node.op, inputs, values, node.options)
        gradients = backpropagate(list(copies.values()), seed)
        return {node: to_dense(gradients[copy]) for node, copy in copies.items()}

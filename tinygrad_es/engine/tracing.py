"""Nodes for a function that is being traced into a program.

A program must recompute everything that depends on its arguments, including comparisons and
results with no gradient. So a traced node always keeps its inputs, and Python may not read it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..ops.op import Op, Options, Value
from .core import Node, record, sequence_numbers

# The op of the nodes that a transformed or traced function receives as its arguments.
argument_op = Op("argument", lambda x: x, (lambda g, y, x: g,), "{0}")


@dataclass(frozen=True)
class BackwardPass:
    """A backward pass that a transform ran during a trace."""

    sequence_range: range  # of the nodes that it created
    root: Node
    results: list[Node]  # the requested gradients
    gradients: dict[Node, Node]  # of every node that it visited


@dataclass(eq=False)
class Tape:
    """The state that the nodes of one trace share."""

    start: int = field(default_factory=sequence_numbers.__next__)  # older nodes are external
    backward_passes: list[BackwardPass] = field(default_factory=list)
    # Whether a reshape is a view depends on memory layout, which a write makes observable.
    reshape_sequence_numbers: list[int] = field(default_factory=list)
    has_writes: bool = False

    @property
    def depends_on_layout(self) -> bool:
        """True if the trace has both a write and a reshape outside its backward passes."""
        return self.has_writes and any(
            all(number not in backward.sequence_range for backward in self.backward_passes)
            for number in self.reshape_sequence_numbers
        )


class TracedNode(Node):
    __slots__ = ("tape",)
    tape: Tape


def record_traced(
    op: Op, inputs: Sequence[Node], values: Sequence[Value], options: Options, tape: Tape
) -> TracedNode:
    node = record(op, inputs, values, options)
    traced_node = TracedNode(node.value, node.requires_grad, op, inputs, values, options)
    traced_node.tape = tape
    return traced_node


def find_tape(nodes: Sequence[Node]) -> Tape | None:
    for node in nodes:
        if type(node) is TracedNode:
            return node.tape
    return None


def make_traced_argument(value: Value, tape: Tape, name: str | None = None) -> TracedNode:
    node = TracedNode(value, False, argument_op)
    node.name, node.tape = name, tape
    return node


def make_identity_node(source: Node, op: Op, requires_grad: bool) -> Node:
    """Return a result of `source` with the same value and name. `op` must be an identity."""
    node = type(source)(source.value, requires_grad, op, [source], [source.value])
    node.name = source.name
    if isinstance(source, TracedNode) and isinstance(node, TracedNode):
        node.tape = source.tape
    return node


def is_constant(node: Node) -> bool:
    """Return True if `node` can be replaced by its value."""
    return not node.requires_grad and not isinstance(node, TracedNode)

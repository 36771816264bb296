"""Detects a transformed function that reads an outer tensor instead of its own argument.

`grad(lambda v: (w * w).sum())(w.data)` would be zero. So it is an error if the function does not
use an argument, but does use an outer tensor that the argument was derived from.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from ..ops.elementwise import copy_method, copy_op
from ..ops.op import Value
from .core import Node, topological_order
from .errors import make_ignored_argument_error
from .tracing import TracedNode, argument_op


@dataclass(slots=True, eq=False)
class InputUsage:
    """The nodes that one call of a transformed function used, beyond those in its graph."""

    start: int  # nodes with a lower sequence number were created outside the call
    # Inputs of nested transforms. `grad(lambda y: w * y)(x)` uses x, though its result is just w.
    nested_inputs: set[Node]
    unrecorded_inputs: set[Node] = field(default_factory=set)  # frozen, or used under `no_grad`

    def add_unrecorded_inputs(self, inputs: Iterable[Node]) -> None:
        self.unrecorded_inputs.update(
            [node for node in inputs if node.sequence_number < self.start]
        )


current_usage: ContextVar[InputUsage | None] = ContextVar("current_usage", default=None)


def check_ignored_arguments(
    arguments: Sequence[Node],
    outputs: Sequence[Node],
    other_arguments: set[Node],
    usage: InputUsage,
) -> None:
    """Raise a ValueError if one of `arguments` is unused, and an outer tensor is used instead."""

    def list_inner_nodes(roots: Iterable[Node]) -> list[Node]:
        common_root = Node(None, inputs=list(roots))
        return topological_order(common_root, lambda node: node.sequence_number > usage.start)

    inner_nodes = list_inner_nodes(outputs)
    used_nodes = {*inner_nodes, *list_inner_nodes(usage.nested_inputs)}
    unused_arguments = [argument for argument in arguments if argument not in used_nodes]
    ignores_all = len(unused_arguments) == len(arguments)
    inputs = {
        source for node in inner_nodes if node.op is not argument_op for source in node.inputs
    }
    if ignores_all:
        inputs |= usage.unrecorded_inputs
    outer_nodes = [
        node
        for node in sorted(inputs - other_arguments, key=lambda node: node.sequence_number)
        if node.sequence_number < usage.start
        and node.op is not argument_op  # an enclosing transform's argument is a separate variable
        and (ignores_all or node.requires_grad)
    ]
    for argument in unused_arguments:
        # If other arguments are used, equal zeros or ones are probably a coincidence.
        compares_values = ignores_all or not _is_uniform(argument.value)
        sources = set(_iterate_sources(argument))
        for node in outer_nodes:
            if node in sources or (compares_values and _has_shared_values(node, argument)):
                raise make_ignored_argument_error(node)


def _iterate_sources(node: Node) -> Iterator[Node]:
    """Yield the nodes that `node` was derived from, through transforms, views and copies."""
    while node.op and node.inputs:
        if not (node.op.may_return_view or node.op in (argument_op, copy_method, copy_op)):
            return
        yield (node := node.inputs[0])


def _is_uniform(value: Value) -> bool:
    return not np.size(value) or bool(np.min(value) == np.max(value))


def _has_shared_values(outer_node: Node, argument: Node) -> bool:
    """Return True if one is a view of the other, or holds its elements in row or column order.

    That covers a copy, a transpose, a reshape, a row, a column and a flattened parameter list.
    """
    if isinstance(outer_node, TracedNode):  # its value is only an example
        return False
    if np.shares_memory(outer_node.value, argument.value):
        return True
    arrays = (np.asarray(node.value, np.float64) for node in (outer_node, argument))
    smaller, larger = sorted(arrays, key=np.size)
    if not smaller.size or (smaller.size < larger.size and _is_uniform(smaller)):
        return False
    row_major, column_major = larger.tobytes(), larger.T.tobytes()
    return (
        smaller.tobytes() in row_major
        or smaller.tobytes() in column_major
        or smaller.T.tobytes() in row_major
    )

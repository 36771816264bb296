"""The contents of a picture of a graph: a bounded set of boxes, and the edges between them."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ..engine import (
    Node,
    compute_gradients,
    compute_input_gradient,
    find_detach_record,
    topological_order,
)
from ..maths.formula import Formula
from ..maths.numbers import SUBSCRIPTS
from ..ops.op import Op
from ..ops.sparse_gradient import to_dense
from .rules import build_backward_formula, build_forward_formula

Role = Literal["input", "parameter", "intermediate", "root"]


@dataclass(eq=False)
class Box:
    """A tensor or a constant array, with its value in the forward pass."""

    id: str
    name: str
    role: Role
    value: Any
    is_given: bool  # it is not the result of an op
    grad: Any = None  # of the last backward pass from the root
    accumulated_grad: Any = None  # its .grad, if that includes earlier passes
    use_count: int = 0  # the edges that contribute to its gradient, drawn or not
    formula: Formula | None = None
    op: Op | None = None
    inputs: list[Box | Any] = field(default_factory=list)  # boxes, and plain numbers


@dataclass(frozen=True, eq=False)
class Edge:
    """One use of a box as an input, and the gradient that this use contributes."""

    id: str
    source: Box
    result: Box
    has_gradient: bool
    rule: Formula | None  # None where it cannot be written as a formula
    gradient: Any


class OpFormulas(NamedTuple):
    """An op's formula and rules, supplied by the caller. `rules.py` defines the symbol keys."""

    formula: Formula
    rules: list[Formula]


@dataclass(frozen=True)
class NodeUse:
    result: Node
    input_index: int


def compute_last_gradients(root: Node) -> dict[Node, Any]:
    """Return the gradients of the last backward pass from `root`, or none if there was no pass."""
    return {} if root.grad is None else compute_gradients(root, to_dense(root.grad))


def select_last_ops(ops: Sequence[Node], max_ops: int) -> Sequence[Node]:
    return ops if len(ops) <= max_ops else ops[-max(max_ops // 3, 1) :]


class GraphScene:
    """A graph, or only the ops in `selection`. The graph is not modified."""

    @np.errstate(all="ignore")
    def __init__(
        self,
        root: Node,
        selection: Sequence[Node] | int,  # ops in topological order, or a `max_ops`
        digits: int,
        op_formulas: Mapping[Op, OpFormulas] | None = None,
        names: Mapping[Node, str] | None = None,  # these override the nodes' own
        gradients: Mapping[Node, Any] | None = None,  # if the caller has computed them
    ) -> None:
        self._op_formulas, self._names = op_formulas or {}, names or {}
        op_nodes = [node for node in topological_order(root) if node.inputs]
        drawn_nodes = (
            select_last_ops(op_nodes, selection) if isinstance(selection, int) else selection
        )
        self.omitted_op_count = len(op_nodes) - len(drawn_nodes)
        self.has_graph = root.requires_grad
        self.digits = digits
        self.edges: list[Edge] = []
        self._grads = compute_last_gradients(root) if gradients is None else gradients
        self._uses: dict[Node, list[NodeUse]] = defaultdict(list)
        for node in op_nodes:
            for i, x in enumerate(node.inputs):
                if x.requires_grad:
                    self._uses[x].append(NodeUse(node, i))
        self._versions: dict[Node, list[Box]] = defaultdict(list)  # a leaf may change between uses
        self.boxes: list[Box] = []  # each after its inputs
        for node in drawn_nodes:
            self._add_op(node)
        self.edges.reverse()  # into the order of the backward pass
        self.root = self._get_or_add_box(root, root.value)
        if self.has_graph:
            self.root.role = "root"
        self._assign_names()

    def find_box(self, node: Node) -> Box | None:
        return next(iter(self._versions.get(node, ())), None)

    def _get_or_add_box(self, node: Node, value: Any) -> Box:
        for box in self._versions[node]:
            if _is_same_value(box.value, value):
                return box
        name = self._names.get(node) or str(node.name or "")
        box = Box(
            f"n{len(self.boxes)}",
            name,
            "input",
            value,
            is_given=not (node.op or find_detach_record(node)),
        )
        uses = [
            use
            for use in self._uses[node]
            if _is_same_value(use.result.saved_values[use.input_index], value)
        ]
        if uses:
            box.role, box.use_count = "intermediate" if node.inputs else "parameter", len(uses)
        if node in self._grads:
            box.grad = self._grads[node]
            if len(uses) < len(self._uses[node]):
                box.grad = sum(self._compute_contribution(use) for use in uses)
            accumulated_grad = to_dense(node.grad)
            if accumulated_grad is not None and not np.allclose(
                accumulated_grad, box.grad, atol=0, equal_nan=True
            ):
                box.accumulated_grad = accumulated_grad
        self._versions[node].append(box)
        self.boxes.append(box)
        return box

    def _compute_contribution(self, use: NodeUse) -> Any:
        return compute_input_gradient(use.result, use.input_index, self._grads[use.result])

    def _add_op(self, node: Node) -> None:
        assert node.op
        inputs = [
            self._get_or_add_box(x, value)
            if x.name or x.requires_grad or np.ndim(value) or find_detach_record(x)
            else value
            for x, value in zip(node.inputs, node.saved_values, strict=True)
        ]
        if node.op.is_loss and isinstance(inputs[1], Box):
            inputs[1].name = inputs[1].name or "Y"
        result = self._get_or_add_box(node, node.value)
        result.inputs, result.op = inputs, node.op
        formulas = self._op_formulas.get(node.op)
        result.formula = formulas.formula if formulas else build_forward_formula(node, self.digits)
        for i, source in reversed(list(enumerate(inputs))):
            if not isinstance(source, Box):
                continue
            has_gradient = node.inputs[i].requires_grad
            rule = None
            if has_gradient:
                rule = (
                    formulas.rules[i] if formulas else build_backward_formula(node, i, self.digits)
                )
            gradient = (
                self._compute_contribution(NodeUse(node, i))
                if has_gradient and self._grads
                else None
            )
            self.edges.append(
                Edge(f"e{len(self.edges)}", source, result, has_gradient, rule, gradient)
            )

    def _assign_names(self) -> None:
        """Give every box a unique name, and the gradient a letter that no box uses."""
        name_counts = Counter(box.name for box in self.boxes)
        used_names = set(name_counts)
        for box in self.boxes:
            if box.name and name_counts[box.name] == 1:
                continue
            names = (
                box.name + str(k).translate(SUBSCRIPTS) if box.name else f"t{k}"
                for k in itertools.count(1)
            )
            box.name = next(name for name in names if name not in used_names)
            used_names.add(box.name)
        letters = itertools.chain("gGγ", (f"g{k}" for k in itertools.count(1)))
        self.gradient_letter = next(letter for letter in letters if letter not in used_names)


def _is_same_value(a: Any, b: Any) -> bool:
    return a is b or bool(np.array_equal(a, b, equal_nan=True))

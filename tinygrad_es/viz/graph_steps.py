"""The graph view's formulas, symbolic or numeric, and the frames of its step-through page."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..locale import Message
from ..maths import formula as tree
from ..maths.arithmetic import extend_precision
from ..maths.formula import (
    EACH_COLUMN,
    EACH_ROW,
    Call,
    Equation,
    Formula,
    Numeral,
    Symbol,
    make_equation,
)
from ..maths.printing import can_print_in_full
from ..ops.reductions import max_op, mean_op, min_op, sum_op
from .picture import Frame
from .rules import GRADIENT, OUTPUT, as_index
from .scene import Box, Edge, GraphScene

MAX_LISTED_CONTRIBUTIONS = 3  # for a tensor that is used many times
_RESHAPE_NAMES = ("row", "column", "reshape")


@dataclass(frozen=True)
class GraphSteps:
    scene: GraphScene

    def make_numeral(self, value: Any, is_given: bool = False) -> Numeral:
        return Numeral.from_value(value, self.scene.digits, is_given)

    def make_symbol(self, box: Box) -> Symbol:
        return Symbol(box.name, scalar=not np.ndim(box.value))

    def substitute_operands(self, formula: Formula, result: Box, with_numbers: bool) -> Formula:
        """Replace each symbol in a formula of `result` with its name, or with its value."""

        def substitute_symbol(node: Formula) -> Formula | None:
            if isinstance(node, tree.Positions) and with_numbers:
                return tree.Positions(
                    args=tuple(
                        as_index(operand.rewrite(substitute_symbol)) for operand in node.args
                    )
                )
            if not isinstance(node, Symbol):
                return None
            if node.key == GRADIENT:
                letter = Symbol(self.scene.gradient_letter, scalar=node.scalar)
                return self.make_numeral(result.grad) if with_numbers else letter
            operand = (
                result if node.key == OUTPUT else dict[Any, Any](enumerate(result.inputs))[node.key]
            )
            if not isinstance(operand, Box):
                return self.make_numeral(operand, is_given=True)
            return (
                self.make_numeral(operand.value, operand.is_given)
                if with_numbers
                else self.make_symbol(operand)
            )

        return formula.rewrite(substitute_symbol)

    def build_definition(self, box: Box) -> Formula:
        assert box.formula
        return self.substitute_operands(box.formula, box, with_numbers=False)

    def build_rule(self, edge: Edge) -> Formula:
        """Return the rule of `edge`, or a call named after its op if the rule has no formula."""
        inputs = [Symbol("", i) for i in range(len(edge.result.inputs))]
        args = (Symbol("", GRADIENT), *inputs)
        op = edge.result.op
        assert op
        fallback = Call(
            op.name, np.add, is_derivative=True, is_user_defined=op.is_user_defined, args=args
        )
        return self.substitute_operands(edge.rule or fallback, edge.result, with_numbers=False)

    def make_gradient_symbol(self, box: Box) -> Formula:
        root = self.scene.root
        if np.size(root.grad) == 1 and root.grad == 1:
            return tree.Derivative(args=(self.make_symbol(root), self.make_symbol(box)))
        # The gradient of a later loss, which is not in the picture.
        return Symbol("grad", of=self.make_symbol(box))

    def list_contributions(self, box: Box) -> list[Edge]:
        return [
            edge for edge in self.scene.edges if edge.source is box and edge.gradient is not None
        ]

    def build_equation(
        self, name: Formula, formula: Formula | None, value: Any, accumulates: bool = False
    ) -> Equation:
        """Return `name = value`, with the arithmetic if it is printable and reproduces `value`."""
        result = self.make_numeral(value)
        nodes = [*formula.walk(), result] if formula else []
        if formula and all(
            can_print_in_full(node.value) for node in nodes if isinstance(node, Numeral)
        ):
            arithmetic = extend_precision(formula, result)
            if arithmetic and not isinstance(arithmetic, Numeral):
                return Equation(accumulates, args=(name, arithmetic, result))
        return Equation(accumulates, args=(name, result))

    def build_frames(self) -> list[Frame]:
        scene, root = self.scene, self.scene.root
        frames = [self.build_forward_frame(box) for box in scene.boxes if box.formula]
        if root.grad is not None:
            equation = self.build_equation(self.make_gradient_symbol(root), None, root.grad)
            frames.append(
                Frame(
                    "backward",
                    [],
                    [equation],
                    [root.id],
                    revealed_ids=_list_gradient_cell_ids(root),
                    reasons=[Message("why_seed")],
                    notes=[Message("seed")],
                )
            )
            frames += [self.build_backward_frame(edge) for edge in scene.edges if edge.has_gradient]
        return frames

    def build_forward_frame(self, box: Box) -> Frame:
        assert box.formula
        title = make_equation(self.make_symbol(box), self.build_definition(box))
        equation = self.build_equation(
            self.make_symbol(box), self.substitute_operands(box.formula, box, True), box.value
        )
        highlighted_ids = [
            id
            for edge in self.scene.edges
            if edge.result is box
            for id in (edge.id, edge.source.id)
        ]
        revealed_ids = [f"a_{box.id}-value"]
        reason = Message("why_forward", name=self.make_symbol(box))
        broadcast_sources = (
            edge.source for edge in self.scene.edges if edge.result is box and _is_broadcast(edge)
        )
        notes = [Message("broadcast_forward", name=source.name) for source in broadcast_sources]
        return Frame(
            "forward",
            [title],
            [equation],
            [box.id],
            highlighted_ids,
            revealed_ids,
            notes,
            reasons=[reason],
        )

    def build_backward_frame(self, edge: Edge) -> Frame:
        source = edge.source
        result = edge.result
        contributions = self.list_contributions(edge.source)
        target, accumulates = self.make_gradient_symbol(source), source.use_count > 1
        titles = [
            Equation(accumulates, args=(target, self.build_rule(edge))),
            make_equation(Symbol(self.scene.gradient_letter), self.make_gradient_symbol(result)),
        ]
        arithmetic = self.substitute_operands(edge.rule, result, True) if edge.rule else None
        lines = [self.build_equation(target, arithmetic, edge.gradient, accumulates)]
        revealed_ids, notes = [f"{edge.id}-back", f"a_{edge.id}-part"], _explain_rule(edge)
        if edge is contributions[-1]:
            revealed_ids += _list_gradient_cell_ids(source)
        if edge is contributions[-1] and accumulates:
            terms: list[Formula] = [
                self.make_numeral(contribution.gradient)
                for contribution in contributions[:MAX_LISTED_CONTRIBUTIONS]
            ]
            if source.use_count > len(terms):
                terms.append(self.make_numeral(self.sum_unlisted_contributions(source)))
                notes.append(Message("unlisted_contributions", n=source.use_count - len(terms) + 1))
            lines.append(self.build_equation(target, sum(terms[1:], terms[0]), source.grad))
        symbols = {"source": self.make_symbol(source), "result": self.make_symbol(result)}
        reasons = [
            Message("why_backward_accumulated" if accumulates else "why_backward", **symbols)
        ]
        chains: list[Formula] = []
        # An input that is used twice, as in x · x, has two local derivatives.
        is_used_once = sum(x is source for x in result.inputs) == 1
        if is_used_once and np.ndim(source.value) == np.ndim(result.value) == 0:
            local_derivative = tree.Derivative(args=(symbols["result"], symbols["source"]))
            chains.append(
                Equation(
                    accumulates, args=(target, self.make_gradient_symbol(result) * local_derivative)
                )
            )
        highlighted_ids = [f"{edge.id}-back", result.id]
        return Frame(
            "backward",
            titles,
            lines,
            [source.id],
            highlighted_ids,
            revealed_ids,
            notes,
            reasons=reasons,
            chains=chains,
        )

    def sum_unlisted_contributions(self, box: Box) -> Any:
        return box.grad - sum(
            edge.gradient for edge in self.list_contributions(box)[:MAX_LISTED_CONTRIBUTIONS]
        )


def _list_gradient_cell_ids(box: Box) -> list[str]:
    return [f"a_{box.id}-{row}" for row in ("grad", "rest", "stored")]


def _find_outer_call(formula: Formula | None) -> Call | None:
    """Return the outermost built-in function of `formula`, ignoring reshapes."""
    while (
        isinstance(formula, Call) and not formula.is_user_defined and formula.name in _RESHAPE_NAMES
    ):
        formula = formula.args[0]
    return formula if isinstance(formula, Call) and not formula.is_user_defined else None


def _is_broadcast(edge: Edge) -> bool:
    """Return True if the source of `edge` was broadcast, as a bias is over a batch."""
    rule = _find_outer_call(edge.rule)
    is_smaller = np.size(edge.source.value) < np.size(edge.result.value)
    return bool(rule and rule.name == "sum" and is_smaller)


def _explain_rule(edge: Edge) -> list[Message]:
    """Return notes for a rule that copies, selects or sums instead of multiplying."""
    result = edge.result
    if _is_broadcast(edge):
        return [Message("broadcast_backward", name=edge.source.name)]
    if result.op in (max_op, min_op):
        return [Message("extremum_gradient", source=edge.source.name, result=result.name)]
    forward_call = _find_outer_call(result.formula)
    if not forward_call or result.op not in (sum_op, mean_op):
        return []
    directions = {None: "all", EACH_ROW: "rows", EACH_COLUMN: "columns"}
    verb = "shared" if result.op is mean_op else "copied"
    return [Message(f"{verb}_to_{directions.get(forward_call.along, 'axes')}")]

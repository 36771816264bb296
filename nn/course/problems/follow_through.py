"""Follow-through: evaluating a step from the student's own earlier answers."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nn.backprop.problem import Array
from tinygrad_es.maths.formula import Formula, Values

from .interface import Derivation
from .intervals import Interval, Precision, compute_union, select_intervals
from .quantities import Quantity

StepFormulas = Mapping[Quantity, Formula]


@dataclass
class FollowThroughEvaluator:
    """Evaluates steps from the `submitted` answers, and computes the omitted steps between them."""

    derivation: Derivation
    precision: Precision  # of the steps that the sheet omits
    submitted: Mapping[Quantity, Interval]  # NaN in the entries that are blank
    mutated_formulas: StepFormulas = field(default_factory=dict)
    computed_intervals: dict[Quantity, Interval] = field(default_factory=dict)

    def get_accepted_formulas(self, quantity: Quantity) -> tuple[Formula, ...]:
        step = self.derivation.steps[quantity]
        if quantity in self.mutated_formulas:
            return (self.mutated_formulas[quantity],)
        if step.formula_from_gradient and step.gradient in self.submitted:
            return (step.formula_from_gradient,)
        return (step.formula, *step.equivalent_formulas)

    def list_dependencies(self, quantity: Quantity) -> list[Quantity]:
        """Return the steps that `quantity` reads directly, except those submitted in full."""
        steps, submitted = self.derivation.steps, self.submitted
        dependencies = [
            operand
            for formula in self.get_accepted_formulas(quantity)
            for operand in formula.keys
            if operand in steps
        ]
        return [
            operand
            for operand in dependencies
            if not (operand in submitted and submitted[operand].is_complete)
        ]

    def list_required_steps(
        self, quantity: Quantity, excluded: Container[Quantity] = ()
    ) -> list[Quantity]:
        """Return the steps needed to compute `quantity`, in topological order and including it."""
        ordered: dict[Quantity, None] = {}
        # Iterative, because a deep network would exceed the recursion limit.
        stack = [(quantity, iter(self.list_dependencies(quantity)))]
        while stack:
            for dependency in stack[-1][1]:
                if dependency not in ordered and dependency not in excluded:
                    stack.append((dependency, iter(self.list_dependencies(dependency))))
                    break
            else:
                ordered[stack.pop()[0]] = None
        return list(ordered)

    def find_source_answers(self, quantity: Quantity) -> set[Quantity]:
        """Return the submitted quantities that `quantity` is computed from."""
        formulas = (
            formula
            for step in self.list_required_steps(quantity)
            for formula in self.get_accepted_formulas(step)
        )
        return {
            operand for formula in formulas for operand in formula.keys if operand in self.submitted
        }

    def compute_interval(self, quantity: Quantity) -> Interval:
        """Return the range of results for `quantity`, ignoring the answer submitted for it."""
        required_steps = self.list_required_steps(quantity, excluded=self.computed_intervals)
        for omitted_step in required_steps[:-1]:
            interval = self.precision.widen_interval(self.evaluate_step(omitted_step)).clamp_width()
            submitted = self.submitted.get(omitted_step)
            self.computed_intervals[omitted_step] = (
                select_intervals(np.isnan(submitted.mid), interval, submitted)
                if submitted
                else interval
            )
        return self.evaluate_step(quantity)

    def evaluate_step(self, quantity: Quantity) -> Interval:
        evaluate = self.derivation.make_interval_evaluator(self.get_interval, self.precision)
        result = compute_union(*map(evaluate, self.get_accepted_formulas(quantity)))
        shape = self.derivation.values[quantity].shape
        if result.mid.shape == shape:
            return result
        return result.apply_monotonic(lambda bound: np.broadcast_to(bound, shape))

    def get_interval(self, quantity: Quantity) -> Interval:
        if quantity in self.computed_intervals:
            return self.computed_intervals[quantity]
        return (
            self.submitted[quantity]
            if quantity in self.submitted
            else Interval.from_value(self.derivation.values[quantity])
        )

    def with_mistake(self, formulas: StepFormulas) -> FollowThroughEvaluator:
        return FollowThroughEvaluator(self.derivation, self.precision, self.submitted, formulas)

    def compute_unrounded(self, quantity: Quantity) -> Array:
        """Return `compute_interval(quantity).mid`, without the cost of interval arithmetic."""
        steps = self.list_required_steps(quantity)
        return self.recompute_steps(steps, self.get_midpoints())[quantity]

    def get_midpoints(self) -> dict[Quantity, Array]:
        """Return every value: the submitted one if there is one, and otherwise the expected one."""
        return self.derivation.values | {
            quantity: interval.mid for quantity, interval in self.submitted.items()
        }

    def recompute_steps(
        self, steps: Sequence[Quantity], initial_values: Values
    ) -> dict[Quantity, Array]:
        """Return a copy of `initial_values` with `steps` evaluated in order, without rounding."""
        values = dict(initial_values)
        for step in steps:
            value = self.get_accepted_formulas(step)[0].evaluate(values)
            if np.shape(value) != values[step].shape:
                value = np.broadcast_to(value, values[step].shape)
            if step in self.submitted and step != steps[-1]:
                value = np.where(
                    np.isnan(self.submitted[step].mid), value, self.submitted[step].mid
                )
            values[step] = value
        return values

    def list_affected_steps(
        self, quantity: Quantity, correct_steps: Container[Quantity]
    ) -> list[Quantity]:
        """Return the required steps that a mutation affects, or that are not in `correct_steps`."""
        affected: dict[Quantity, None] = {}
        for step in self.list_required_steps(quantity):
            is_mutated = step in self.mutated_formulas or step not in correct_steps
            if is_mutated or any(source in affected for source in self.list_dependencies(step)):
                affected[step] = None
        return list(affected)

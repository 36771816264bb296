"""Known mistakes, as mutations of the formulas of steps."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tinygrad_es.maths.formula import Constant, Formula

from .quantities import Quantity

ZERO = Constant(0)
FormulaTransform = Callable[[Formula], Formula]


@dataclass(frozen=True, eq=False)
class Mistake:
    """One wrong method, applied at every step that it affects."""

    id: str
    subtype: str
    transforms: dict[Quantity, FormulaTransform]
    formulas: dict[Quantity, Formula]  # the mutated formulas

    @property
    def deduplication_key(self) -> tuple[str, str]:
        """Equal for repeats of one mistake. All missing paths count as the same mistake."""
        return self.id, "" if self.id == "missing_path" else self.subtype


class Mutation(NamedTuple):
    """A mistake at one step."""

    id: str
    transform: FormulaTransform
    subtype: str = ""  # mutations with equal `id` and `subtype` form one mistake


def make_substitution(old: Formula, new: Formula) -> FormulaTransform:
    return lambda formula: formula.substitute(old, new)


def make_scaling(factor: Formula) -> FormulaTransform:
    return lambda formula: factor * formula


def make_replacement(new: Formula) -> FormulaTransform:
    return lambda formula: new


def group_mutations(
    formulas: Mapping[Quantity, Formula], get_mutations: Callable[[Quantity], Iterable[Mutation]]
) -> list[Mistake]:
    """Apply each step's mutations, drop those with no effect, and group the rest into mistakes."""
    mistakes: dict[tuple[str, str], Mistake] = {}
    for quantity, formula in formulas.items():
        for mistake_id, transform, subtype in get_mutations(quantity):
            if (mutated := transform(formula)) != formula:
                mistake = mistakes.setdefault(
                    (mistake_id, subtype), Mistake(mistake_id, subtype, {}, {})
                )
                mistake.transforms[quantity], mistake.formulas[quantity] = transform, mutated
    return list(mistakes.values())


def combine_mistakes(first: Mistake, second: Mistake) -> dict[Quantity, Formula] | None:
    """Return the formulas with both mistakes, or None if one masks the other at every step."""
    formulas = first.formulas | second.formulas
    for quantity in first.formulas.keys() & second.formulas.keys():
        compositions = (
            second.transforms[quantity](first.formulas[quantity]),
            first.transforms[quantity](second.formulas[quantity]),
        )
        distinct = (
            formula
            for formula in compositions
            if formula not in (first.formulas[quantity], second.formulas[quantity])
        )
        formulas[quantity] = next(distinct, ZERO if ZERO in compositions else compositions[0])
    return None if formulas in (first.formulas, second.formulas) else formulas

"""A derivation's formulas with their values substituted, to a given number of digits."""

from dataclasses import dataclass, field, replace

import numpy as np

from tinygrad_es.locale import Message
from tinygrad_es.maths.arithmetic import EntryIndex, EntryWriter, extend_precision
from tinygrad_es.maths.formula import Constant, Equation, Formula, Negative, Numeral, make_equation
from tinygrad_es.maths.numbers import count_distinguishing_figures

from .interface import Derivation
from .quantities import HYPERPARAMETER_KINDS, INPUT_KINDS, Quantity

MAX_EXTRA_FIGURES = 3  # per operand; if more are needed, an equivalent formula is tried


@dataclass(frozen=True)
class WorkedLine:
    equation: Equation  # such as H₁[2] = 0.5 · 1.5 + 0.8 = 1.55
    notes: tuple[str, ...] = ()  # keys of messages about omitted terms


def collect_notes(lines: list[WorkedLine]) -> list[Message]:
    return [Message(key) for key in dict.fromkeys(key for line in lines for key in line.notes)]


def _is_literal(formula: Formula) -> bool:
    """Return True for a signed number such as 0.375 or −0.375, but not for −(−0.375)."""
    if isinstance(formula, Negative):
        [number] = formula.args
        return isinstance(number, Numeral | Constant) and bool(number.value > 0)
    return isinstance(formula, Numeral | Constant)


@dataclass(frozen=True)
class LineBuilder[D: Derivation]:
    derivation: D
    digits: int
    _line_cache: dict[tuple[Quantity, EntryIndex], WorkedLine] = field(default_factory=dict)

    def make_numeral(self, quantity: Quantity, entry: EntryIndex = (0, 0)) -> Numeral:
        """Return an input unrounded, and a new weight with enough digits to differ from the old."""
        value = self.derivation.values[quantity][entry]
        if (old_parameter := self.derivation.find_old_parameter(quantity)) is None:
            return Numeral.from_value(value, self.digits, is_given=quantity.kind in INPUT_KINDS)
        old_value = self.derivation.values[old_parameter][entry]
        return Numeral.from_value(
            value,
            count_distinguishing_figures(old_value, value, self.digits),
            is_given=old_value == value,
        )

    def make_value_equation(self, quantity: Quantity) -> Equation:
        """Return the equation of the symbol of `quantity` with its matrix of values."""
        values = self.derivation.values[quantity]
        numeral = (
            self.make_numeral(quantity)
            if values.size == 1
            else Numeral.from_value(values, self.digits)
        )
        if 1 < values.size <= 1000:
            entries = tuple(
                self.make_numeral(quantity, (i, j)) for i, j in np.ndindex(values.shape)
            )
            numeral = replace(numeral, entries=entries)
        return make_equation(self.derivation.get_entry_symbol(quantity), numeral)

    def make_hyperparameter_equations(self) -> dict[str, Equation]:
        """Return the equations of η, α and λ, where present, keyed by kind."""
        return {
            quantity.kind: self.make_value_equation(quantity)
            for quantity in self.derivation.values
            if quantity.kind in HYPERPARAMETER_KINDS
        }

    def get_line(self, quantity: Quantity, entry: EntryIndex) -> WorkedLine:
        """Return `entry` with its arithmetic, or alone if no precision reproduces the result."""
        if (quantity, entry) not in self._line_cache:
            self._line_cache[quantity, entry] = self._build_line(quantity, entry)
        return self._line_cache[quantity, entry]

    def _build_line(self, quantity: Quantity, entry: EntryIndex) -> WorkedLine:
        step = self.derivation.steps[quantity]
        symbol = self.derivation.get_entry_symbol(quantity, entry)
        result = self.make_numeral(quantity, entry)
        formulas = [step.expanded_formula or step.formula, *step.equivalent_formulas]
        attempts = [(formula, MAX_EXTRA_FIGURES) for formula in formulas] + [(formulas[0], 99)]
        for formula, max_extra_figures in attempts:
            writer = EntryWriter(self.derivation.values, self.make_numeral, self.digits)
            substituted = writer.write_entry(formula, *entry)
            if _is_literal(substituted):
                break
            if arithmetic := extend_precision(substituted, result, max_extra_figures):
                return WorkedLine(
                    make_equation(symbol, arithmetic, result), tuple(writer.note_keys)
                )
        return WorkedLine(make_equation(symbol, result))

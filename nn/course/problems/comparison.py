"""Each gradient by the manual method, by autograd and by finite differences."""

from dataclasses import dataclass
from typing import Any

from tinygrad_es.locale import Message
from tinygrad_es.maths.formula import Symbol

from .quantities import Quantity

TOLERANCE = 1e-10  # between the manual method and autograd, relative to a quantity's magnitude


@dataclass(frozen=True)
class ComparisonRow:
    """One entry of one gradient. The field names are the keys of the JSON output."""

    source_quantity: Quantity
    name: Symbol
    index: tuple[int, ...]  # from 0
    delta_method: float
    autograd: float
    finite_differences: float
    kink: bool  # the finite difference crosses a non-differentiable point, so it is not compared
    ok: bool

    @property
    def quantity(self) -> str:
        return self.source_quantity.key

    def as_dict(self) -> dict[str, Any]:
        fields = {
            key: value
            for key, value in vars(self).items()
            if key not in ("source_quantity", "name")
        }
        return {"quantity": self.quantity} | fields


@dataclass(frozen=True)
class ComparisonResult:
    max_error: float  # between the manual method and autograd, over every entry
    rows: list[ComparisonRow]
    method: Message  # the name of the manual method
    notes: list[Message]

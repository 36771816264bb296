"""Display settings: language, significant figures and decimal separator."""

from dataclasses import dataclass
from typing import Any

from ..locale import load_catalog, translate
from .formula import Numeral
from .numbers import MAX_DIGITS
from .printing import TextPrinter


@dataclass(frozen=True)
class Style:
    lang: str = "en"
    digits: int = 3  # significant figures
    decimal_comma: bool = False

    def __post_init__(self) -> None:
        load_catalog(self.lang)  # raises for an unknown language
        if not 1 <= self.digits <= MAX_DIGITS:
            raise ValueError(
                translate(self.lang, "digits_range", max_digits=MAX_DIGITS, n=self.digits)
            )

    @property
    def text(self) -> TextPrinter:
        return TextPrinter(self.lang, self.decimal_comma)

    def format_number(self, value: Any, is_given: bool = False) -> str:
        return self.text(Numeral.from_value(value, self.digits, is_given))

    def translate(self, key: str, /, **values: Any) -> str:
        return translate(self.lang, key, **values)

"""Decimal rounding for display: half up, except that short exact values are printed in full."""

import math
from decimal import ROUND_HALF_UP, Decimal

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
MAX_DIGITS = 14
GIVEN_FIGURES = 12  # an input value is printed in full up to this many figures


def round_to_figures(value: float, figures: int, exact_figures: int) -> Decimal:
    """Round to `figures` significant figures, unless `exact_figures` represent `value` exactly.

    So 1.504 is 1.504, and 1.50409 is 1.50: a trailing zero marks a rounded value.
    """
    value += 0.0  # converts −0 to 0
    if not math.isfinite(value):
        return Decimal(value)
    exact_text = f"{value:.{max(figures, exact_figures) - 1}e}"
    if abs(float(exact_text) - value) <= 1e-14 * abs(value):
        return Decimal(exact_text).normalize()
    exponent = Decimal(f"{value:.{figures - 1}e}").adjusted()
    last_exponent = exponent - figures + 1
    if is_positional(exponent):
        last_exponent = min(last_exponent, 0)  # 12345.6 is 12346, since 12300 would look exact
    return Decimal(repr(value)).quantize(Decimal(1).scaleb(last_exponent), ROUND_HALF_UP)


def is_positional(exponent: int) -> bool:
    """Return True if a number with this decimal exponent is printed without a power of ten."""
    return -7 < exponent < 7


def compute_last_digit_unit(number: Decimal, figures: int) -> float:
    """Return the unit of the last digit, counting the zeros omitted from an exact value."""
    last_exponent = min(int(number.as_tuple().exponent), number.adjusted() - figures + 1)
    return 10.0 ** max(
        min(last_exponent, 0) if is_positional(number.adjusted()) else last_exponent, -320
    )


def split_scientific(number: Decimal) -> tuple[str, int | None]:
    """Return the signed mantissa, and the exponent or None if the notation is positional."""
    if not number.is_finite():
        return ("NaN" if number.is_nan() else "∞" if number > 0 else "-∞"), None
    if not number or is_positional(number.adjusted()):
        return f"{number:f}", None
    return f"{number.scaleb(-number.adjusted()):f}", number.adjusted()


def count_distinguishing_figures(a: float, b: float, min_figures: int) -> int:
    """Return how many significant figures of b reach the first digit of a − b."""
    if a == b or not b:
        return min_figures
    figure_count = math.floor(math.log10(abs(b))) - math.floor(math.log10(abs(a - b))) + 1
    return max(min_figures, min(figure_count, MAX_DIGITS))

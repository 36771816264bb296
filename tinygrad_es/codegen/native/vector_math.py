"""Elementwise ops on IR vectors. The transcendental ones are series, accurate to a few ULPs."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...ops import activations, elementwise, logic, ufuncs
from ...ops.op import Op
from .ir import FLOAT32, FLOAT64, Vector

# ln 2 as a sum of two terms. The first has so few bits that an integer multiple of it is exact.
_LN2_HIGH, _LN2_LOW = 355 / 512, -2.1219444005469057e-4
# π/2 likewise. All terms but the last have 33 bits, which leaves 20 for the multiple.
_HALF_PI_TERMS = (
    1.5707963267341256,
    6.077100506303966e-11,
    2.0222662487111665e-21,
    8.4784276603689e-32,
)
MAX_ANGLE = 1e6


def _emit_polynomial(x: Vector, coefficients: list[float]) -> Vector:
    """`coefficients` start at the constant term. Even and odd terms form two independent chains."""
    square, partial_sums = x * x, []
    for *lower, leading in (coefficients[0::2], coefficients[1::2]):
        total = x.as_operand(leading)
        for coefficient in reversed(lower):
            total = total.multiply_add(square, coefficient)
        partial_sums.append(total)
    return partial_sums[1].multiply_add(x, partial_sums[0])


def _emit_clip(x: Vector, low: float, high: float) -> Vector:
    """Clip `x` to [`low`, `high`], preserving NaN."""
    x = x.replace_where(x.compare("lt", low), low)
    return x.replace_where(x.compare("gt", high), high)


def _reduce_exp_argument(x: Vector) -> tuple[Vector, Vector]:
    """Return the integer k and the small p for which eˣ = 2ᵏ(1 + p)."""
    rounding_offset = 1.5 * 2.0 ** np.finfo(x.dtype).nmant  # adding it rounds to an integer
    shifted = x.multiply_add(1 / math.log(2), rounding_offset)
    k = shifted - rounding_offset
    r = k.multiply_add(-_LN2_LOW, k.multiply_add(-_LN2_HIGH, x))
    coefficients = [1 / math.factorial(n) for n in range(2, 8 if x.dtype == FLOAT32 else 14)]
    p = (r * r).multiply_add(_emit_polynomial(r, coefficients), r)
    return shifted.bitcast() - x.as_operand(rounding_offset).bitcast(), p


def _emit_power_of_two(k: Vector) -> Vector:
    float_info = np.finfo(f"f{k.dtype.itemsize}")
    return (k + (float_info.maxexp - 1)).apply_binary("shl", float_info.nmant).bitcast()


def _split_exponent(k: Vector) -> tuple[Vector, Vector]:
    """Halve `k`. Scaling twice reaches the extreme floats, for which 2ᵏ is not representable."""
    half = k.apply_binary("ashr", 1)
    return half, k - half


def _emit_exp(x: Vector) -> Vector:
    limit = 110 if x.dtype == FLOAT32 else 760
    k, p = _reduce_exp_argument(_emit_clip(x, -limit, limit))
    first_scale, second_scale = map(_emit_power_of_two, _split_exponent(k))
    return p.multiply_add(first_scale, first_scale) * second_scale


def _emit_expm1(x: Vector) -> Vector:
    """With k = k₁ + k₂, eˣ − 1 = (p·2^k₁ + 2^k₁ − 2^−k₂)·2^k₂."""
    k, p = _reduce_exp_argument(_emit_clip(x, -50, 110 if x.dtype == FLOAT32 else 760))
    k1, k2 = _split_exponent(k)
    offset = _emit_power_of_two(k1) - _emit_power_of_two(k.as_operand(0) - k2)
    result = p.multiply_add(_emit_power_of_two(k1), offset) * _emit_power_of_two(k2)
    return result.call_intrinsic("copysign", x)


def _emit_tanh(x: Vector) -> Vector:
    """Compute tanh from t = e^(−2|x|) − 1, which neither overflows nor cancels for a small x."""
    exponent = x.call_intrinsic("fabs") * -2
    k, p = _reduce_exp_argument(exponent.replace_where(exponent.compare("lt", -50), -50))
    t = p.multiply_add(scale := _emit_power_of_two(k), scale - 1)
    return (t / (t + 2)).call_intrinsic("copysign", x)


def _emit_log(x: Vector) -> Vector:
    """With x = 2ᵏ·m and m near 1, log m = 2·artanh s, for s = (m − 1)/(m + 1)."""
    mantissa_bits = np.finfo(x.dtype).nmant
    is_subnormal = x.compare("lt", float(np.finfo(x.dtype).tiny))
    bits = x.replace_where(is_subnormal, x * 2.0**mantissa_bits).bitcast()
    k = (bits - x.as_operand(math.sqrt(0.5)).bitcast()).apply_binary("ashr", mantissa_bits)
    m = (bits - k.apply_binary("shl", mantissa_bits)).bitcast()
    exponent = k.replace_where(is_subnormal, k - mantissa_bits).cast(x.dtype)
    s = (m - 1) / (m + 1)
    series = _emit_polynomial(s * s, [2 / n for n in range(3, 11 if x.dtype == FLOAT32 else 23, 2)])
    low_terms = (s * s * s).multiply_add(series, exponent.multiply_add(_LN2_LOW, s + s))
    result = exponent.multiply_add(_LN2_HIGH, low_terms).replace_where(x.compare("eq", math.inf), x)
    result = result.replace_where(x.compare("eq", 0), -math.inf)
    return result.replace_where(~x.compare("ge", 0), math.nan)


def _emit_log1p(x: Vector) -> Vector:
    """Compute log(1 + x), with a correction for the rounding error of 1 + x."""
    total = x + 1
    correction = (x - (total - 1)) / total
    result = _emit_log(total) + correction.replace_where(correction.compare("ne", correction), 0)
    return result.call_intrinsic("copysign", x)


def _emit_shifted_sine(quadrant_offset: int, x: Vector) -> Vector:
    """Compute sin(x + `quadrant_offset`·π/2) in float64, for |x| up to `MAX_ANGLE`."""
    angle, rounding_offset = x.cast(FLOAT64), 1.5 * 2.0**52
    shifted = angle.multiply_add(2 / math.pi, rounding_offset)
    k, r = shifted - rounding_offset, angle
    for term in _HALF_PI_TERMS:
        r = k.multiply_add(-term, r)
    square, orders = r * r, range(1, 6 if x.dtype == FLOAT32 else 9)
    sine_coefficients = [(-1) ** n / math.factorial(2 * n + 1) for n in orders]
    cosine_coefficients = [(-1) ** n / math.factorial(2 * n) for n in orders]
    sine = (square * r).multiply_add(_emit_polynomial(square, sine_coefficients), r)
    cosine = square.multiply_add(_emit_polynomial(square, cosine_coefficients), 1)
    quadrant = shifted.bitcast() + quadrant_offset
    result = sine.replace_where((quadrant & 1).compare("ne", 0), cosine)
    result = result.replace_where((quadrant & 2).compare("ne", 0), -result).cast(x.dtype)
    return result if quadrant_offset else result.replace_where(x.compare("eq", 0), x)  # keeps −0


def _emit_extremum(predicate: str, a: Vector, b: Vector) -> Vector:
    """Select `a` where it satisfies `predicate` against `b`. As in NumPy, NaN propagates."""
    return b.replace_where(a.compare(predicate, b) | a.compare("ne", a), a)


def _emit_sign(x: Vector) -> Vector:
    return x.replace_where(x.compare("gt", 0), 1).replace_where(x.compare("lt", 0), -1)


def _emit_rint(x: Vector) -> Vector:
    """Round by adding an offset that leaves no fraction bits, which needs no special opcode."""
    magnitude, offset = x.call_intrinsic("fabs"), 2.0 ** np.finfo(x.dtype).nmant
    has_fraction_bits = magnitude.compare("lt", offset)
    rounded = (magnitude + offset - offset).call_intrinsic("copysign", x)
    return x.replace_where(has_fraction_bits, rounded)


def emit_isfinite(x: Vector) -> Vector:
    return x.call_intrinsic("fabs").compare("lt", math.inf)


Emitter = Callable[..., Vector]
emit_maximum, emit_minimum = partial(_emit_extremum, "gt"), partial(_emit_extremum, "lt")

# The operands of an emitter have one dtype: a float, any, or bool, by the table.
FLOAT_EMITTERS: dict[Op | None, Emitter] = {
    elementwise.add: Vector.__add__,
    elementwise.subtract: Vector.__sub__,
    elementwise.multiply: Vector.__mul__,
    elementwise.divide: Vector.__truediv__,
    elementwise.negative: Vector.__neg__,
    elementwise.square: lambda x: x * x,
    elementwise.absolute: lambda x: x.call_intrinsic("fabs"),
    elementwise.sqrt: lambda x: x.call_intrinsic("sqrt"),
    elementwise.exp: _emit_exp,
    elementwise.expm1: _emit_expm1,
    elementwise.log: _emit_log,
    elementwise.log1p: _emit_log1p,
    elementwise.sin: partial(_emit_shifted_sine, 0),
    elementwise.cos: partial(_emit_shifted_sine, 1),
    activations.tanh: _emit_tanh,
    ufuncs.OPS["rint"]: _emit_rint,
    logic.sign: _emit_sign,
    logic.isnan: lambda x: x.compare("ne", x),
    logic.isfinite: emit_isfinite,
}
GENERIC_EMITTERS: dict[Op | None, Emitter] = {
    elementwise.maximum: emit_maximum,
    elementwise.minimum: emit_minimum,
    logic.less: lambda a, b: a.compare("lt", b),
    logic.less_equal: lambda a, b: a.compare("le", b),
    logic.greater: lambda a, b: a.compare("gt", b),
    logic.greater_equal: lambda a, b: a.compare("ge", b),
    logic.equal: lambda a, b: a.compare("eq", b),
    logic.not_equal: lambda a, b: a.compare("ne", b),
}
BOOLEAN_EMITTERS: dict[Op | None, Emitter] = {
    **dict.fromkeys((logic.bitwise_and, logic.logical_and), Vector.__and__),
    **dict.fromkeys((logic.bitwise_or, logic.logical_or), Vector.__or__),
    **dict.fromkeys((logic.invert, logic.logical_not), Vector.__invert__),
}

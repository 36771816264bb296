"""NumPy's remaining real ufuncs, and the supported ufuncs of `scipy.special`."""

import importlib
import math
from typing import Any

import numpy as np

from .activations import normal_cdf, sigmoid
from .catalog import (
    SCIPY_OVERRIDES,
    find_numpy_functions,
    override_numpy,
    public,
    register_op,
    ufunc,
)
from .docstrings import document, document_op
from .elementwise import absolute, identity, power, where
from .op import Op, Rule, Value
from .reductions import unit_vector_op

LN2, LN10, RADIANS_PER_DEGREE = math.log(2), math.log(10), math.pi / 180


def _compute_zero_gradient(g: Value, y: Value, *inputs: Value) -> Value:
    """Return zeros: the derivative of a step function, taken as 0 at the steps too."""
    return np.zeros(y.shape, y.dtype)


def _split_gradient_ignoring_nan(g: Value, y: Value, a: Value, b: Value) -> Value:
    """Return g where only a equals the result, g/2 where a == b, and 0 elsewhere."""
    return g * ((a == y) - 0.5 * (a == b))


def _subtract_without_nan(a: Value, b: Value) -> Value:
    """Return a − b, or 0 where both are the same infinity."""
    return where(np.isinf(a) & (a == b), 0, a - b)


def _divide_by_square(x: Value, divisor: Value) -> Value:
    return x / divisor / divisor  # divisor² could overflow or underflow


def _promote_to_float64(rule: Rule) -> Rule:
    return lambda g, y, *inputs: rule(g, y, *(np.float64(1) * x for x in inputs))


OPS: dict[str, Op] = {}


def _register_ufunc(name: str, *rules: Rule) -> None:
    for function in find_numpy_functions(name):
        OPS[name] = ufunc(function, *rules)


_register_ufunc("tan", lambda g, y, x: g * (1 + y * y))
document_op(
    "tan",
    "Return the tangent of x, in radians.",
    "`dy/dx = 1 + y**2`.",
    "[0, 0.5] -> Tensor([0. , 0.5463], op=tan)",
)

_register_ufunc("arcsin", lambda g, y, x: g / np.sqrt((1 - x) * (1 + x)))
document_op(
    "arcsin",
    "Return the inverse sine, in radians.",
    "`dy/dx = 1 / sqrt(1 - x**2)`.",
    "[0, 0.5] -> Tensor([0. , 0.5236], op=arcsin)",
)

_register_ufunc("arccos", lambda g, y, x: -g / np.sqrt((1 - x) * (1 + x)))
document_op(
    "arccos",
    "Return the inverse cosine, in radians.",
    "`dy/dx = -1 / sqrt(1 - x**2)`.",
    "[0, 0.5] -> Tensor([1.5708, 1.0472], op=arccos)",
)

_register_ufunc("arctan", lambda g, y, x: g / (1 + x * x))
document_op(
    "arctan",
    "Return the inverse tangent, in radians.",
    "`dy/dx = 1 / (1 + x**2)`.",
    "[0, 0.5] -> Tensor([0. , 0.4636], op=arctan)",
)

_register_ufunc("sinh", lambda g, y, x: g * np.cosh(x))
document_op(
    "sinh",
    "Return the hyperbolic sine.",
    "`dy/dx = cosh(x)`.",
    "[0, 0.5] -> Tensor([0. , 0.5211], op=sinh)",
)

_register_ufunc("cosh", lambda g, y, x: g * np.sinh(x))
document_op(
    "cosh",
    "Return the hyperbolic cosine.",
    "`dy/dx = sinh(x)`.",
    "[0, 0.5] -> Tensor([1. , 1.1276], op=cosh)",
)

# Not √(1 + x²), which overflows.
_register_ufunc("arcsinh", lambda g, y, x: g / np.cosh(y))
document_op(
    "arcsinh",
    "Return the inverse hyperbolic sine.",
    "`dy/dx = 1 / sqrt(1 + x**2)`.",
    "[0, 0.5] -> Tensor([0. , 0.4812], op=arcsinh)",
)

_register_ufunc("arccosh", lambda g, y, x: g / np.sinh(y))
document_op(
    "arccosh",
    "Return the inverse hyperbolic cosine.",
    "`dy/dx = 1 / sqrt(x**2 - 1)`.",
    "[2, 3] -> Tensor([1.317 , 1.7627], op=arccosh)",
)

_register_ufunc("arctanh", lambda g, y, x: g / ((1 - x) * (1 + x)))
document_op(
    "arctanh",
    "Return the inverse hyperbolic tangent.",
    "`dy/dx = 1 / (1 - x**2)`.",
    "[0, 0.5] -> Tensor([0. , 0.5493], op=arctanh)",
)

_register_ufunc("deg2rad", lambda g, y, x: g * RADIANS_PER_DEGREE)
document_op(
    "deg2rad",
    "Convert degrees to radians.",
    "`dy/dx = pi / 180`.",
    "180 -> Tensor(3.1416, op=deg2rad)",
)

_register_ufunc("rad2deg", lambda g, y, x: g / RADIANS_PER_DEGREE)
document_op(
    "rad2deg",
    "Convert radians to degrees.",
    "`dy/dx = 180 / pi`.",
    "1 -> Tensor(57.2958, op=rad2deg)",
)

_register_ufunc("exp2", lambda g, y, x: g * LN2 * y)
document_op("exp2", "Return 2**x.", "`dy/dx = y * log(2)`.", "[0, 3] -> Tensor([1., 8.], op=exp2)")

_register_ufunc("log2", lambda g, y, x: g / (x * LN2))
document_op(
    "log2",
    "Return the base-2 logarithm.",
    "`dy/dx = 1 / (x * log(2))`.",
    "[1, 8] -> Tensor([0., 3.], op=log2)",
)

_register_ufunc("log10", lambda g, y, x: g / (x * LN10))
document_op(
    "log10",
    "Return the base-10 logarithm.",
    "`dy/dx = 1 / (x * log(10))`.",
    "[1, 100] -> Tensor([0., 2.], op=log10)",
)

_register_ufunc("cbrt", lambda g, y, x: g / (3 * y * y))
document_op(
    "cbrt",
    "Return the cube root.",
    "`dy/dx = 1 / (3 * y**2)`.",
    "[-1, 8] -> Tensor([-1., 2.], op=cbrt)",
)

_register_ufunc("reciprocal", lambda g, y, x: -g * y * y)
document_op(
    "reciprocal",
    "Return 1 / x.",
    "`dy/dx = -y**2`.",
    "[-1, 2] -> Tensor([-1. , 0.5], op=reciprocal)",
)

_register_ufunc("fabs", *absolute.rules)
document_op("fabs", "Return |x|.", "`dy/dx = sign(x)`.", "[-1, 2] -> Tensor([1., 2.], op=fabs)")

_register_ufunc("floor", _compute_zero_gradient)
document_op("floor", "Round down.", "`dy/dx = 0`.", "[-1.5, 2.5] -> Tensor([-2., 2.], op=floor)")

_register_ufunc("ceil", _compute_zero_gradient)
document_op("ceil", "Round up.", "`dy/dx = 0`.", "[-1.5, 2.5] -> Tensor([-1., 3.], op=ceil)")

_register_ufunc("trunc", _compute_zero_gradient)
document_op(
    "trunc", "Round toward 0.", "`dy/dx = 0`.", "[-1.5, 2.5] -> Tensor([-1., 2.], op=trunc)"
)

_register_ufunc("rint", _compute_zero_gradient)
document_op(
    "rint",
    "Round to the nearest integer, with ties to even.",
    "`dy/dx = 0`.",
    "[-1.5, 2.5] -> Tensor([-2., 2.], op=rint)",
)

# Not exp(a − y): for huge inputs, y has already rounded away the log of the sum.
_register_ufunc(
    "logaddexp",
    lambda g, y, a, b: g * sigmoid(_subtract_without_nan(a, b)),
    lambda g, y, a, b: g * sigmoid(_subtract_without_nan(b, a)),
)
document_op(
    "logaddexp",
    "Return log(e**a + e**b), without overflow.",
    "`dy/da = exp(a - y)`, `dy/db = exp(b - y)`.",
    "1, 2 -> Tensor(2.3133, op=logaddexp)",
)

_register_ufunc(
    "logaddexp2",
    lambda g, y, a, b: g * sigmoid(_subtract_without_nan(a, b) * LN2),
    lambda g, y, a, b: g * sigmoid(_subtract_without_nan(b, a) * LN2),
)
document_op(
    "logaddexp2",
    "Return log2(2**a + 2**b), without overflow.",
    "`dy/da = exp2(a - y)`, `dy/db = exp2(b - y)`.",
    "1, 2 -> Tensor(2.585, op=logaddexp2)",
)

_register_ufunc(
    "arctan2",
    lambda g, y, a, b: g * _divide_by_square(b, np.hypot(a, b)),
    lambda g, y, a, b: -g * _divide_by_square(a, np.hypot(a, b)),
)
document_op(
    "arctan2",
    "Return the angle of the point (b, a), in radians.",
    "`dy/da = b / (a**2 + b**2)`, `dy/db = -a / (a**2 + b**2)`.",
    "1, 2 -> Tensor(0.4636, op=arctan2)",
)

_register_ufunc(
    "hypot",
    lambda g, y, a, b: g * unit_vector_op(a, y),
    lambda g, y, a, b: g * unit_vector_op(b, y),
)
document_op(
    "hypot",
    "Return √(a**2 + b**2), without overflow.",
    "`dy/da = a / y`, `dy/db = b / y`; both are 0 at the origin.",
    "3, 4 -> Tensor(5., op=hypot)",
)

# Recover the quotient from the result, since a / b may round up to the next integer.
_register_ufunc("remainder", lambda g, y, a, b: g, lambda g, y, a, b: g * np.rint((y - a) / b))
document_op(
    "remainder",
    "Return a % b, which has the sign of b.",
    "`dy/da = 1`, `dy/db = -floor(a / b)`.",
    "[7, -7], 3 -> Tensor([1., 2.], op=remainder)",
)

_register_ufunc("fmod", lambda g, y, a, b: g, lambda g, y, a, b: g * np.rint((y - a) / b))
document_op(
    "fmod",
    "Return the remainder of a / b that has the sign of a.",
    "`dy/da = 1`, `dy/db = -trunc(a / b)`.",
    "[7, -7], 3 -> Tensor([ 1., -1.], op=fmod)",
)

_register_ufunc("floor_divide", _compute_zero_gradient, _compute_zero_gradient)
document_op(
    "floor_divide",
    "Return a // b.",
    "`dy/da = 0`, `dy/db = 0`.",
    "[7, -7], 3 -> Tensor([ 2., -3.], op=floor_divide)",
)

_register_ufunc(
    "fmax",
    _split_gradient_ignoring_nan,
    lambda g, y, a, b: _split_gradient_ignoring_nan(g, y, b, a),
)
document_op(
    "fmax",
    "Return the elementwise maximum, ignoring NaN.",
    "`dy/da = a == y`, `dy/db = b == y`. Each is 1/2 where a == b.",
    "[6, 1], [2, 4] -> Tensor([6., 4.], op=fmax)",
)

_register_ufunc(
    "fmin",
    _split_gradient_ignoring_nan,
    lambda g, y, a, b: _split_gradient_ignoring_nan(g, y, b, a),
)
document_op(
    "fmin",
    "Return the elementwise minimum, ignoring NaN.",
    "`dy/da = a == y`, `dy/db = b == y`. Each is 1/2 where a == b.",
    "[6, 1], [2, 4] -> Tensor([2., 1.], op=fmin)",
)

_register_ufunc("copysign", lambda g, y, a, b: g * np.sign(a) * np.sign(y), _compute_zero_gradient)
document_op(
    "copysign",
    "Return |a| with the sign of b.",
    "`dy/da = sign(a) * sign(y)`, `dy/db = 0`.",
    "[2, -3], -1 -> Tensor([-2., -3.], op=copysign)",
)

_register_ufunc("heaviside", _compute_zero_gradient, lambda g, y, a, b: g * (a == 0))
document_op(
    "heaviside",
    "Return 0 where a < 0, b where a == 0, and 1 where a > 0.",
    "`dy/da = 0`, `dy/db = a == 0`.",
    "[-1, 0, 2], 0.5 -> Tensor([0. , 0.5, 1. ], op=heaviside)",
)

_register_ufunc("float_power", *map(_promote_to_float64, power.rules))
document_op(
    "float_power",
    "Return a ** b, computed in float64.",
    "`dy/da = b * a**(b - 1)`, `dy/db = y * log(a)`.",
    "[2, 3], 2 -> Tensor([4., 9.], op=float_power)",
)

_register_ufunc("ldexp", lambda g, y, a, n: np.ldexp(g, n))
document_op(
    "ldexp",
    "Return a * 2**b.",
    "`dy/da = exp2(b)`.",
    "[1, 3], 2 -> Tensor([ 4., 12.], op=ldexp)",
    b="The integer exponents, which have no gradient.",
)

remainder, floor_divide = OPS["remainder"], OPS["floor_divide"]

_ALIASES = {
    "radians": "deg2rad", "degrees": "rad2deg", "mod": "remainder", "atan2": "arctan2",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}  # fmt: skip
for _alias, _name in _ALIASES.items():
    if _name in OPS:
        override_numpy(_alias)(register_op(OPS[_name], _alias))
override_numpy("conjugate", "real")(identity)


@override_numpy("divmod")
def compute_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    return floor_divide(a, b), remainder(a, b)


@override_numpy("modf")
def _compute_modf(x: Value) -> tuple[Value, Value]:
    return OPS["fmod"](x, 1), OPS["trunc"](x)


_round_op = Op("round", np.round, (_compute_zero_gradient,), "np.round({args})")


@public("round", "around")
@document(
    "`dy/da = 0`.",
    "[1.26, 2.5], 1 -> Tensor([1.3, 2.5], op=round)",
    decimals="The number of decimal places.",
)
def round(a: Value, decimals: int = 0) -> Value:
    """Round to `decimals` decimal places, with ties to even."""
    return _round_op(a, decimals)


@public("fix")
@document("`dy/dx = 0`.", "[-1.5, 2.5] -> Tensor([-1., 2.], op=trunc)")
def fix(x: Value) -> Value:
    """Round toward 0, as `trunc` does."""
    return OPS["trunc"](x)


@public("nan_to_num")
@document(
    "`dy/dx = isfinite(x)`.",
    "[1, float('nan')] -> Tensor([1., 0.], op=nan_to_num)",
    copy="Only True is supported.",
    nan="The replacement for NaN.",
    posinf="The replacement for +inf, or None for the largest float.",
    neginf="The replacement for -inf, or None for the most negative float.",
)
def nan_to_num(
    x: Value, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Value:
    """Replace NaN and infinities with finite numbers."""
    if not copy:
        raise TypeError(
            f"nan_to_num: copy={copy} is not supported on a Tensor; write x = np.nan_to_num(x)"
        )
    if type(nan) is float and nan == 0 and posinf is None and neginf is None:
        return _nan_to_num_op(x)
    result = _nan_to_num_op(x)
    for mask, value in ((np.isnan(x), nan), (x == np.inf, posinf), (x == -np.inf, neginf)):
        if value is not None:
            result = where(mask, value, result)
    return result.astype(x.dtype)


_nan_to_num_op = Op(
    "nan_to_num",
    np.nan_to_num,
    (lambda g, y, x: where(np.isfinite(x), g, 0),),
    "np.nan_to_num({0})",
)


# SciPy computes these, and is imported only when one of them is called.
_IMPORT_ERROR = "ImportError: If SciPy is not installed."


def _import_special_function(name: str) -> Any:
    try:
        return getattr(importlib.import_module("scipy.special"), name)
    except ImportError:
        raise ImportError(f"{name} requires SciPy: pip install scipy") from None


def _register_scipy_ufunc(name: str, rule: Rule) -> Op:
    op = SCIPY_OVERRIDES[name] = Op(
        name, lambda x: _import_special_function(name)(x), (rule,), f"scipy.special.{name}({{0}})"
    )
    return register_op(op)


# The nth derivative of ψ, which is itself the derivative of gammaln.
_polygamma_op: Op = Op(
    "polygamma",
    lambda x, n: _import_special_function("polygamma")(n, x).astype(x.dtype)[()],
    (lambda g, y, x, n: g * _polygamma_op(x, n + 1),),
    "scipy.special.polygamma({1}, {0}).astype({0}.dtype)",
)
psi = _register_scipy_ufunc("psi", lambda g, y, x: g * _polygamma_op(x, 1))
document_op(
    "psi",
    "Return the digamma function.",
    "`dy/dx = polygamma(1, x)`.",
    "[1, 2] -> Tensor([-0.5772, 0.4228], op=psi)",
    raises=_IMPORT_ERROR,
)

gammaln = _register_scipy_ufunc("gammaln", lambda g, y, x: g * psi(x))
document_op(
    "gammaln",
    "Return log |Γ(x)|.",
    "`dy/dx = psi(x)`.",
    "[1, 4] -> Tensor([0. , 1.7918], op=gammaln)",
    raises=_IMPORT_ERROR,
)

expit = _register_scipy_ufunc("expit", sigmoid.rules[0])
document_op(
    "expit",
    "Return 1 / (1 + e**-x).",
    "`dy/dx = y * (1 - y)`.",
    "[-1, 2] -> Tensor([0.2689, 0.8808], op=expit)",
    raises=_IMPORT_ERROR,
)

logit = _register_scipy_ufunc("logit", lambda g, y, x: g / (x * (1 - x)))
document_op(
    "logit",
    "Return log(x / (1 - x)).",
    "`dy/dx = 1 / (x * (1 - x))`.",
    "[0.5, 0.75] -> Tensor([0. , 1.0986], op=logit)",
    raises=_IMPORT_ERROR,
)

erf = _register_scipy_ufunc("erf", lambda g, y, x: g * (2 / math.sqrt(math.pi)) * np.exp(-x * x))
document_op(
    "erf",
    "Return the error function.",
    "`dy/dx = 2 / sqrt(pi) * exp(-x**2)`.",
    "[0, 0.5] -> Tensor([0. , 0.5205], op=erf)",
    raises=_IMPORT_ERROR,
)

ndtr = _register_scipy_ufunc("ndtr", normal_cdf.rules[0])
document_op(
    "ndtr",
    "Return the standard normal distribution function Φ(x).",
    "`dy/dx = exp(-x**2 / 2) / sqrt(2 * pi)`.",
    "[0, 0.5] -> Tensor([0.5 , 0.6915], op=ndtr)",
    raises=_IMPORT_ERROR,
)

"""Elementwise ops. The backward pass reverses broadcasting, so no rule has to."""

import operator
from typing import Any

import numpy as np

from .catalog import override_numpy, public, ufunc
from .docstrings import document, document_op
from .logic import not_equal
from .op import Op, Recorder, Value

add = ufunc(
    np.add, lambda g, y, a, b: g, lambda g, y, a, b: g, source="{0} + {1}", forward=operator.add
)
document_op(
    "add",
    "Return a + b.",
    "`dy/da = 1`, `dy/db = 1`.",
    "[6, 1], [2, 4] -> Tensor([8., 5.], op=add)",
)

subtract = ufunc(
    np.subtract,
    lambda g, y, a, b: g,
    lambda g, y, a, b: -g,
    source="{0} - {1}",
    forward=operator.sub,
)
document_op(
    "subtract",
    "Return a - b.",
    "`dy/da = 1`, `dy/db = -1`.",
    "[6, 1], [2, 4] -> Tensor([ 4., -3.], op=subtract)",
)

multiply = ufunc(
    np.multiply,
    lambda g, y, a, b: g * b,
    lambda g, y, a, b: g * a,
    source="{0} * {1}",
    forward=operator.mul,
)
document_op(
    "multiply",
    "Return a * b.",
    "`dy/da = b`, `dy/db = a`.",
    "[6, 1], [2, 4] -> Tensor([12., 4.], op=multiply)",
)

divide = ufunc(
    np.divide,
    lambda g, y, a, b: g / b,
    lambda g, y, a, b: -g * y / b,  # not a / b², which underflows for a tiny b
    source="{0} / {1}",
    forward=operator.truediv,
)
document_op(
    "divide",
    "Return a / b.",
    "`dy/da = 1 / b`, `dy/db = -y / b`.",
    "[6, 1], [2, 4] -> Tensor([3. , 0.25], op=divide)",
)


def _compute_base_gradient(g: Value, y: Value, x: Value, p: Value) -> Value:
    """Return g·p·xᵖ⁻¹, or 0 if p is 0: x⁰ is constant, but at x = 0 the formula is 0·∞."""
    if isinstance(p, int | float):
        return g * p * (x if p == 2 else x ** (p - 1)) if p else g * 0
    return g * p * np.where((x == 0) & (p == 0), 1, x) ** (p - 1.0)


power = ufunc(
    np.power,
    _compute_base_gradient,
    # 0ᵖ is constant in p, so use log 1 there.
    lambda g, y, x, p: g * y * np.log(np.where(x == 0, y.dtype.type(1), x)),
    source="{0} ** {1}",
    forward=operator.pow,
)
document_op(
    "power",
    "Return a ** b.",
    "`dy/da = b * a**(b - 1)`, `dy/db = y * log(a)`, with 0 for a**0 and 0**b respectively.",
    "[2, 3], 2 -> Tensor([4., 9.], op=power)",
)


identity = ufunc(np.positive, lambda g, y, x: g, name="identity", source="{0}")
document_op(
    "identity", "Return x unchanged.", "`dy/dx = 1`.", "[-1, 2] -> Tensor([-1., 2.], op=identity)"
)

negative = ufunc(np.negative, lambda g, y, x: -g, source="-{0}", forward=operator.neg)
document_op("negative", "Return -x.", "`dy/dx = -1`.", "[-1, 2] -> Tensor([ 1., -2.], op=negative)")

absolute = ufunc(np.absolute, lambda g, y, x: g * np.sign(x), name="abs")
document_op("abs", "Return |x|.", "`dy/dx = sign(x)`.", "[-1, 2] -> Tensor([1., 2.], op=abs)")

square = ufunc(np.square, lambda g, y, x: g * 2 * x)
document_op("square", "Return x**2.", "`dy/dx = 2 * x`.", "[-1, 2] -> Tensor([1., 4.], op=square)")

sqrt = ufunc(np.sqrt, lambda g, y, x: g / (2 * y))
document_op("sqrt", "Return √x.", "`dy/dx = 1 / (2 * y)`.", "[4, 9] -> Tensor([2., 3.], op=sqrt)")

exp = ufunc(np.exp, lambda g, y, x: g * y)
document_op("exp", "Return e**x.", "`dy/dx = y`.", "[0, 2] -> Tensor([1. , 7.3891], op=exp)")

expm1 = ufunc(np.expm1, lambda g, y, x: g * np.exp(x))
document_op(
    "expm1",
    "Return e**x - 1, accurately near 0.",
    "`dy/dx = exp(x)`.",
    "[0, 2] -> Tensor([0. , 6.3891], op=expm1)",
)

log = ufunc(np.log, lambda g, y, x: g / x)
document_op(
    "log",
    "Return the natural logarithm of x.",
    "`dy/dx = 1 / x`.",
    "[1, 2] -> Tensor([0. , 0.6931], op=log)",
)

log1p = ufunc(np.log1p, lambda g, y, x: g / (1 + x))
document_op(
    "log1p",
    "Return log(1 + x), accurately near 0.",
    "`dy/dx = 1 / (1 + x)`.",
    "[0, 2] -> Tensor([0. , 1.0986], op=log1p)",
)

sin = ufunc(np.sin, lambda g, y, x: g * np.cos(x))
document_op(
    "sin",
    "Return the sine of x, in radians.",
    "`dy/dx = cos(x)`.",
    "[0, 2] -> Tensor([0. , 0.9093], op=sin)",
)

cos = ufunc(np.cos, lambda g, y, x: -g * np.sin(x))
document_op(
    "cos",
    "Return the cosine of x, in radians.",
    "`dy/dx = -sin(x)`.",
    "[0, 2] -> Tensor([ 1. , -0.4161], op=cos)",
)


def _split_gradient(g: Value, a: Value, b: Value) -> Value:
    """Return g where a > b, g/2 where a == b, and 0 elsewhere."""
    return g * ((a > b) + 0.5 * (a == b))


maximum = ufunc(
    np.maximum,
    lambda g, y, a, b: _split_gradient(g, a, b),
    lambda g, y, a, b: _split_gradient(g, b, a),
)
document_op(
    "maximum",
    "Return the elementwise maximum.",
    "`dy/da = a > b`, `dy/db = b > a`. Each is 1/2 where a == b.",
    "[6, 1], [2, 4] -> Tensor([6., 4.], op=maximum)",
)

minimum = ufunc(
    np.minimum,
    lambda g, y, a, b: _split_gradient(g, b, a),
    lambda g, y, a, b: _split_gradient(g, a, b),
)
document_op(
    "minimum",
    "Return the elementwise minimum.",
    "`dy/da = a < b`, `dy/db = b < a`. Each is 1/2 where a == b.",
    "[6, 1], [2, 4] -> Tensor([2., 1.], op=minimum)",
)


where_op = Op(
    "where",
    np.where,
    (
        lambda g, y, c, a, b: np.zeros(c.shape),
        lambda g, y, c, a, b: np.where(c, g, 0),
        lambda g, y, c, a, b: np.where(c, 0, g),
    ),
    "np.where({args})",
)


@public(is_method=False)
@document(
    "`dy/da = where(condition, 1, 0)`, `dy/db = where(condition, 0, 1)`.",
    "[True, False], [1, 2], 0 -> Tensor([1., 0.])",
    condition="A mask. A nonzero number counts as true.",
)
def where(condition: Value, a: Value, b: Value) -> Value:
    """Return a where `condition` is true, and b elsewhere."""
    if isinstance(condition, Recorder) and condition.dtype != bool:
        condition = not_equal(condition, 0)
    return where_op(condition, a, b)


@override_numpy("where")
def _dispatch_where(condition: Value, *branches: Value) -> Value:
    return where(condition, *branches) if branches else np.where(np.asarray(condition.detach()))


@public()
@document(
    "`dy/dx = (min < x) & (x < max)`, and 1/2 at a bound. The bounds receive the rest.",
    "[-1, 0.5, 2], 0, 1 -> Tensor([0. , 0.5, 1. ], op=minimum)",
    min="The lower bound, or None.",
    max="The upper bound, or None.",
)
def clip(x: Value, min: Value = None, max: Value = None) -> Value:
    """Limit x to the interval from `min` to `max`."""
    x = x if min is None else maximum(x, min)
    return identity(x) if max is None else minimum(x, max)


@override_numpy("clip")
def _dispatch_clip(
    x: Value, a_min: Value = None, a_max: Value = None, *, min: Value = None, max: Value = None
) -> Value:
    return clip(x, min if a_min is None else a_min, max if a_max is None else a_max)


# These differ for a scalar, which np.copy converts to a writable 0-d array.
copy_method = Op("copy", lambda x, order: x.copy(order), (lambda g, y, x, order: g,), "{0}")
copy_op = Op("copy", np.copy, (lambda g, y, x, order: g,), "{0}")


@public(is_function=False)
@document(
    "`dy/dx = 1`.",
    "[-1, 2] -> Tensor([-1., 2.], op=copy)",
    order="The memory layout, as in `np.copy`.",
)
def copy(x: Value, order: str = "C") -> Value:
    """Return a copy in the same graph, which in-place changes to x do not affect."""
    return copy_method(x, order=order)


@override_numpy("copy")
def _dispatch_copy(x: Value, order: str = "K") -> Value:
    return copy_op(x, order=order)


# The backward pass casts every gradient to its tensor's dtype, so this rule is the identity.
cast = Op(
    "astype", lambda x, dtype: x.astype(dtype), (lambda g, y, x, dtype: g,), "{0}.astype({dtype})"
)
truncate = Op("truncate", cast.forward, (), cast.source)


@public("astype")
@document(
    "`dy/dx = 1`, for a float dtype.",
    "[1, 2], 'float32' -> Tensor([1., 2.], dtype=float32, op=astype)",
    dtype="float32, float64, or an integer or boolean dtype.",
    returns="A Tensor for a float dtype, and otherwise a NumPy array, which has no gradient.",
)
def astype(x: Value, dtype: Any) -> Value:
    """Convert x to `dtype`."""
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return truncate(x, dtype=dtype.name)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"astype: dtype is {dtype}, but a Tensor holds float32 or float64")
    return cast(x, dtype=dtype.name)

"""The table of cases that tests every op: value, derivatives, dtype, generated code and picture."""

from functools import partial

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import nn
import tinygrad_es as tg
from tinygrad_es.ops.reductions import first_max_op

RNG = np.random.default_rng(0)


def sample_signed(*shape):
    return RNG.uniform(0.3, 1.5, shape) * RNG.choice([-1, 1], shape)


def sample_positive(*shape):
    return RNG.uniform(0.1, 0.9, shape)


M, N, P, V, C = (
    sample_signed(2, 3),
    sample_signed(2, 3),
    sample_positive(2, 3),
    sample_signed(3),
    sample_signed(2, 3, 2),
)
M = abs(M) * [[1, -1, 1], [-1, -1, 1]]  # so that every op sees both signs
MASK = np.array([[True, False, True], [False, True, True]])
T = tg.Tensor(V, requires_grad=True)
OP_CASES = {}


def add_case(name, function, *inputs, reference=None):
    """Add a case. The default reference is `function` itself on plain arrays, that is, NumPy."""
    assert name not in OP_CASES
    OP_CASES[name] = (function, reference or function, inputs)


for name in [
    "negative",
    "positive",
    "abs",
    "square",
    "exp",
    "expm1",
    "sin",
    "cos",
    "tanh",
    "copy",
    "ravel",
]:
    add_case(name, getattr(np, name), M)
for name in ["sqrt", "log", "log1p"]:
    add_case(name, getattr(np, name), P)
for name in ["add", "subtract", "multiply", "divide", "maximum", "minimum"]:
    add_case(name, getattr(np, name), sample_signed(2, 1), V)
    add_case(
        f"tg.{name}",
        lambda x, function=getattr(tg, name): function(0.7, x),
        V,
        reference=lambda x, function=getattr(np, name): function(0.7, x),
    )
add_case("operators", lambda a, b: (2 - a) * (b + 1) / (3 / b) - (+a) * -abs(b), M, V)
add_case("power", np.power, P, V)
add_case("powers", lambda x: x**2 + x**3 + x**-1 + x**0 + 2**x + x ** np.float32(2), M)
add_case("where", lambda a, b: np.where(a > b, a * a, b), M, V)
add_case("where a tensor", lambda a: np.where(a, a, 2.0), M)
add_case("clip", lambda x, low: np.clip(x, low, 1.0) + x.clip(None, 0.1), M, -sample_positive(3))
add_case("astype", lambda x: np.astype(x.astype(np.float64) ** 2, x.dtype), M)
add_case("to whole numbers", lambda x: x * (3 * x).astype(int).astype(x.dtype) * np.sign(x), M)
add_case(
    "comparisons", lambda a, b: b + a * ((a < b) | ~(a <= 0) & (a >= b) | (a == b) & (a != 1)), M, N
)
add_case(
    "logic",
    lambda a: (
        a * np.logical_or(np.logical_and(np.isfinite(a), a > 0), np.logical_not(~np.isnan(a)))
    ),
    M,
)
add_case("queries", lambda a: a[a.argmax() - np.argmin(a)] * np.any(a > 0) * np.all(a < 9), V)
add_case(
    "closeness", lambda a: a * (np.allclose(T, V) & np.isclose(V, T) & np.array_equal(T, V)), V
)
add_case(
    "likes",
    lambda a: (np.zeros_like(a) + a * np.ones_like(a)) * np.size(a) / np.ndim(a) * np.shape(a)[0],
    M,
)

for name, reference in {
    "identity": lambda x: x,
    "sigmoid": special.expit,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.exp(x) - 1),
    "softplus": lambda x: np.log(1 + np.exp(x)),
    "gelu": lambda x: x * special.ndtr(x),
    "bipolar_sigmoid": lambda x: 2 / (1 + np.exp(-x)) - 1,
    "silu": lambda x: x * special.expit(x),
}.items():
    add_case(name, getattr(tg, name), M, reference=reference)
    add_case(f"{name} of a number", getattr(tg, name), -sample_positive(), reference=reference)
add_case(
    "elu alpha", lambda x: x.elu(2), M, reference=lambda x: np.where(x > 0, x, 2 * np.expm1(x))
)
add_case("leaky slope", lambda x: x.leaky_relu(0.3), M, reference=lambda x: np.maximum(x, 0.3 * x))

for axis, keepdims in [(None, False), (None, True), (-1, False), (1, True), ((0, -1), False)]:
    options = {"axis": axis, "keepdims": keepdims}
    for name in ["sum", "mean", "max", "min", "amax", "amin", "prod", "var", "std"]:
        add_case(
            f"{name} {options}",
            lambda x, function=getattr(np, name), options=options: function(x, **options),
            C,
        )
    add_case(f"norm {options}", lambda x, options=options: np.linalg.norm(x, **options), C)
    add_case(
        f"logsumexp {options}",
        lambda x, options=options: x.logsumexp(**options),
        C,
        reference=lambda x, options=options: special.logsumexp(x, **options),
    )
for axis in (0, -1):
    for name in ["softmax", "log_softmax"]:
        add_case(
            f"{name} {axis}",
            lambda x, function=getattr(tg, name), axis=axis: function(x, axis),
            M,
            reference=lambda x, function=getattr(special, name), axis=axis: function(x, axis),
        )
add_case("ddof", lambda x: x.var(0, ddof=1) + x.std(ddof=1), M)
for order in (1, 2, 3, np.inf):
    add_case(f"norm {order}", lambda x, order=order: np.linalg.norm(x, order), V)
for name in ["sum", "mean", "max", "prod"]:
    add_case(f"{name} of a number", getattr(np, name), sample_signed())

for a in [(3,), (2, 3), (2, 2, 3), (2, 1, 2, 3)]:
    for b in [(3,), (3, 2), (2, 3, 2)]:
        add_case(f"matmul {a} {b}", np.matmul, sample_signed(*a), sample_signed(*b))
        # NumPy deprecates `dot` of plain arrays with a.ndim >= 2 and b.ndim > 2.
        contract = partial(np.tensordot, axes=(-1, max(len(b) - 2, 0)))
        add_case(f"dot {a} {b}", np.dot, sample_signed(*a), sample_signed(*b), reference=contract)
add_case("dot of a number", np.dot, sample_signed(), M)
add_case("outer", np.outer, M, V)
add_case("vdot", np.vdot, M, sample_signed(3, 2))

add_case("reshape", lambda x: x.reshape(3, -1) * np.reshape(x, (3, 2)) + x.flatten()[:2], M)
add_case(
    "transpose",
    lambda x: x.transpose(1, 2, 0) * np.transpose(x, (-2, 0, 2)) + np.transpose(x).T[0, 0],
    C,
)
add_case("swapaxes", lambda x: np.swapaxes(x, 0, -2), C)
add_case("squeeze", lambda x: np.squeeze(x) * x.squeeze(0).T, sample_signed(1, 3, 1))
add_case("expand_dims", lambda x: np.expand_dims(x, (0, -1)), M)
add_case("broadcast_to", lambda x: np.broadcast_to(x, (2, 2, 3)), sample_signed(2, 1))
add_case("windows", lambda x: sliding_window_view(x, 2), V)
add_case("windows on two axes", lambda x: sliding_window_view(x, (2, 1), (1, -1))[:, ::2], C)
add_case("windows twice on one axis", lambda x: sliding_window_view(x, (2, 2), (1, 1)), M)
add_case(
    "windows with a step",
    lambda x: tg.sliding_window_view(x, (2, 3), step=(1, 2)),
    np.sin(np.arange(18.0)).reshape(3, 6),
    reference=lambda x: sliding_window_view(x, (2, 3))[:, ::2],
)
add_case("first maximum", lambda x: first_max_op(x, axis=(0, 2), keepdims=False), C)
add_case("concatenate", lambda a, b: np.concatenate([a, b, a[:, :1]], -1), M, N)
add_case("concatenate flat", lambda a, b: np.concatenate((a, b), axis=None), M, V)
add_case("stack", lambda a, b: np.stack([a, b, a], axis=-1), M, N)
add_case("iteration", lambda x: sum(r * len(r) for r in x), M)
for name, index in {
    "int": -1, "pair": (1, 2), "slices": np.s_[::-1, 1:], "new axis": np.s_[None, ..., 0],
    "empty": [], "repeats": [0, 0, 1], "two lists": ([0, 1, 0], [2, 2, 2]),
    "mixed": np.s_[:, [[0, 0], [2, 1]]],
    "mask": MASK, "row mask": [True, False], "nothing": (), "true": True,
}.items():  # fmt: skip
    add_case(f"index {name}", lambda x, index=index: x[index], M)


def make_assignment(index):
    def assign_at_index(x, values):
        x = x * x
        x[index(x) if callable(index) else index] = values
        return x

    return assign_at_index


add_case("write a row", make_assignment(0), M, V)
add_case("write with a broadcast", make_assignment(np.s_[:, 1:]), M, sample_signed(1, 1, 2))
add_case("write twice", make_assignment(([0, 1, 0], [2, 2, 2])), M, V)
add_case("write by a computed index", make_assignment(lambda x: np.argmax(0 * x, axis=0)[:2]), M, N)
add_case("write by a mask", make_assignment(MASK), M, sample_signed())
add_case("index by a tensor", lambda x: x[x.detach()[:2] * 0 + 1], V, reference=lambda x: x[[1, 1]])


# The other ufuncs.
for name in [
    "tan",
    "arctan",
    "sinh",
    "cosh",
    "arcsinh",
    "deg2rad",
    "radians",
    "exp2",
    "cbrt",
    "reciprocal",
    "fabs",
    "conjugate",
]:
    add_case(name, getattr(np, name), M)
for name in ["arcsin", "arccos", "arctanh", "log2", "log10"]:
    add_case(name, getattr(np, name), P)
add_case("degrees", lambda x: (np.rad2deg(x) + np.degrees(x)) / 100, M)
add_case("arccosh", lambda x: np.arccosh(x + 1.5), P)
for name in ["floor", "ceil", "trunc", "rint", "round", "around"]:
    add_case(name, lambda x, function=getattr(np, name): x * function(3 * x), M)
add_case("fix", lambda x: x * np.fix(3 * x), M, reference=lambda x: x * np.trunc(3 * x))
add_case("round to decimals", lambda x: x * x.round(1), M)
for name in [
    "logaddexp",
    "logaddexp2",
    "arctan2",
    "hypot",
    "remainder",
    "fmod",
    "floor_divide",
    "fmax",
    "fmin",
    "copysign",
    "heaviside",
]:
    add_case(name, getattr(np, name), 2 * sample_signed(2, 1), V)
add_case("float_power", lambda a, b: np.float_power(a, b).astype(a.dtype), P, V)
add_case("ldexp", lambda x: np.ldexp(x, [1, -2, 3]), M)
add_case(
    "remainders",
    lambda a, b: a % b + 2 // b * a + 3 % b + sum(divmod(a, b)) * sum(np.divmod(b, a)),
    M,
    V,
)
add_case("modf", lambda x: np.modf(3 * x)[0] * np.modf(3 * x)[1], M)
add_case("more logic", lambda x: x * np.logical_xor(np.signbit(x), np.isinf(x)), M)
add_case("nan_to_num", np.nan_to_num, M)
add_case("nan_to_num, with numbers", lambda x: np.nan_to_num(x, nan=1, posinf=2, neginf=3), M)
for name in ["expit", "logit", "erf", "ndtr", "gammaln", "psi"]:
    add_case(name, getattr(special, name), P)
    add_case(f"tg.{name}", getattr(tg, name), sample_positive(), reference=getattr(special, name))

# Rearranging.
for name in ["hstack", "vstack", "dstack", "column_stack"]:
    add_case(name, lambda a, b, function=getattr(np, name): function([a, b, a]), M, N)
    add_case(f"{name} of vectors", lambda a, function=getattr(np, name): function((a, a * a)), V)
add_case("hstack of numbers", lambda a, b: np.hstack([a, b, a * a]), sample_signed(), V)
add_case("append", lambda a, b: np.append(a, b) * np.append(a, b[None], axis=0).ravel(), M, V)
for name, sections in {
    "split": 2,
    "array_split": 3,
    "hsplit": [1, 5],
    "vsplit": 2,
    "dsplit": [-1],
}.items():
    add_case(
        name,
        lambda x, function=getattr(np, name), sections=sections: np.concatenate(
            function(x, sections)[::-1], None
        ),
        C,
    )
for name, (x, *settings) in {
    "repeat": (M, (2,), (2, -1), (1, 0), ([2, 0, 1], 1), (0,)),
    "tile": (M, (2,), ((2, 1),), ((2, 1, 1),), (1,)),
    "roll": (M, (1,), (-1, 1), (4, 0), ((1, 2), (0, 1)), (0,)),
    "flip": (C, (), (1,), ((0, -1),)),
    "flipud": (M, ()),
    "fliplr": (M, ()),
    "rot90": (C, (), (2,), (-1, (2, 1)), (4,)),
    "moveaxis": (C, (0, -1), ([0, 1], [2, 0])),
    "diag": (M, (), (1,), (-1,)),
    "diagonal": (C, (), (1,), (-1, 2, 1)),
    "tril": (M, (), (-1,)),
    "triu": (C, (), (1,)),
    "take": (M, ([4, 4, 0],), ([[2], [0]], 1), (1, 0), (-1,), ([True, False], 0)),
    "take_along_axis": (M, (np.array([[2, 2], [0, 1]]), 1), (np.array([5, 0]), None)),
    "pad": (
        M,
        (1,),
        ([(0, 1), (1, 0)],),
        (1, "edge"),
        ((0, 2), "wrap"),
        (1, "reflect"),
        (1, "symmetric"),
    ),
    "sort": (M, (), (0,), (None,), (1, "stable")),
    "cumsum": (M, (), (0,), (-1,)),
    "diff": (M, (), (2,), (1, 0), (0,)),
    "trace": (C, (), (1, 2, 1)),
}.items():
    for k, setting in enumerate(settings):
        add_case(
            f"{name} {k}", lambda x, function=getattr(np, name), s=setting: +function(x, *s), x
        )
for name in ["atleast_1d", "atleast_2d", "atleast_3d"]:
    for x in (sample_signed(), V, M):
        add_case(
            f"{name} {np.shape(x)}",
            lambda x, function=getattr(np, name): function(x) * sum(function(x, x)),
            x,
        )
add_case("diag of a vector", lambda x: np.diag(x, -1)[1:, :3] + np.diag(x) + np.tril(x), V)
add_case(
    "take, out of range", lambda x: x.take([7, -9], mode="wrap") * x.take([7, -9], mode="clip"), M
)
add_case("pad with numbers", lambda x: np.pad(x, 1, constant_values=(2, 3)), V)
add_case("pad with a tensor", lambda x, c: np.pad(x, (1, 0), constant_values=c), V, sample_signed())
add_case("argsort", lambda x: x[np.argsort(-x)], V)
add_case("diff with ends", lambda x, c: np.diff(x, prepend=c, append=x[:, :1]), M, sample_signed())
add_case("zeros", lambda x: x + np.zeros(3, x.dtype, like=x) + np.full(3, 2, x.dtype, like=x), V)

# Contractions.
add_case("inner", np.inner, M, N)
add_case(
    "inner of vectors and numbers",
    lambda a, b, c: np.inner(np.inner(a, b), c),
    M,
    V,
    sample_signed(),
)
add_case("kron", np.kron, M, sample_signed(2))
add_case("kron of matrices", np.kron, sample_signed(2, 1), M)
for axes in [0, 1, ([0, 1], [0, 1]), (1, -1)]:
    add_case(
        f"tensordot {axes}", lambda a, b, axes=axes: np.tensordot(a, b, axes), C if axes else V, M
    )
for subscripts, *shapes in [
    ("ij,jk->ik", (2, 3), (3, 2)), ("ij,kj", (2, 3), (1, 3)), ("ji", (2, 3)), ("ii", (3, 3)),
    ("iij->ji", (2, 2, 3)), ("i,i,i->", (3,), (3,), (3,)), ("i,ij,j", (2,), (2, 3), (3,)),
    ("...ij,...j->...i", (2, 1, 2, 3), (2, 3)), ("i...,i...", (2, 3), (2, 1)),
    ("ij,k->k", (2, 3), (2,)),    (",i", (), (3,)), ("Ba, aB -> a", (2, 3), (3, 2)),
    ("ij->", (2, 3)), ("bij,bjk->bik", (2, 1, 3), (2, 3, 2)),
]:  # fmt: skip
    add_case(
        f"einsum {subscripts}",
        lambda *operands, s=subscripts: np.einsum(s, *operands),
        *(sample_signed(*n) for n in shapes),
    )
add_case("einsum by lists", lambda a, b: np.einsum(a, [0, ...], b, [1, ...], [1, 0, ...]), M, N)


def make_well_conditioned(function):
    return lambda a, *others: function(a / 4 + np.eye(a.shape[-1], dtype=a.dtype), *others)


for shape in [(2, 2), (2, 3, 3)]:
    for name in ["inv", "det", "cholesky"]:
        add_case(
            f"{name} {shape}",
            make_well_conditioned(getattr(np.linalg, name)),
            sample_signed(*shape),
        )
    add_case(
        f"slogdet {shape}",
        make_well_conditioned(lambda a: np.multiply(*np.linalg.slogdet(-a))),
        sample_signed(*shape),
    )
    for b in [shape[-1:], (shape[-1], 1), (2, 1, shape[-1], 2)]:
        add_case(
            f"solve {shape} {b}",
            make_well_conditioned(np.linalg.solve),
            sample_signed(*shape),
            sample_signed(*b),
        )
add_case(
    "gradient of det",
    make_well_conditioned(tg.grad(np.linalg.det)),
    sample_signed(2, 2),
    reference=make_well_conditioned(lambda a: np.flip(a) * [[1, -1], [-1, 1]]),
)
add_case(
    "upper cholesky",
    make_well_conditioned(lambda a: np.linalg.cholesky(a, upper=True)),
    sample_signed(2, 2),
)


def apply_linear(x, w, b):
    linear = nn.Linear(3, 2)
    linear.weight, linear.bias = w, b
    return linear(x)


add_case(
    "Linear",
    apply_linear,
    M,
    sample_signed(3, 2),
    sample_signed(2),
    reference=lambda x, w, b: x @ w + b,
)
add_case("half_sse", nn.half_sse, M, N, reference=lambda p, t: ((p - t) ** 2).sum(1).mean() / 2)
add_case("sse", nn.sse, M, N, reference=lambda p, t: ((p - t) ** 2).sum(1).mean())
add_case("mse", nn.mse, M, N, reference=lambda p, t: ((p - t) ** 2).mean())


def compute_bce(p, t):
    return -(t * np.log(p) + (1 - t) * np.log(1 - p)).mean()


add_case("bce", nn.bce, P, sample_positive(2, 3), reference=compute_bce)
add_case(
    "bce_with_logits",
    nn.bce_with_logits,
    M,
    P,
    reference=lambda z, t: compute_bce(special.expit(z), t),
)
add_case(
    "cross_entropy",
    lambda z: nn.cross_entropy(z, [2, 0]),
    M,
    reference=lambda z: -special.log_softmax(z, 1)[[0, 1], [2, 0]].mean(),
)
add_case(
    "traced labels",
    lambda z: nn.cross_entropy(z, (z * z).argmax(1)),
    M,
    reference=lambda z: -special.log_softmax(z, 1)[[0, 1], (z * z).argmax(1)].mean(),
)
add_case(
    "soft cross_entropy",
    lambda z, t: nn.cross_entropy(z, t.softmax()),
    M,
    N,
    reference=lambda z, t: -(special.softmax(t, 1) * special.log_softmax(z, 1)).sum(1).mean(),
)

parametrize_op_cases = pytest.mark.parametrize(
    ("function", "reference", "inputs"), OP_CASES.values(), ids=OP_CASES
)


def make_leaves(inputs, dtype=np.float64):
    return [tg.Tensor(np.asarray(x, dtype), requires_grad=True) for x in inputs]


def make_scalar_loss(function):
    """Compose with a nonlinear, asymmetric loss, so that no gradient is constant by chance."""

    def compute_loss(*operands):
        y = function(*operands)
        return np.tanh(y / 3 + np.linspace(0, 1, y.size, dtype=y.dtype).reshape(y.shape)).sum()

    return compute_loss

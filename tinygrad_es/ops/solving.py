"""Linear systems, inverses, determinants and Cholesky factors, of a matrix or a batch."""

from typing import NamedTuple

import numpy as np

from .catalog import public
from .docstrings import document
from .op import Array, Op, Source, Value
from .shapes import swapaxes
from .sparse_gradient import getitem_no_view


def _transpose_matrices(x: Value) -> Value:
    return x.swapaxes(-1, -2)


def _expand_to_matrices(x: Value) -> Value:
    """Append two axes to one number for each matrix, so that it broadcasts against the batch."""
    return x[..., None, None] if x.ndim else x


def _as_columns(x: Value, b: Value) -> Value:
    return x[..., None] if b.ndim == 1 else x


def _compute_solve_b_gradient(g: Value, y: Value, a: Value, b: Value) -> Value:
    return (
        _solve_op(_transpose_matrices(a), g[..., None])[..., 0]
        if b.ndim == 1 < g.ndim
        else _solve_op(_transpose_matrices(a), g)
    )


def _compute_solve_a_gradient(g: Value, y: Value, a: Value, b: Value) -> Value:
    return -_as_columns(_compute_solve_b_gradient(g, y, a, b), b) @ _transpose_matrices(
        _as_columns(y, b)
    )


_solve_op = Op(
    "solve",
    np.linalg.solve,
    (_compute_solve_a_gradient, _compute_solve_b_gradient),
    "np.linalg.solve({args})",
)
_inv_op = Op(
    "inv",
    np.linalg.inv,
    (lambda g, y, a: -_transpose_matrices(y) @ g @ _transpose_matrices(y),),
    "np.linalg.inv({0})",
)


@public("linalg.solve")
@document(
    "`b.grad = solve(a.T, g)`, `a.grad = -outer(solve(a.T, g), y)`, for a vector b.",
    "[[2, 1], [0, 4]], [4, 8] -> Tensor([1., 2.], op=solve)",
    raises="numpy.linalg.LinAlgError: If a is singular or not square.",
)
def solve(a: Value, b: Value) -> Value:
    """Solve a @ y = b for y, where b is a vector or a matrix."""
    return _solve_op(a, b)


@public("linalg.inv")
@document(
    "`a.grad = -y.T @ g @ y.T`.",
    "[[2, 1], [0, 4]] -> Tensor([[ 0.5 , -0.125], [ 0. , 0.25 ]], op=inv)",
    raises="numpy.linalg.LinAlgError: If a is singular or not square.",
)
def inv(a: Value) -> Value:
    """Return the inverse matrix. To multiply by it, `solve` is faster and more accurate."""
    return _inv_op(a)


def cofactors(a: Array, det: Array) -> Array:
    """The derivative of the determinant. A singular matrix has it too, though it has no inverse."""
    det = np.asarray(det)[..., None, None]
    if det.all():
        return np.asarray(det * np.linalg.inv(a).swapaxes(-1, -2))
    u, s, v = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    return np.asarray(np.linalg.det(u @ v)[..., None, None] * (u * others[..., None, :]) @ v)


def det_to_divide_by(a: Array) -> Array:
    """The determinant, unless dividing by it would leave under half of the digits true."""
    if a.size and (np.linalg.cond(a, 1) > np.finfo(a.dtype).eps ** -0.5).any():
        raise ValueError("det has no second derivative here for a singular matrix, or nearly one")
    return np.asarray(np.linalg.det(a))


def _compute_det_gradient(g: Value, y: Value, a: Value) -> Value:
    return _expand_to_matrices(g) * _cofactors_op(a, y)


def _compute_cofactors_gradient(g: Value, y: Value, a: Value, det: Value) -> Value:
    divisor = _expand_to_matrices(_checked_det_op(a))
    return ((g * y).sum((-2, -1), keepdims=True) * y - y @ _transpose_matrices(g) @ y) / divisor


_det_op = Op("det", np.linalg.det, (_compute_det_gradient,), "np.linalg.det({0})")
_checked_det_op = Op("det", det_to_divide_by, (_compute_det_gradient,), Source.COPY)
# The first rule is the whole derivative: the determinant is passed only to avoid recomputing it.
_cofactors_op = Op(
    "cofactors", cofactors, (_compute_cofactors_gradient, lambda g, y, a, det: 0 * det), Source.COPY
)


@public("linalg.det")
@document(
    "`dy/da = y * inv(a).T`: the cofactor matrix, which a singular matrix also has.",
    "[[2, 1], [0, 4]] -> Tensor(8., op=det)",
    raises="numpy.linalg.LinAlgError: If a is not square.",
)
def det(a: Value) -> Value:
    """Return the determinant."""
    return _det_op(a)


class SlogdetResult(NamedTuple):
    sign: Value
    logabsdet: Value


# An op has one output, so this one stacks the two.
_slogdet_op = Op(
    "slogdet",
    lambda a: np.array(np.linalg.slogdet(a)),
    (lambda g, y, a: _expand_to_matrices(g[1]) * _transpose_matrices(_inv_op(a)),),
    "np.array(np.linalg.slogdet({0}))",
)


@public("linalg.slogdet")
@document(
    "`dy/da = inv(a).T`, where y is `logabsdet`.",
    "[[2, 1], [0, 4]] -> SlogdetResult(sign=np.float64(1.0), logabsdet=Tensor(2.0794, op=index))",
    returns="A named tuple of `sign`, which has no gradient, and the Tensor `logabsdet`.",
    raises="numpy.linalg.LinAlgError: If a is not square.",
)
def slogdet(a: Value) -> SlogdetResult:
    """Return the sign of the determinant, and the logarithm of its absolute value."""
    stacked = _slogdet_op(a)
    return SlogdetResult(np.sign(getitem_no_view(stacked, 0)), getitem_no_view(stacked, 1))


def _compute_cholesky_gradient(g: Value, y: Value, a: Value) -> Value:
    n = a.shape[-1]
    # The lower triangle, with weight 1/2 on the diagonal.
    lower_mask = np.tri(n, dtype=a.dtype) - np.eye(n, dtype=a.dtype) / 2
    inverse = _inv_op(y)
    gradient = _transpose_matrices(inverse) @ ((_transpose_matrices(y) @ g) * lower_mask) @ inverse
    return (gradient + _transpose_matrices(gradient)) * lower_mask


_cholesky_op = Op(
    "cholesky", np.linalg.cholesky, (_compute_cholesky_gradient,), "np.linalg.cholesky({0})"
)


@public("linalg.cholesky")
@document(
    "With `H = tri(len(a)) - eye(len(a)) / 2` and `S = inv(y).T @ (H * (y.T @ g)) @ inv(y)`, "
    "`a.grad = H * (S + S.T)`.",
    "[[4, 2], [2, 10]] -> Tensor([[2., 0.], [1., 3.]], op=cholesky)",
    upper="Whether to read the upper triangle, and return L.T.",
    raises="numpy.linalg.LinAlgError: If a is not positive definite.",
)
def cholesky(a: Value, *, upper: bool = False) -> Value:
    """Return the lower triangular L for which a = L @ L.T.

    NumPy reads only one triangle of `a`, so that triangle receives the whole gradient.
    """
    return swapaxes(_cholesky_op(swapaxes(a, -1, -2)), -1, -2) if upper else _cholesky_op(a)

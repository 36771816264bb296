"""Matrix products."""

import functools
import math
import operator

import numpy as np

from .catalog import public, ufunc
from .docstrings import document, document_op
from .elementwise import multiply
from .op import Op, Value


def _compute_left_gradient(g: Value, y: Value, a: Value, b: Value) -> Value:
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    if a.ndim == 1 and b.ndim > 2:
        g = g[..., None, :]
    return g @ b.swapaxes(-1, -2)


def _compute_right_gradient(g: Value, y: Value, a: Value, b: Value) -> Value:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if a.ndim > 2 and b.ndim <= 2:  # one product for the whole batch, and not one per matrix
        row_count = math.prod(a.shape[:-1])
        a, g = a.reshape(row_count, len(b)), g.reshape(row_count, *b.shape[1:])
    return a.swapaxes(-1, -2) @ g


matmul = ufunc(
    np.matmul,
    _compute_left_gradient,
    _compute_right_gradient,
    source="{0} @ {1}",
    forward=operator.matmul,
)
document_op(
    "matmul",
    "Return the matrix product a @ b.",
    "`a.grad = g @ b.T`, `b.grad = a.T @ g`, for matrices.",
    "[[1, 2], [3, 4]], [[5], [6]] -> Tensor([[17.], [39.]], op=matmul)",
)


def _multiply_matrices(a: Value, b: Value) -> Value:
    """Return a @ b. On small matrices, `dot` takes half the time."""
    return a.dot(b) if type(a) is type(b) and a.size < 4096 else a @ b


def _compute_affine(x: Value, w: Value, b: Value) -> Value:
    h = _multiply_matrices(x, w)
    if len(h) == 1 and type(b) is np.ndarray:
        return h + b[None]  # twice as fast as broadcasting
    h += b
    return h


_get_cached_ones = functools.lru_cache(16)(np.ones)


def _compute_bias_gradient(g: Value, y: Value, x: Value, w: Value, b: Value) -> Value:
    """Sum the rows of g. In NumPy, a product with a vector of ones is fastest."""
    if type(g) is not np.ndarray:
        return g.sum(0)
    return g[0] if len(g) == 1 else _get_cached_ones(len(g), g.dtype).dot(g)


# A layer's X·W + B, for a matrix X and a vector B. One node is faster than two, and is how
# textbooks draw it.
affine = Op(
    "affine",
    _compute_affine,
    (
        lambda g, y, x, w, b: _multiply_matrices(g, w.T),
        lambda g, y, x, w, b: _multiply_matrices(x.T, g),
        _compute_bias_gradient,
    ),
    expand_in_pictures=True,
)

vdot_op = Op(
    "vdot",
    np.vdot,
    (lambda g, y, a, b: g * b.reshape(a.shape), lambda g, y, a, b: g * a.reshape(b.shape)),
    "np.vdot({args})",
)


@public("vdot")
@document("`dy/da = b`, `dy/db = a`.", "[6, 1], [2, 4] -> Tensor(16., op=vdot)")
def vdot(a: Value, b: Value) -> Value:
    """Return the dot product of a and b, both flattened."""
    return vdot_op(a, b)


@public("dot")
@document(
    "`a.grad = g @ b.T`, `b.grad = a.T @ g`, for matrices.",
    "[[1, 2], [3, 4]], [[5], [6]] -> Tensor([[17.], [39.]], op=matmul)",
)
def dot(a: Value, b: Value) -> Value:
    """Sum products over a's last axis and b's second-to-last, as `np.dot` does."""
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return multiply(a, b)
    if np.ndim(b) <= 2:
        return matmul(a, b)
    *batch_shape, inner_size, column_count = np.shape(b)
    b = np.transpose(b, (len(batch_shape), *range(len(batch_shape)), -1))
    product = matmul(a, b.reshape(inner_size, math.prod(batch_shape) * column_count))
    return product.reshape(*np.shape(a)[:-1], *batch_shape, column_count)


@public("outer")
@document(
    "`a.grad = g @ b`, `b.grad = a @ g`, for vectors.",
    "[6, 1], [2, 4] -> Tensor([[12., 24.], [ 2., 4.]], op=multiply)",
    raises="",
)
def outer(a: Value, b: Value) -> Value:
    """Return the outer product of a and b, both flattened."""
    return np.reshape(a, (-1, 1)) * np.reshape(b, (1, -1))

"""The gradients that `backward()` stores, including sparse ones and numerical edge cases."""

import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.engine import make_leaf

import nn
import tinygrad_es as tg


def compute_leaf_gradient(function, value):
    x = make_leaf(value)
    function(x).sum().backward()
    return x.grad


def test_row_loop_densifies_sparse_gradient_once(monkeypatch):
    w, allocated_shapes, original_zeros = make_leaf(np.ones((300, 4))), [], np.zeros
    total = sum((w[i] * i).sum() for i in range(300)) + w.sum()
    monkeypatch.setattr(
        np,
        "zeros",
        lambda shape, *args: allocated_shapes.append(shape) or original_zeros(shape, *args),
    )
    total.backward()
    assert_allclose(w.grad[:, 0], np.arange(300) + 1)
    assert allocated_shapes.count(w.shape) <= 2


def test_sparse_gradient_supports_hessian_and_overflow_check():
    def compute_loss(x):
        return sum(x[i] ** 3 for i in range(len(x))) + (x * x).sum()

    x = np.arange(20.0)
    assert_allclose(tg.hessian(compute_loss)(x), np.diag(6 * x + 2))
    w = make_leaf(np.full(9, 1e-300))
    (w[0] * 1e308).backward()
    with pytest.raises(FloatingPointError):
        (w[0] * 1e308).backward()


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: (h := x * x) * h + h, 3.0, 114),
        (lambda x: x[[0, 0, 2]], [1, 2, 3], [2, 0, 1]),
        (lambda x: tg.maximum(x, x), 2.0, 1),
        (tg.max, [2, 2, 1], [0.5, 0.5, 0]),
        (lambda x: x**0, 0.0, 0),
        (lambda x: x ** [0, 1, 2], 0.0, 1),
        (lambda x: x ** np.array([0, 1, 2], np.uint8), 0.0, 1),
        (lambda p: 0.0**p, 2.0, 0),
        (tg.prod, [0, 2, 3], [6, 0, 0]),
        (tg.prod, [0, 0, 3], [0, 0, 0]),
        (lambda x: tg.norm(x) ** 2, [0, 0], [0, 0]),
        (tg.norm, [3e-200, 4e-200], [0.6, 0.8]),
        (tg.norm, [3e200, 4e200], [0.6, 0.8]),
        (lambda x: x.std() ** 2, [1, 1], [0, 0]),
        (tg.sigmoid, [-1000, 0, 1000], [0, 0.25, 0]),
        (tg.softplus, [-1000, 0, 1000], [0, 0.5, 1]),
        (tg.elu, [-1000, 0, 1000], [0, 1, 1]),
        (tg.silu, [-1000, 0, 1000], [0, 0.5, 1]),
        (tg.gelu, [-1000, 0, 1000], [0, 0.5, 1]),
        (tg.relu, [-1, 0, 1], [0, 0, 1]),
        (tg.logsumexp, [1e17, 1e17], [0.5, 0.5]),
        (lambda x: (x + np.array([0, -np.inf])).logsumexp(), [1, 2], [1, 0]),
        (lambda x: nn.cross_entropy(x + np.array([0, 0, -np.inf]), 0), [1, 1, 1], [-0.5, 0.5, 0]),
        (lambda b: 1e-200 / b, 1e-200, -1e200),
        (lambda z: nn.bce_with_logits(z, 0), 40.0, 1),
        (lambda p: nn.bce(p, [0, 1]), [0, 1], [0.5, -0.5]),
        (lambda x: x * 0.5, [1, 2], [0.5, 0.5]),
        (lambda x: np.array([3, 4]) * x, [1, 2], [3, 4]),
        (lambda x: np.array([[3, 4]]) @ x, [1, 2], [3, 4]),
        (lambda x: np.float64(3) * x, 1.0, 3),
        (lambda x: x * x if x > 0 and x == 2 and x != 3 else -x, 2.0, 4),
        (lambda x: copy.deepcopy(x * 2) * x, 3.0, 12),
        (lambda x: x.detach() * x, 3.0, 3),
        (lambda p: np.array([200], np.uint8) ** p, 2.0, 200**2 * math.log(200)),
        (lambda x: x[np.where(x)], [[1, 0], [0, 2]], [[1, 0], [0, 1]]),
        (lambda x: np.clip(x, a_min=0, a_max=1), [-1, 0.5], [0, 1]),
        (lambda x: sum(x), np.ones(200), np.ones(200)),
    ],
)
def test_backward_matches_known_gradient(function, x, expected):
    assert_allclose(compute_leaf_gradient(function, x), expected, rtol=1e-15)


def test_repeated_backward_accumulates_only_leaf_gradients():
    x = make_leaf(3.0)
    h = x**2
    y = 2 * h + 1
    y.backward()
    y.backward()
    assert (x.grad, h.grad) == (24, 2)


def test_backward_gradients_share_no_memory():
    a, b, seed = make_leaf([1, 2]), make_leaf([3, 4]), np.ones(2)
    total = a + b
    total.backward(seed)
    a.grad *= 0
    seed[:] = total.grad[:] = 7
    b.grad[0] += 1
    assert_array_equal(b.grad, [2, 1])

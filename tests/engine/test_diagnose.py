"""The attributes and advice of `NonFiniteGradientError`."""

import pickle

import numpy as np
import pytest
from support.engine import make_leaf

import tinygrad_es as tg
from tinygrad_es.engine import NonFiniteGradientError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(
    ("function", "values", "op_name", "is_overflow"),
    [
        (np.log, [0.0], "log", False),
        (np.log, [0.0, 1e300], "log", False),
        (np.sqrt, [-1.0], "sqrt", False),
        (np.sqrt, 0.0, "sqrt", False),
        (np.arcsin, [2.0], "arcsin", False),
        (lambda x: x / x, [0.0], "divide", False),
        (lambda x: x**0.5, [-1.0], "power", False),
        (lambda x: x * np.array([np.nan]), [1.0], None, False),
        (np.exp, [1000.0], "exp", True),
        (np.exp, np.float32([100]), "exp", True),
        (lambda x: x**9, [1e50], "power", True),
        (lambda x: np.sin(x * x), [1e200], "multiply", True),
        (lambda x: np.sin(x @ x), np.full((2, 2), 1e200), "matmul", True),
        (lambda x: x * 1e308 + x * 1e308, [1e-9], None, True),
    ],
)
def test_diagnosis_identifies_op_and_overflow(function, values, op_name, is_overflow):
    for differentiate in (
        lambda: function(tg.Tensor(values, requires_grad=True)).sum().backward(),
        lambda: tg.elementwise_grad(function)(values),
    ):
        with pytest.raises(NonFiniteGradientError) as exception_info:
            differentiate()
        error = exception_info.value
        node = error.diagnosis.node
        assert (node and node.op.name, error.diagnosis.is_overflow) == (op_name, is_overflow)
        assert ("learning rate" in str(error)) == is_overflow


def test_non_finite_gradient_error_is_picklable():
    with pytest.raises(FloatingPointError) as exception_info:
        tg.grad(np.exp)(1000.0)
    unpickled_error = pickle.loads(pickle.dumps(exception_info.value))
    assert (str(unpickled_error), *unpickled_error.diagnosis[1:]) == (
        str(exception_info.value),
        None,
        True,
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("function", "x", "pattern"),
    [
        (
            lambda x: tg.where(x > 0, tg.sqrt(x), 0),
            [-1, 4],
            r"`sqrt` gave nan at index \[0\].*= -1.0.*tg.where",
        ),
        (lambda x: x.sqrt() ** 2, 0.0, "derivative of `sqrt`"),
        (lambda x: x.log() * 2, -1.0, "`log` gave nan"),
        (lambda x: (x.exp() * 0).sin(), 1000.0, "`exp` gave inf"),
        (lambda x: 1 / x, 0.0, "`divide`"),
        (lambda x: x * np.array([1, np.nan]), [1, 2], r"already held nan at index \[1\]"),
        (lambda x: x * np.inf, 1.0, "already held inf"),
        (lambda x: x * 1e308 + x * 1e308, 1e-300, "sum of a tensor's gradients"),
    ],
)
def test_non_finite_gradient_error_names_origin_and_preserves_grads(function, x, pattern):
    x, other_leaf = make_leaf(x), make_leaf(1.0)
    other_leaf.grad = 5
    y = function(x).sum() + other_leaf
    with pytest.raises(FloatingPointError, match=pattern):
        y.backward()
    assert x.grad is None and y.grad is None and other_leaf.grad == 5
    y.backward(check=False)
    assert other_leaf.grad == 6


def test_hessian_of_norm_at_zero_raises():
    with pytest.raises(FloatingPointError, match="no second derivative"):
        tg.hessian(lambda x: tg.norm(x) ** 2)([0.0, 0.0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("function", "x", "pattern"),
    [
        (lambda v: np.sqrt(np.concatenate([[0.0], np.cbrt(v) + 4])), [0], "of `cbrt` gave inf"),
        (lambda v: np.cbrt(np.concatenate([np.sqrt(v) + 4, [0.0]])), [0], "of `sqrt` gave inf"),
        (lambda v: np.exp(1000 * v)[0] + 0 * np.sqrt(v - [0, 2])[1], [-1, 2e-3], "`sqrt` gave nan"),
        (
            lambda v: (v + np.array([-np.inf, 0])).exp() + v.sqrt(),
            [1, 0],
            r"`sqrt` gave inf at index \[1\]",
        ),
        (lambda v: np.ones((2, 2)) @ np.log(v), [1, -1], r"`log` gave nan at index \[1\]"),
    ],
)
def test_diagnosis_ignores_unrelated_non_finite_values(function, x, pattern):
    with pytest.raises(FloatingPointError, match=pattern):
        function(make_leaf(x)).sum().backward()
    with pytest.raises(FloatingPointError, match=pattern):
        tg.grad(lambda v: function(v).sum())(x)

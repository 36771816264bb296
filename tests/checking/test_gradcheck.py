"""The comparison of gradients with finite differences."""

import numpy as np
import pytest

import nn
import tinygrad_es as tg

POINT = np.array([1.3, 0.7, -0.8])


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("x", [POINT, POINT * 1e-3, POINT * 1e3, POINT.astype(np.float32)])
def test_gradcheck_detects_small_relative_error_in_rule(scale, x):
    def define_cube_op(factor):
        return tg.define_op(
            "cube", lambda x: scale * x**3, lambda g, y, x: g * factor * scale * x**2
        )

    assert tg.gradcheck(define_cube_op(3), x)
    with pytest.raises(AssertionError, match=r"input 0 at \[0\], output \[0\]"):
        tg.gradcheck(define_cube_op(3 * 1.0005), x)


def test_gradcheck_fails_when_rounding_error_dominates():
    with pytest.raises(AssertionError, match="rounding"):
        tg.gradcheck(lambda x: x + 1e15, 1.0)


def test_gradcheck_evaluates_function_without_the_engine(monkeypatch):
    def square_through_alias(x):
        alias = h = x * 1.0
        h *= x
        return alias.sum()

    assert tg.gradcheck(square_through_alias, [2.0])
    monkeypatch.setattr(tg.Tensor, "__imul__", tg.Tensor.__mul__)
    with pytest.raises(AssertionError, match="analytical 1, numerical 4"):
        tg.gradcheck(square_through_alias, [2.0])


@pytest.mark.parametrize(
    "op",
    [
        tg.define_op("ignores_g", lambda x: (x**2).sum(), lambda g, y, x: 2 * x),
        tg.define_op("clamps_g", np.square, lambda g, y, x: np.maximum(g, 0) * 2 * x),
        tg.define_op("clips_g", np.square, lambda g, y, x: np.clip(g, -5, 5) * 2 * x),
        tg.define_op("squares_g", np.square, lambda g, y, x: g * g * 2 * x),
    ],
)
def test_gradcheck_rejects_rule_that_is_not_linear_in_g(op):
    with pytest.raises(AssertionError, match="random gradient g"):
        tg.gradcheck(op, POINT)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["weight", "bias"])
def test_gradcheck_rejects_function_that_ignores_its_arguments(name, dtype):
    layer = nn.Linear(3, 2, seed=0, dtype=dtype)
    for inputs in (layer.parameters(), [getattr(layer, name)]):
        with pytest.raises(ValueError, match="argument"):
            tg.gradcheck(lambda *parameters: layer(POINT).sum(), *inputs)

"""User-defined ops."""

import sys

import numpy as np
import pytest
from scipy import special

import nn
import tinygrad_es as tg
from tinygrad_es.ops.op import Op

POINT = np.array([1.3, 0.7, -0.8])


LIBRARY_OPS = [
    value
    for name, module in list(sys.modules.items())
    if name.startswith(("tinygrad_es.ops", "nn."))
    for value in vars(module).values()
    if isinstance(value, Op)
]


OP_NAMES = sorted({op.name for op in LIBRARY_OPS} | {"argument", "row", "column"})


def test_custom_op_with_scipy_forward_supports_higher_derivatives():
    erf = tg.define_op("erf", special.erf, lambda g, y, x: g * 2 / np.sqrt(np.pi) * np.exp(-x * x))
    assert tg.grad(tg.grad(erf))(0.5) == pytest.approx(-2 / np.sqrt(np.pi) * np.exp(-0.25))
    assert tg.to_program(erf, 0.0)(0.5) == special.erf(0.5)


def test_in_place_custom_op_does_not_corrupt_graph():
    def double_in_place(x):
        x *= 2
        return x

    op, x = (
        tg.define_op("double", double_in_place, lambda g, y, x: double_in_place(g)),
        tg.Tensor([1, 2], True),
    )
    (x * x + op(x)).backward([1, 1])
    assert (x.data.tolist(), x.grad.tolist()) == ([1, 2], [4, 6])


def test_custom_op_rejects_wrong_rule_shape_or_count():
    with pytest.raises(
        ValueError, match=r"rule 0 of total returned shape \(\) for an input of shape \(3,\)"
    ):
        tg.grad(tg.define_op("total", np.sum, lambda g, y, x: g))(POINT)
    with pytest.raises(TypeError, match="2 inputs but has 1 rules"):
        tg.define_op("plus", np.add, lambda g, y, a, b: g)(1, 2)


def test_define_op_accepts_the_name_of_any_library_op(backend):
    for name in OP_NAMES:
        op = tg.define_op(name, lambda x, **_: np.round(np.asarray(x)), lambda g, y, x, **_: 3 * g)

        def compute_loss(x, op=op):
            return (2 * op(x, axes=(1, 0), axis=0, keepdims=False)).sum()

        x = np.full((2, 2), 1.4)
        value, gradient = tg.to_program(tg.value_and_grad(compute_loss), x)(x)
        assert value == 8 and (gradient == 6).all(), name


@pytest.mark.parametrize("name", ["square", "power", "sum", "log", "add", "copy", "sigmoid"])
def test_custom_op_is_not_confused_with_library_op_of_same_name(name):
    op = tg.define_op(name, lambda x: np.asarray(x) + 1, lambda g, y, x: g)
    y = op(tg.Tensor(2.0, True, "x"))
    y.backward()
    assert f"= {name}(x)" in tg.draw(y, lang="es").source
    assert nn.bce_with_logits(y, 1).item() == pytest.approx(np.log1p(np.exp(-3)))

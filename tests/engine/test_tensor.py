"""A tensor's representation, and the isolation of its graph from user memory."""

import contextlib

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from support.engine import make_leaf

import tinygrad_es as tg
from tinygrad_es.ops.catalog import PUBLIC_OPS


def test_mutating_operands_after_forward_does_not_change_gradient():
    source, batch, mask, index = (
        np.array([1.0, 2.0]),
        np.array([3.0, 4.0]),
        np.array([True, False]),
        [0, 0],
    )
    x = make_leaf(source)
    y = (x**2 + 10 * x * batch + 1000 * tg.where(mask, x, 0)).sum() + 10000 * x[index].sum()
    source[0], mask[:], index[0] = 5, ~mask, 1
    batch.fill(9)
    y.backward()
    assert_array_equal(x.grad, [2 + 30 + 1000 + 20000, 4 + 40])


def test_repr_shows_abbreviated_value_name_and_op():
    assert repr((make_leaf([1, 2]) * 2).named("h")) == "Tensor([2., 4.], name='h', op=multiply)"
    assert (
        repr(make_leaf(np.zeros((99, 99))))
        == "Tensor([0., 0., 0., ..., 0., 0., 0.], shape=(99, 99), requires_grad=True)"
    )
    assert f"{make_leaf(0.125):.2f}" == "0.12"


def test_public_attributes_do_not_expose_graph_memory():
    x = make_leaf([1.0, 2.0])
    h = x.exp()
    for name in (name for name in dir(h) if not name.startswith("_") and name not in PUBLIC_OPS):
        with contextlib.suppress(Exception):
            attribute = getattr(h, name)
            attribute = attribute() if callable(attribute) else attribute
            if isinstance(attribute, np.ndarray):
                attribute[...] = 0
    h.sum().backward()
    assert_allclose(x.grad, np.exp([1, 2]))

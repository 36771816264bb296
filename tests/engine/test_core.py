"""The graph and the chain rule."""

import gc
import weakref

import numpy as np
from support.engine import make_leaf

import tinygrad_es as tg


def test_deep_graph_does_not_exceed_recursion_limit():
    y = x = make_leaf(1.0)
    for _ in range(100_000):
        y = y + 1.0
    y.backward()
    assert x.grad == 1 and len(repr(y)) < 80
    del y


def test_chain_rule_sums_over_broadcast_axes():
    a, b = make_leaf([[1], [2]]), make_leaf([3, 4, 5])
    (a * b).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([[12], [12]], [3, 3, 3])


def test_chain_rule_casts_float64_rule_result_to_float32():
    ramp = tg.define_op(
        "ramp", lambda x: np.maximum(x, 0), lambda g, y, x: g * np.where(x > 0, 1.0, 0.0)
    )
    x = make_leaf(np.float32([1, -1]))
    h = x * 0.5
    ramp(h).sum().backward()
    assert h.grad.dtype == x.grad.dtype == np.float32


def test_graph_is_freed_without_garbage_collector():
    gc.disable()
    try:
        h = make_leaf([1, 2]).tanh()
        loss, reference = h.sum(), weakref.ref(h)
        loss.backward()
        del h, loss
        assert reference() is None
    finally:
        gc.enable()

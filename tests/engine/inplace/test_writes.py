"""In-place operators."""

import operator

import numpy as np
import pytest
from support.engine import make_leaf

import tinygrad_es as tg


def test_iadd_accumulates_from_any_initial_value():
    for initial_value in (0, 0.0, tg.Tensor(0.0), tg.Tensor(0.0) * 1):
        w, total = tg.Tensor(3.0, requires_grad=True), initial_value
        for factor in (1, 2):
            total += factor * w * w
        total.backward()
        assert (total.item(), w.grad) == (27, 18)


def test_in_place_operator_preserves_dtype_and_shape():
    h = tg.Tensor(np.float32([1, 2]), requires_grad=True) * 1
    h += np.ones(2)
    assert h.dtype == np.float32
    with pytest.raises(ValueError, match=r"shape \(3, 2\).*does not fit"):
        h += np.ones((3, 2))
    assert h.data.tolist() == [2, 3]


@pytest.mark.parametrize("value", [1.0, [1.0, 2.0]])
def test_updating_non_leaf_under_no_grad_raises(value):
    w = tg.Tensor(value, requires_grad=True) * 0.1
    (w * w).sum().backward()
    with tg.no_grad(), pytest.raises(TypeError, match="not a leaf"):
        w -= 0.1 * w.grad


def test_program_rejects_layout_dependent_and_external_writes():
    def double_through_view(x):
        h = x * 1.0
        flat_view = h.ravel()
        flat_view *= 2
        return h.sum()

    program, external_tensor = tg.to_program(double_through_view, np.ones((2, 3))), tg.Tensor([0.0])
    assert program(np.ones((2, 3))) == 12
    with pytest.raises(ValueError, match="ascontiguousarray"):
        program(np.ones((3, 2)).T)
    with pytest.raises(RuntimeError, match="made outside the function"):
        tg.to_program(lambda x: operator.iadd(external_tensor, x), [1.0])
    assert external_tensor.data == 0


def test_in_place_update_under_no_grad_keeps_leaves_trainable():
    parameters = [make_leaf(1.0), make_leaf([2.0])]
    (parameters[0] * parameters[1]).sum().backward()
    with tg.no_grad():
        for parameter in parameters:
            parameter -= 0.5 * parameter.grad
    assert (parameters[0].item(), parameters[1].item()) == (0, 1.5)
    assert all(parameter.is_leaf and parameter.requires_grad for parameter in parameters)

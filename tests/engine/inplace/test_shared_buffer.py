"""The writable `.data` of a leaf."""

import numpy as np
import pytest
from support.engine import make_leaf

import tinygrad_es as tg
from tinygrad_es.engine import node_of


@pytest.mark.parametrize("size", [10, 2000, 10_000])
def test_single_element_write_to_shared_buffer_is_detected(size):
    w = tg.Tensor(np.ones(size), requires_grad=True)
    w.data[size // 2] = 3
    (w * w).sum().backward()
    assert w.grad.sum() == 2 * size + 4


def test_reading_leaf_does_not_change_later_gradients():
    def multiply_in_place_twice(x):
        alias = x
        alias *= x
        alias *= x
        return alias

    w = tg.Tensor(2.0, requires_grad=True)
    tg.stack([w, w])
    assert tg.grad(multiply_in_place_twice)(w).item() == tg.grad(multiply_in_place_twice)(2.0) == 12
    assert (
        tg.grad(multiply_in_place_twice)(np.array(2.0)) == 32
    )  # an array is squared in place, twice

    w = tg.Tensor([1, 2], requires_grad=True)
    view = w[:1]
    first_term = (view * 3).sum()
    assert w.data[0] == 1
    (first_term + (view * 4).sum()).backward()
    assert view.grad == 7


def test_data_write_changes_leaf_but_not_graph():
    w = make_leaf(3.0)
    y = w**2
    w.data -= 1
    y.backward()
    assert (w.grad, w.data) == (6, 2)


def test_ops_share_one_copy_of_written_buffer():
    w = make_leaf(np.ones((3, 2)))
    w.data[0] = 2
    first_node, second_node = node_of(w * 2), node_of(w * 3)
    assert first_node.saved_values[0] is second_node.saved_values[0]

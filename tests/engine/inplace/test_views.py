"""Views of leaves and of results."""

import pytest
from support.engine import make_leaf

import tinygrad_es as tg


def test_leaf_view_tracks_updates_and_each_use_keeps_its_saved_value(shortcut_mode):
    w = tg.Tensor([[1, 2], [3, 4]], requires_grad=True)
    buffer, column = w.data, w.T[0]
    total = (column**2).sum()
    buffer[1, 0] = 5
    total += (column**2).sum() + (w[[1]] ** 2).sum()
    with tg.no_grad():
        w *= 2
    total += (column**2).sum()
    total.backward()
    assert total.item() == 10 + 26 + 41 + 104
    assert w.grad.tolist() == [[2 + 2 + 4, 0], [6 + 10 + 10 + 20, 8]]


def test_writing_to_detached_view_raises():
    h = tg.Tensor([1, 2], requires_grad=True) * 2
    with tg.no_grad():
        view = h[:1]
    with pytest.raises(RuntimeError, match="taken under no_grad"):
        view += 1


def test_row_updates_change_base_leaf():
    w = make_leaf([[1, 2], [3, 4]])
    with tg.no_grad():
        for row in w:
            row -= 1
        w[0] *= 10
        w[1, 1] += 1
    assert w.data.tolist() == [[0, 10], [2, 4]]

"""Assignment to `requires_grad`."""

from support.engine import make_leaf

import tinygrad_es as tg


def test_toggling_requires_grad_between_forward_and_backward():
    w = tg.Tensor(2.0, requires_grad=True)
    y = w * w
    w.requires_grad = False
    y += 10 * w
    w.requires_grad = True
    y.backward()
    assert w.grad == 4
    w.requires_grad = False
    y.backward()
    assert w.grad == 4


def test_enabling_requires_grad_excludes_earlier_uses():
    a, b = make_leaf(2.0), tg.Tensor(3.0)
    y = a * b
    b.requires_grad = True
    y.backward()
    assert a.grad == 3 and b.grad is None

import numpy as np
import pytest

import tinygrad_es as tg

pytestmark = pytest.mark.usefixtures("backend")


def update_leaf_in_place(x):
    w = tg.Tensor([0.0, 0.0], requires_grad=True)
    with tg.no_grad():
        w -= x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x * x.sum().item(),
        lambda x: x * x.data,
        lambda x: x * float(x[0]),
        lambda x: np.asarray(x),
        lambda x: x.detach().data,
        lambda x: x[x > 0],
        lambda x: x.sum().backward(),
        lambda x: int(x.argmax()),
        tg.grad(lambda x: x.sum() if x[0] == 1 else x[0]),
        update_leaf_in_place,
    ],
)
def test_reading_traced_value_raises(function):
    with pytest.raises(RuntimeError, match=r"traced|depends on the values"):
        tg.to_program(function, [1.0, 2.0])


def test_long_trace_does_not_exceed_recursion_limit():
    def scale_repeatedly(x):
        for _ in range(3000):
            x = x * 1.001
        return x

    program = tg.to_program(tg.grad(lambda x: scale_repeatedly(x) ** 2), 0.0)
    assert program(1.0) == pytest.approx(2 * 1.001**6000)


def test_custom_forward_with_aliasing_matches_numpy():
    def double_through_alias(x):
        alias = y = x * 1
        alias *= 2
        return y

    op = tg.define_op("double", double_through_alias, lambda g, y, x: 2 * g)
    assert tg.to_program(op, [1])([4]) == 8

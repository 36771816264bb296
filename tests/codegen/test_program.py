"""The arguments, results and checks of a program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import nn
import tinygrad_es as tg

pytestmark = pytest.mark.usefixtures("backend")


def test_program_is_pure_and_traces_function_once():
    w, calls = tg.Tensor([1.0, 2.0], requires_grad=True), []

    def build_result(x):
        calls.append(x)
        return {"input": x, "constant": w, "list": [x.T, w * x]}

    program, x = tg.to_program(build_result, [0, 0]), np.array([3.0, 4.0])
    first_result = program(x)
    w.data += 5
    program(x)["constant"][:] = x[:] = 0
    assert_equal(first_result, {"input": [3, 4], "constant": [1, 2], "list": [[3, 4], [3, 8]]})
    assert program(x)["constant"].tolist() == [1, 2] and len(calls) == 1
    with pytest.raises(RuntimeError, match="another trace"):
        tg.to_program(lambda y: y + calls[0], [0, 0])


def test_program_rejects_other_shape_and_non_finite_gradient():
    program = tg.to_program(tg.grad(lambda x: x.sqrt().sum()), [1, 2])
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        program(np.ones(3))
    with np.errstate(all="ignore"), pytest.raises(FloatingPointError):
        program([0, 1])


def test_program_validates_label_arguments():
    program = tg.to_program(
        lambda z, y: (nn.cross_entropy(z, y), z[np.arange(2), y]), np.eye(2), np.array([0, 1])
    )
    loss, label_logits = program(np.eye(2), [1, 0])
    assert loss == pytest.approx(np.log(1 + np.e)) and label_logits.tolist() == [0, 0]
    with pytest.raises(ValueError, match="label -1"):
        program(np.eye(2), [0, -1])


@pytest.mark.parametrize(
    "function",
    [tg.jacobian(tg.sqrt), lambda x: x - tg.grad(tg.sqrt)(x), tg.grad(tg.log)],
)
def test_program_checks_every_backward_pass(function):
    with np.errstate(all="ignore"), pytest.raises(FloatingPointError):
        tg.to_program(function, 1.0)(-1.0)


@pytest.mark.parametrize("function", [tg.gelu, tg.softplus, lambda x: nn.mse(x, [0.5, 0.5])])
def test_integer_examples_are_traced_as_floats(function):
    program = tg.to_program(function, np.array([1, 2], np.uint8))
    assert_allclose(program([300, 0.5]), function([300, 0.5]))


def test_program_rejects_boolean_or_fractional_indices():
    program = tg.to_program(lambda x, indices: x[indices], np.ones(4), np.arange(4))
    with pytest.raises(ValueError, match="but got bool"):
        program(np.ones(4), np.arange(4) > 1)
    with pytest.raises(IndexError, match="whole numbers"):
        program(np.ones(4), [0, 1, 2, 2.5])

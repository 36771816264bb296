"""A transformed function that reads an outer tensor instead of its argument."""

import contextlib

import numpy as np
import pytest
from support.engine import make_leaf

import nn
import tinygrad_es as tg

ERROR_PATTERN = "itself, and not its argument"


TRANSFORMS = [
    *[
        lambda function, x, transform=transform: transform(function)(x)
        for transform in (tg.grad, tg.value_and_grad, tg.jacobian, tg.hessian, tg.elementwise_grad)
    ],
    tg.vjp,
    lambda function, x: tg.jvp(function, (x,), (x,)),
    lambda function, x: tg.hvp(function)(x, x),
]


DERIVED_ARGUMENTS = {
    "itself": lambda w: w,
    "view": lambda w: w[:],
    "strided view": lambda w: w[:, ::2],
    "copy": lambda w: w.copy(),
    "detached": lambda w: w.detach(),
    "data": lambda w: w.data,
    "list": lambda w: w.data.tolist(),
    "transposed data": lambda w: w.data.T.copy(),
    "flat data": lambda w: w.data.ravel(),
    "column of data": lambda w: w.data[:, 1],
}


@pytest.mark.parametrize("mode", [contextlib.nullcontext, tg.no_grad])
@pytest.mark.parametrize("requires_grad", [True, False])
@pytest.mark.parametrize("argument_kind", DERIVED_ARGUMENTS)
def test_every_transform_rejects_an_ignored_argument(argument_kind, requires_grad, mode):
    w = tg.Tensor([[1, 2, 3], [4, 5, 6]], requires_grad)
    for transform in TRANSFORMS:
        for function in (lambda v: (w * w).sum(), lambda v: w.T.sum()):
            with mode(), pytest.raises(ValueError, match=ERROR_PATTERN):
                transform(function, DERIVED_ARGUMENTS[argument_kind](w))


@pytest.mark.parametrize("init", ["xavier", "zero"])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_grad_rejects_ignored_state_dict_of_model_in_use(init, is_frozen):
    model, x = nn.MLP([2, 3, 1], "tanh", init=init, seed=0), np.ones((4, 2))
    for parameter in model.parameters():
        parameter.requires_grad = not is_frozen
    for function in (lambda state: model(x).sum(), lambda state: model.predict(x).sum()):
        with pytest.raises(ValueError, match=ERROR_PATTERN):
            tg.grad(function)(model.state_dict())


def test_grad_rejects_ignored_entry_when_another_is_used():
    model = nn.MLP([2, 3], seed=0)
    with pytest.raises(ValueError, match=ERROR_PATTERN):
        tg.grad(lambda state: model([[1, 2]]).sum() + state["0.bias"].sum())(model.state_dict())
    with pytest.raises(ValueError, match=ERROR_PATTERN):
        tg.grad(lambda parameters: model([[1, 2]]).sum() + parameters[0].sum())(model.parameters())


def test_zero_higher_derivatives_are_not_rejected():
    w = tg.Tensor(3.0, requires_grad=True)
    second_derivative = tg.grad(tg.grad(lambda x: w * x))
    for x in (3.0, w, w.data):
        for function in (
            second_derivative,
            tg.grad(second_derivative),
            tg.hessian(lambda x: w * x),
            lambda x: tg.hvp(lambda x: w * x)(x, 1.0),
            tg.grad(lambda x: tg.grad(lambda y: w * y + x)(1.0)),
            tg.grad(lambda x: tg.grad(lambda y: w * y)(2 * x)),
        ):
            assert function(x) == 0


def test_unused_entries_and_constant_functions_have_zero_gradients():
    bias, w = tg.Tensor([0, 0], requires_grad=True), tg.Tensor([1, 2], requires_grad=True)
    parameters = {"used": np.ones(2), "zeros": np.zeros(2), "other": np.array([5.0, 6.0])}
    gradient = tg.grad(lambda entries: (entries["used"] * w + bias).sum())(parameters)
    assert (gradient["zeros"] == 0).all() and (gradient["other"] == 0).all()
    for x in (1.0, np.ones(2), np.array([2.0, 1.0])):
        assert np.all(tg.grad(lambda v: (w * w).sum())(x) == 0)
    assert (tg.grad(lambda v: 3.0)(w) == 0).all()
    assert (tg.grad(lambda v, other: (other * other).sum())(w, other=w) == 0).all()
    program = tg.to_program(lambda a, b: tg.grad(lambda v: (b * 2).sum())(a), [1, 2], [1, 2])
    assert program([3, 4], [5, 6]).tolist() == [0, 0]


@pytest.mark.parametrize("transform", [tg.grad, tg.value_and_grad, tg.jacobian, tg.hessian])
def test_transform_error_names_the_outer_tensor(transform):
    model = nn.MLP([1, 1], seed=0)
    with pytest.raises(ValueError, match=r"used W1 \(1, 1\) itself, and not its argument"):
        transform(lambda parameters: nn.mse(model([[1.0]]), [[3.0]]))(model.parameters())


def test_grad_allows_tensor_as_both_argument_and_constant():
    w = make_leaf(3.0)
    assert tg.grad(lambda x: w * x)(w).item() == 3
    assert tg.grad(lambda a, b: b * b)(w, w).item() == 0
    assert tg.grad(lambda x: tg.grad(lambda y: x * x)(x))(w).item() == 0

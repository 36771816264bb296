"""Error messages for invalid uses of a tensor."""

import math

import numpy as np
import pytest
from scipy import sparse, special
from support.engine import make_leaf

import nn
import tinygrad_es as tg

MASKED_ARRAY = np.ma.masked_invalid([1, np.nan, 3])


def store_in_array(x):
    np.zeros(3)[:2] = x[:2]


def add_to_array_in_place(x):
    array = np.zeros(())
    array += x


def update_leaf_in_place(x):
    x -= 1


def scale_row_data():
    make_leaf([[1.0], [2.0]])[0].data *= 2


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("operation", "pattern"),
    [
        (lambda x: MASKED_ARRAY - x, "mask"),
        (lambda x: x * [MASKED_ARRAY, MASKED_ARRAY], "mask"),
        (lambda x: np.ma.multiply(MASKED_ARRAY, x), "lose its gradient"),
        (lambda x: nn.mse(x, MASKED_ARRAY), "mask"),
        (lambda x: tg.to_program(tg.exp, np.ones(3))(MASKED_ARRAY), "mask"),
        (lambda x: tg.gradcheck(tg.exp, MASKED_ARRAY), "mask"),
        (lambda x: np.matrix(np.eye(3)) * x[:, None], r"matrix.*np\.asarray"),
        (lambda x: tg.maximum(x, x, np.ones(3)), "2 inputs.*got 3"),
        (lambda x: tg.less(np.ones(3), 2, np.ones(3)), "2 inputs"),
        (lambda x: tg.exp(x, where=x > 1), r"where=.*tg\.where"),
        (lambda x: x.exp(np.ones(3)), "1 input "),
        (lambda x: x.argmax(0, np.zeros((), int)), "too many"),
        (lambda x: np.sum(x, dtype=np.float32), "np.sum of a Tensor takes.*dtype"),
        (lambda x: tg.Tensor([1], np.float32), "requires_grad must be True or False"),
        (lambda x: nn.Linear(2, 2, np.float32), "bias must be True or False"),
        (lambda x: x.sum(dim=0, keepdim=True), "axis= for dim= and keepdims= for keepdim="),
        (lambda x: x.view(3, 1), "reshape"),
        (lambda x: x.retain_grad(), "every tensor has its .grad"),
        (store_in_array, r"tg\.zeros\(n\)"),
        (lambda x: tg.grad(lambda y: float(y))(1.0), "the function's argument"),
        (special.j0, r"j0 has no.*tg\.define_op"),
        (lambda x: np.asarray(x.detach() * 2, copy=False), "without a copy"),
        (lambda x: x[tg.Tensor([0.5])], "whole numbers"),
    ],
)
def test_vector_misuse_error_names_cause_and_advice(operation, pattern):
    with pytest.raises((TypeError, ValueError, AttributeError, IndexError), match=pattern):
        operation(make_leaf([1, 2, 3]))


@pytest.mark.parametrize(
    ("operation", "pattern"),
    [
        (lambda x: (x * [1, 2]).backward(), r"scalar.*\(2,\).*sum\(\)"),
        (lambda x: (x * [1, 2]).backward([1, 2, 3]), r"\(2,\).*\(3,\)"),
        (lambda x: x.detach().backward(), "no graph"),
        (lambda x: x + math.exp(x), r"\.item\(\) or \.data"),
        (lambda x: np.ones(()).dot(x), r"\.data"),
        (lambda x: np.mean([x, x]), r"\.data"),
        (lambda x: tg.Tensor([x, x]), "tg.stack"),
        (add_to_array_in_place, r"\.data"),
        (update_leaf_in_place, "no_grad"),
        (lambda x: nn.bce_with_logits(x.sigmoid().reshape(1)[0], 1), "takes logits"),
        (tg.define_op("f", lambda a: a * make_leaf(2.0), lambda g, y, a: g), "lose its gradient"),
        (lambda x: (x * 2).data.fill(0), "read-only"),
        (np.spacing, r"np\.spacing.*tg\.define_op"),
        (np.linalg.eigh, r"np\.linalg\.eigh.*tg\.define_op"),
        (np.add.reduce, r"np\.add\.reduce"),
        (lambda x: np.linalg.norm(x * np.eye(2), 2), "ord=2"),
        (lambda x: x * 1j, "real numbers"),
        (lambda x: x * np.ma.array([1.0], mask=[True]), "mask"),
        (lambda x: tg.Tensor([1, None]), "real numbers"),
        (lambda x: tg.Tensor("1"), "real numbers"),
        (lambda x: x.astype(np.float16), "float32 or float64"),
        (
            lambda x: make_leaf(np.ones((2, 3)), "X") @ make_leaf(np.ones((4, 3)), "W"),
            r"X \(2, 3\) and W \(4, 3\).*transposed",
        ),
        (lambda x: make_leaf([1, 2], "a") + np.ones(3), r"a \(2,\) and an array \(3,\)"),
        (lambda x: nn.bce(tg.sigmoid(x * 40), 0), "bce_with_logits"),
        (lambda x: nn.bce(x * 2, 0), "from 0 to 1"),
        (lambda x: nn.bce(x / 2, -1), "target must be from 0 to 1"),
        (lambda x: nn.bce_with_logits(x, -1), "target must be from 0 to 1"),
        (lambda x: nn.bce_with_logits(x.sigmoid(), 1), "takes logits"),
        (lambda x: nn.mse(x * np.ones((3, 1)), np.ones(3)), r"\(3, 1\) and \(3,\)"),
        (lambda x: nn.cross_entropy(x * np.ones((2, 3)), [0, -1]), "row 1 has the label -1"),
        (lambda x: nn.cross_entropy(x * np.ones((2, 3)), [0.5, 1]), "row 0"),
        (lambda x: nn.cross_entropy(x * np.ones((1, 3)), [[1, 1, 0]]), "add up to 1"),
        (lambda x: nn.cross_entropy((x * np.ones((1, 3))).softmax(), [0]), "takes logits"),
    ],
)
def test_scalar_misuse_error_names_cause_and_advice(operation, pattern):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=pattern):
        operation(make_leaf(1.0))


@pytest.mark.parametrize(
    ("operation", "prefix"),
    [
        (
            lambda: nn.MLP([2, 1])([[1, 2, 3]]),
            "this layer takes 2 inputs for each example, but got 3",
        ),
        (lambda: nn.MLP([2, 1], bias=False)(np.ones((2, 5))), "this layer .* pass x.T"),
        (lambda: nn.MLP([1, 1])([1, 2, 3]), r"this layer .* x.reshape\(-1, 1\)"),
        (lambda: np.asarray(make_leaf(1.0) * 2), r"use .item\(\) or .data to plot"),
        (lambda: tg.Tensor(2.0, label="a"), "write name= for label="),
        (lambda: tg.Tensor(2.0, dtype="f4"), "for dtype=, pass np.asarray"),
        (lambda: setattr(make_leaf(1.0), "label", "a"), "a Tensor has no .label; write t.name"),
        (scale_row_data, r"the .data of an op's result is a read-only copy.*w.data\[0\] \*= 2"),
        (lambda: nn.MLP([2, 1])(sparse.eye(2)), r"pass a sparse matrix as x.toarray\(\)"),
        (lambda: nn.training.data.as_rows(sparse.eye(2), "x"), "pass a sparse matrix"),
    ],
)
def test_error_message_starts_with_cause_or_advice(operation, prefix):
    with pytest.raises((TypeError, ValueError, AttributeError), match=f"^{prefix}"):
        operation()

"""Parameters and predictions of `Module`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.training import X, fit_model, make_mlp

import nn
import tinygrad_es as tg

pytestmark = pytest.mark.usefixtures("backend")


def test_module_lists_nested_and_shared_parameters_once():
    class NestedModel(nn.Module):
        def __init__(self):
            self.blocks = [nn.Linear(3, 3), {"inner": (nn.Linear(3, 1, bias=False),)}]
            self.again, self.self_reference, self.gain = (
                self.blocks[0],
                self,
                tg.Tensor(1.0, requires_grad=True),
            )

        def forward(self, x):
            self.last = self.again(self.blocks[0](x))
            return self.blocks[1]["inner"][0](self.last) * self.gain

    model = NestedModel()
    losses = fit_model(model, lr=0.01).loss
    assert list(model.state_dict()) == [
        "blocks.0.weight",
        "blocks.0.bias",
        "blocks.1.inner.0.weight",
        "again.weight",
        "again.bias",
        "gain",
    ]
    assert len(model.parameters()) == 4
    assert losses[-1] < losses[0]


def test_module_rejects_non_leaf_and_array_parameters():
    model = make_mlp()
    with tg.no_grad():
        model[0].weight, model[0].bias = model[0].weight * 0.1, model[0].bias * 0.1
    model[0].bias.requires_grad = True
    model[0].bias.requires_grad = False
    assert len(model.state_dict()) == 4
    model.gain = tg.Tensor(1.0, requires_grad=True) * 0.1
    for operation in (fit_model, nn.Module.state_dict):
        with pytest.raises(ValueError, match="gain is the result of an op"):
            operation(model)
    with pytest.raises(TypeError, match=r"bias\.data"):
        model[0].bias = np.zeros(4)


def test_module_rejects_op_result_as_weight():
    class TiedModel(nn.Module):
        def __init__(self, ties_in_init):
            self.first = nn.Linear(3, 1)
            if ties_in_init:
                self.double = self.first.weight * 2

        def forward(self, x):
            return self.first(x) + x @ self.double

    model, tied = nn.MLP([3, 2, 3]), TiedModel(False)
    with pytest.raises(ValueError, match=r"weight is the result of an op.*tie"):
        model[2].weight = model[0].weight.T
    with tg.no_grad(), pytest.raises(ValueError, match="weight is the result of an op"):
        model[2].weight = model[0].weight.T
    with pytest.raises(ValueError, match="double is the result of an op"):
        TiedModel(True)
    tied.double = tied.first.weight * 2
    with pytest.raises(ValueError, match="double is the result of an op"):
        fit_model(tied)


def test_parameter_reassigned_under_no_grad_remains_parameter():
    model = nn.Module()
    model.w = tg.Tensor([2.0], requires_grad=True)
    with tg.no_grad():
        model.w = model.w - 1
    assert model.state_dict() == {"w": 1} and model.w.requires_grad


def test_transform_can_assign_its_argument_as_weight():
    def compute_loss(theta):
        layer = nn.Linear(3, 1, bias=False)
        layer.weight = theta.reshape(3, 1)
        return layer(X).sum()

    assert_allclose(tg.grad(compute_loss)(np.ones(3)), X.sum(0))


def test_predict_disables_dropout_and_preserves_mode():
    layer = nn.Linear(3, 2, seed=0)
    model = nn.Sequential(layer, nn.Dropout(0.5))
    expected = X @ layer.weight.data + layer.bias.data
    frame = pd.DataFrame(X, columns=list("abc"))
    for x in (X, X.tolist(), frame, tg.Tensor(X, requires_grad=True)):
        assert type(model.predict(x)) is np.ndarray
        assert_allclose(model.predict(x), expected)
    assert model[1].training
    nn.fit(model, frame, expected, loss=nn.mse, optimizer=nn.SGD(model.parameters(), 0), epochs=1)
    with pytest.raises(ValueError, match="order"):
        model.predict(frame[list("cba")])

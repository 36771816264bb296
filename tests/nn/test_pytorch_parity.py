"""Layers, optimisers and losses give the same results as PyTorch's."""

import importlib.util

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nn
import tinygrad_es as tg
from nn.layers import ACTIVATIONS

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(8, 3)), RNG.dirichlet([1, 1], 8)


@pytest.fixture(scope="module")
def torch(require_dependency):
    require_dependency(importlib.util.find_spec("torch"), "PyTorch")
    return importlib.import_module("torch")


def convert_to_pytorch(torch, model, path):
    from safetensors.torch import load_file

    nn.save(model, path)
    layers = [
        torch.nn.Linear(*layer.weight.shape)
        if isinstance(layer, nn.Linear)
        else getattr(torch.nn, type(layer).__name__)(*[-1] * isinstance(layer, nn.Softmax))
        for layer in model
    ]
    torch_model = torch.nn.Sequential(*layers).double()
    torch_model.load_state_dict(load_file(path))
    return torch_model


@pytest.mark.parametrize(
    "activation", [activation for activation in ACTIVATIONS if activation != "bipolar_sigmoid"]
)
def test_saved_mlp_gives_same_outputs_in_pytorch(torch, activation, tmp_path):
    model = nn.MLP([3, 3, 5, 2], [activation] * 3, seed=0)
    model[0].bias.data += 0.3
    torch_model = convert_to_pytorch(torch, model, tmp_path / "m.safetensors")
    assert_allclose(model(X).data, torch_model(torch.tensor(X)).detach(), atol=1e-12)


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.01}),
        ("Adam", {}),
        ("Adam", {"betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    ],
)
def test_optimizer_trajectory_matches_pytorch(torch, name, options, is_compiled, tmp_path):
    model = nn.MLP([3, 5, 2], "tanh", seed=0)
    torch_model = convert_to_pytorch(torch, model, tmp_path / "m.safetensors")
    optimizer = getattr(torch.optim, name)(torch_model.parameters(), lr=0.05, **options)
    loss = nn.mse if is_compiled else lambda p, t: nn.mse(p, t)
    step = nn.train_step(model, loss, getattr(nn, name)(model.parameters(), lr=0.05, **options))
    for _ in range(100):
        optimizer.zero_grad()
        value = torch.nn.functional.mse_loss(torch_model(torch.tensor(X)), torch.tensor(Y))
        value.backward()
        optimizer.step()
        assert step(X, Y) == pytest.approx(value.item(), abs=1e-9)
    for key, array in model.state_dict().items():
        assert_allclose(array, torch_model.state_dict()[key], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("loss_function", "name", "target"),
    [
        (nn.mse, "mse_loss", Y),
        (nn.bce, "binary_cross_entropy", Y),
        (nn.bce_with_logits, "binary_cross_entropy_with_logits", Y),
        (nn.cross_entropy, "cross_entropy", Y),
        (nn.cross_entropy, "cross_entropy", Y.argmax(1)),
    ],
)
def test_loss_values_and_gradients_match_pytorch(torch, loss_function, name, target):
    prediction = torch.tensor(Y[::-1].copy(), requires_grad=True)
    expected = getattr(torch.nn.functional, name)(prediction, torch.tensor(target))
    expected.backward()
    value, gradient = tg.value_and_grad(loss_function)(Y[::-1], target)
    assert value == pytest.approx(expected.item(), abs=1e-12)
    assert_allclose(gradient, prediction.grad, atol=1e-12)

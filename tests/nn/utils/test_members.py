"""A layer is found in any container, or else an error is raised."""

import collections
import dataclasses
import functools
import types

import numpy as np
import pytest
from numpy.testing import assert_equal

import nn
import tinygrad_es as tg

X = np.ones((2, 1))


@dataclasses.dataclass(frozen=True, slots=True)
class FrozenRecord:
    layer: object


class PlainRecord:
    def __init__(self, layer):
        self.layer = layer


class ContainerModel(nn.Module):
    def __init__(self, wrap_layer, seed=0):
        self.head, self.container = nn.Linear(1, 1, seed=0), wrap_layer(nn.Linear(1, 1, seed=seed))

    def forward(self, x):
        return self.modules()[-1](self.head(x))


def fit_model(model):
    return nn.fit(model, X, X, loss=nn.mse, optimizer=nn.SGD(model.parameters(), 0.1), epochs=2)


@pytest.mark.parametrize(
    ("wrap_layer", "key"),
    [
        (lambda layer: frozendict(a=layer), "a"),  # noqa: F821
        (lambda layer: types.MappingProxyType({"a": layer}), "a"),
        (lambda layer: collections.UserDict(a=layer), "a"),
        (lambda layer: collections.deque([layer]), "0"),
        (lambda layer: types.SimpleNamespace(a=[layer]), "a.0"),
        (FrozenRecord, "layer"),
        (PlainRecord, "layer"),
    ],
)
def test_layer_in_container_is_trained_and_saved(wrap_layer, key, tmp_path):
    model, other_model = ContainerModel(wrap_layer), ContainerModel(wrap_layer, seed=1)
    initial_weight = model.state_dict()[f"container.{key}.weight"]
    fit_model(model)
    assert model.state_dict()[f"container.{key}.weight"] != initial_weight
    nn.save(model, tmp_path / "weights")
    other_model.load_state_dict(nn.read_state_dict(tmp_path / "weights"))
    assert_equal(other_model.predict(X), model.predict(X))


@pytest.mark.parametrize(
    "wrap_layer",
    [
        lambda layer: {layer},
        lambda layer: lambda x: layer(x),
        lambda layer: functools.partial(layer),
        lambda layer: layer.forward,
        lambda layer: np.array([layer, None]),
    ],
)
@pytest.mark.parametrize("operation", [fit_model, nn.Module.state_dict])
def test_layer_without_key_is_rejected(wrap_layer, operation):
    with pytest.raises(ValueError, match=r"container.*neither trained nor saved"):
        operation(ContainerModel(wrap_layer))


def test_object_referring_to_model_is_not_searched():
    model = nn.Linear(1, 1)
    model.trainer = types.SimpleNamespace(model=model, teacher=nn.Linear(1, 1))
    assert list(model.state_dict()) == ["weight", "bias"]


def test_state_dict_without_container_tensors_loads_after_merge():
    model = nn.Linear(1, 1, seed=0)
    stored = nn.Linear(1, 1, seed=1).state_dict()
    model.constants = FrozenRecord(tg.Tensor(2.0))
    model.load_state_dict(model.state_dict() | stored)
    assert_equal(model.state_dict(), stored | {"constants.layer": 2})

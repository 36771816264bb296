"""Which of a module's plain attributes are saved."""

import numpy as np
import pytest
from numpy.testing import assert_equal
from support.training import X, Y

import nn
import tinygrad_es as tg


class Centering(nn.Module):
    def __init__(self, convert):
        self.linear, self.mean, self.convert = nn.Linear(3, 1, seed=0), convert([0.0]), convert

    def forward(self, x):
        h = self.linear(x)
        if self.training:
            self.mean = self.convert(h.data.mean(0))
        return h - self.mean


@pytest.mark.parametrize("convert", [np.array, tg.Tensor])
def test_running_mean_in_plain_attribute_is_saved(convert, tmp_path):
    model, restored = Centering(convert), Centering(convert)
    model(X)
    nn.save(model, tmp_path / "m")
    restored.load_state_dict(nn.read_state_dict(tmp_path / "m"))
    assert_equal(restored.predict(X), model.predict(X))
    assert type(restored.mean) is type(model.mean)


def test_state_without_array_key_loads():
    Centering(np.array).load_state_dict({"linear.weight": np.ones((1, 3)), "linear.bias": [0]})


class Recurrent(nn.Module):
    def __init__(self, initial_state=None, detaches=True):
        self.linear, self.h, self.detaches = nn.Linear(3, 1, seed=0), initial_state, detaches

    def forward(self, x):
        h = (self.linear(x) + (0 if self.h is None else self.h)).tanh()
        self.h = h.detach() if self.detaches else h
        return h


@pytest.mark.parametrize("initial_state", [None, tg.zeros((1, 1))])
@pytest.mark.parametrize("style", ["in_forward", "in_loop", "after_reset"])
def test_detached_state_is_not_a_parameter(initial_state, style, tmp_path):
    model, restored = Recurrent(initial_state, style != "in_loop"), Recurrent(initial_state)
    if style == "after_reset":
        model.h = tg.zeros((10, 1))
    model(X)
    model.h = model.h.detach()
    assert len(model.parameters()) == len(restored.parameters())
    with pytest.warns(UserWarning, match=r"\['h'\] are not saved.*register_buffer"):
        nn.save(model, tmp_path / "m")
    restored.load_state_dict(nn.read_state_dict(tmp_path / "m"))


def test_tensor_assigned_outside_forward_is_a_parameter():
    model = Recurrent()
    model.scale = tg.Tensor(2.0)
    assert "scale" in dict(model.named_parameters())


def test_array_inside_container_is_reported(tmp_path):
    model = Recurrent()
    model.statistics = {"mean": np.zeros(3)}
    with pytest.warns(UserWarning, match="statistics"):
        nn.save(model, tmp_path / "m")


def test_undetached_state_warns_once_graph_spans_updates():
    model = Recurrent(detaches=False)
    optimizer = nn.SGD(model.parameters(), 0.1)

    def run_step():
        nn.mse(model(X), Y).backward()
        optimizer.step()

    for _ in range(3):
        run_step()
    with pytest.warns(RuntimeWarning, match=r"earlier steps.*h\.detach\(\)") as records:
        run_step()
    assert records[0].filename == __file__

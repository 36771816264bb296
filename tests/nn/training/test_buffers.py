"""Buffers in eager, compiled and native steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from support.training import X, Y, fit_model

import nn
import tinygrad_es as tg

UPDATE_STYLES = ("assigned", "no_grad", "in_place", "indexed", "undetached")


class RunningMeans(nn.Module):
    def __init__(self):
        self.linear = nn.Linear(3, 1, seed=0)
        for name in UPDATE_STYLES:
            self.register_buffer(name, np.zeros(1))
        self.register_buffer("count", 0)
        self.unused_iterator = iter([])  # it could not be guarded
        self.register_buffer("mask", np.array([True]), persistent=False)

    def forward(self, x):
        h = self.linear(x)
        y, mean = tg.where(self.mask, h - self.assigned, 0), h.mean(0)
        self.assigned = 0.9 * self.assigned + 0.1 * mean.detach()
        with tg.no_grad():
            self.no_grad = 0.9 * self.no_grad + 0.1 * mean
            self.in_place *= 0.9
            self.in_place += 0.1 * mean
            self.indexed[:] = 0.9 * self.indexed + 0.1 * mean
        self.undetached += 0.1 * (mean - self.undetached)
        self.count += 1
        return y


def make_step(model, **options):
    return nn.train_step(model, nn.mse, nn.SGD(model.parameters(), 0.1), **options)


def test_every_update_style_compiles_and_follows_external_changes(backend):
    step = make_step(model := RunningMeans(), compile=True)
    expected_mean = 0
    for index in range(12):
        if index in (5, 7):
            expected_mean = index
            for name in UPDATE_STYLES:
                if index == 5:
                    getattr(model, name).data[...] = index
                else:
                    setattr(model, name, [index])
        h = model.linear.predict(X)
        assert step(X, Y) == pytest.approx(np.mean((h - expected_mean - Y) ** 2))
        expected_mean = 0.9 * expected_mean + 0.1 * h.mean()
        assert_allclose([getattr(model, name).item() for name in UPDATE_STYLES], expected_mean)
    assert "eagerly" not in repr(step) and model.count.item() == 12
    assert list(model.state_dict()) == ["linear.weight", "linear.bias", *UPDATE_STYLES, "count"]
    assert len(model.parameters()) == 2


@pytest.mark.parametrize("warmup_steps", [0, 4], ids=["eager", "compiled"])
def test_failed_step_leaves_buffers_unchanged(backend, warmup_steps):
    step = make_step(model := nn.Sequential(nn.Linear(3, 1, seed=0), nn.BatchNorm1d(1)))
    for _ in range(warmup_steps):
        step(X, Y)
    state = model.state_dict()
    with pytest.raises(FloatingPointError):
        step(X, Y * np.nan)
    assert_equal(model.state_dict(), state)


def test_fit_updates_buffers_once_per_completed_step(backend):
    fit_model(model := RunningMeans(), batch_size=2, epochs=3, validation=(X, Y), compile=True)
    assert model.count.item() == 15
    with pytest.raises(FloatingPointError):
        fit_model(model, y=Y * 1e150, lr=1e300)
    assert model.count.item() == 15


def test_compiled_batch_norm_follows_mode():
    step = make_step(model := nn.Sequential(nn.Linear(3, 1, seed=0), nn.BatchNorm1d(1)))
    for is_training in (True, False):
        model.train(is_training)
        for _ in range(4):
            step(X, Y)
    assert model[1].num_batches_tracked.item() == 4


class StatefulCell(nn.Module):
    def __init__(self, initial_state):
        self.cell = nn.RNNCell(3, 1, seed=0)
        self.register_buffer("h", initial_state, persistent=False)

    def forward(self, x):
        self.h = self.cell(x, self.h)
        return self.h


def test_buffer_passes_gradient_within_a_step_only():
    step = make_step(StatefulCell(None), compile=True)
    cell, h = nn.RNNCell(3, 1, seed=0), None
    optimizer = nn.SGD(cell.parameters(), 0.1)
    for _ in range(6):
        optimizer.zero_grad()
        (loss := nn.mse(h := cell(X, h), Y)).backward()
        optimizer.step()
        h = h.detach()
        assert step(X, Y) == pytest.approx(loss.item())
    assert "eagerly" not in repr(step)


def test_growing_buffer_stays_eager():
    class OutputLog(nn.Module):
        def __init__(self):
            self.linear = nn.Linear(3, 1)
            self.register_buffer("log", np.zeros((1, 1)))

        def forward(self, x):
            self.log = np.concatenate([self.log, (h := self.linear(x)).detach()])
            return h

    step = make_step(model := OutputLog(), compile=True)
    for _ in range(5):
        step(X, Y)
    assert model.log.shape == (51, 1) and "eagerly" in repr(step)


@pytest.mark.parametrize(
    ("name", "value"), [("a.b", 0), ("forward", 0), ("w", tg.Tensor(1, requires_grad=True))]
)
def test_invalid_buffer_is_rejected(name, value):
    with pytest.raises(ValueError, match=name):
        nn.Module().register_buffer(name, value)

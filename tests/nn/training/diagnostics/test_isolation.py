"""`check_training` changes nothing."""

import pickle

import numpy as np
import pytest

import nn
import tinygrad_es as tg

X, Y = np.split(np.random.default_rng(0).normal(size=(20, 3)), [2], axis=1)
NOISE_RNG = np.random.default_rng(0)


class Stateful(nn.Module):
    def __init__(self):
        self.body = nn.Sequential(nn.Linear(2, 4, seed=0), nn.Dropout(seed=0), nn.Linear(4, 1))
        self.call_count, self.history, self.mean = 0, {"sizes": []}, np.zeros(2)
        self.total, self.max_calls = tg.zeros(2), np.inf

    def forward(self, x):
        self.call_count += 1
        self.history["sizes"].append(len(x))
        self.mean += x.mean(0)
        self.total += 1
        x += NOISE_RNG.normal(0, 0.01, x.shape)
        self.output = self.body(x)
        if self.call_count > self.max_calls:
            raise RuntimeError("max_calls exceeded")
        return self.output


@pytest.mark.parametrize("max_calls", [np.inf, 5])
def test_all_state_is_restored_even_after_an_error(max_calls):
    model = Stateful()
    optimizer = nn.Adam(model.parameters(), 100)
    nn.mse(model(X.copy()), Y).backward()
    optimizer.step()
    del model.output
    model.eval().max_calls = max_calls

    def serialize_state():
        return pickle.dumps((model, optimizer, X, NOISE_RNG))

    serialize_state()  # the first read of `.grad` copies it
    expected, gradient = serialize_state(), model.body[0].weight.grad
    if max_calls < np.inf:
        with pytest.raises(RuntimeError, match="max_calls"):
            nn.check_training(model, X, Y, nn.mse, optimizer)
    else:
        nn.check_training(model, X, Y, nn.mse, optimizer)
    assert serialize_state() == expected
    assert model.body[0].weight.grad is gradient


@pytest.mark.usefixtures("backend")
def test_check_in_a_callback_does_not_change_training():
    def train_model(should_check):
        model = nn.Sequential(nn.Linear(2, 4, seed=0), nn.Dropout(seed=0), nn.Linear(4, 1, seed=0))
        optimizer = nn.Adam(model.parameters(), 0.01)

        def check_model(history):
            if should_check and len(history.loss) % 4 == 0:
                nn.check_training(model, X, Y, nn.mse, optimizer)

        options = {"loss": nn.mse, "optimizer": optimizer, "callback": check_model}
        return nn.fit(model, X, Y, epochs=10, **options).loss

    assert train_model(True) == pytest.approx(train_model(False), rel=1e-12)

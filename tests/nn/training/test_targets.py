"""Vector and column targets."""

import numpy as np
import pandas as pd
import pytest
from support.training import X, Y

import nn

pytestmark = pytest.mark.usefixtures("backend")


CUSTOM_LOSSES = {
    "built-in": nn.mse,
    "wrapped": lambda p, t: nn.mse(p, t),
    "for a column": lambda p, t: ((p - t) ** 2).mean(),
    "for a vector": lambda p, t: ((p[:, 0] - t) ** 2).mean(),
    "makes its own column": lambda p, t: ((p - t[:, None]) ** 2).mean(),
    "some rows": lambda p, t: ((p[5:, 0] - t[5:]) ** 2).mean(),
    "some rows of a column": lambda p, t: ((p[5:] - t[5:]) ** 2).mean(),
    "a weight for each row": lambda p, t: (np.ones(50) * (p.ravel() - t) ** 2).mean(),
}


@pytest.mark.parametrize("loss", CUSTOM_LOSSES.values(), ids=CUSTOM_LOSSES)
@pytest.mark.parametrize("convert", [np.ravel, np.copy, pd.DataFrame])
@pytest.mark.parametrize("trial_rows", [20, 512])
def test_fit_and_train_step_pair_each_target_with_its_row(loss, convert, trial_rows, monkeypatch):
    monkeypatch.setattr(nn.training.targets, "MAX_TRIAL_ROWS", trial_rows)
    x = np.linspace(-1, 1, 50)[:, None]
    fit_layer, step_layer = nn.Linear(1, 1, seed=0), nn.Linear(1, 1, seed=0)
    y, optimizer = convert(3 * x), nn.SGD(fit_layer.parameters(), 0.6)
    history = nn.fit(fit_layer, x, y, loss=loss, optimizer=optimizer, epochs=60, validation=(x, y))
    step = nn.train_step(step_layer, loss, nn.SGD(step_layer.parameters(), 0.6))
    assert [step(x, y) for _ in range(60)] == pytest.approx(history.loss)
    assert step_layer.weight.item() == pytest.approx(3) and history.val_loss[-1] < 1e-12


def test_loss_with_matching_layout_runs_once_per_step():
    model, calls = nn.Linear(3, 1), []
    step = nn.train_step(
        model, lambda p, t: calls.append(1) or nn.mse(p, t), nn.SGD(model.parameters(), 0.1)
    )
    for _ in range(3):
        step(X, Y[:, :1])
    assert len(calls) == 3

"""The training loop and its history."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.training import LABELS, X, Y, fit_model, make_mlp

import nn

pytestmark = pytest.mark.usefixtures("backend")


def test_history_loss_is_mean_over_examples_before_update():
    model = make_mlp()
    initial_loss = nn.mse(model(X), Y).item()
    assert fit_model(model, lr=0, batch_size=4).loss == pytest.approx([initial_loss] * 5)
    assert fit_model(model).loss[0] == pytest.approx(initial_loss)


def test_fit_shuffles_reproducibly_from_seed():
    losses, same_seed, other_seed = (
        fit_model(make_mlp(), batch_size=3, seed=seed).loss for seed in (1, 1, 2)
    )
    assert losses == same_seed != other_seed
    assert (
        fit_model(make_mlp(), batch_size=3, shuffle=False, seed=1).loss
        == fit_model(make_mlp(), batch_size=3, shuffle=False).loss
    )


def test_fit_preserves_float32_dtype():
    model = make_mlp(dtype=np.float32)
    fit_model(
        model, optimizer=nn.Adam(model.parameters(), np.float64(0.1), weight_decay=np.float64(0.1))
    )
    assert {
        nn.mse(model(X), Y).dtype,
        *(array.dtype for parameter in model.parameters() for array in (parameter, parameter.grad)),
    } == {np.dtype("float32")}


def test_fit_records_validation_metrics_and_stops_on_callback():
    model = nn.Sequential(nn.Linear(3, 3, seed=0), nn.Dropout(0.5, seed=0)).eval()
    history = fit_model(
        model,
        y=LABELS,
        loss=nn.cross_entropy,
        validation=(X[:4], np.eye(3)[LABELS[:4]]),
        callback=lambda history: len(history.loss) == 3,
    )
    assert len(history.loss) == len(history.val_accuracy) == 3 and not model[1].training
    assert history.val_accuracy[-1] == (model(X[:4]).argmax(1) == LABELS[:4]).mean()
    assert history.val_loss[-1] == pytest.approx(nn.cross_entropy(model(X[:4]), LABELS[:4]).item())
    assert fit_model(make_mlp()).accuracy == []


def test_second_fit_validates_targets_against_modified_model():
    model = nn.MLP([3, 4, 1], seed=0)
    optimizer = nn.SGD(model.parameters(), 0.1)
    fit_model(model, y=Y[:, 0], optimizer=optimizer)
    model.layers[2] = nn.Linear(4, 3)
    assert fit_model(model, y=X, optimizer=optimizer).loss


def test_fit_rejects_optimizer_of_another_model():
    with pytest.raises(RuntimeError, match="no parameter has a gradient"):
        fit_model(make_mlp(), optimizer=nn.SGD(make_mlp().parameters(), 0.1))


def test_piped_fit_imports_only_numpy_and_prints_nothing():
    script = """
import sys, numpy.random
sys.modules["llvmlite"] = None
before = set(sys.modules)
from nn import *
import nn
nn.training.progress.DELAY_SECONDS = 0
m = nn.MLP([1, 1]); nn.fit(m, [1, 2], [1, 2], loss=nn.mse, optimizer=nn.SGD(m.parameters(), 0.1))
new = {name.split('.')[0] for name in set(sys.modules) - before}
print(sorted(new - sys.stdlib_module_names - {'numpy', '_missing_stdlib_info'}))"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("['nn', 'tinygrad_es']\n", "")


@pytest.mark.parametrize("batch_size", [None, 1, 3])
def test_history_accuracy_uses_outputs_before_update(batch_size):
    multiclass_model, binary_model = make_mlp(3), make_mlp()
    history = fit_model(
        multiclass_model, y=LABELS, loss=nn.cross_entropy, lr=0, batch_size=batch_size
    )
    assert history.accuracy == [(multiclass_model(X).argmax(1) == LABELS).mean()] * 5
    history = fit_model(binary_model, y=Y > 0, loss=nn.bce_with_logits, lr=0, batch_size=batch_size)
    assert history.accuracy == [((binary_model(X) > 0) == (Y > 0)).mean()] * 5


def test_custom_loss_gets_integer_labels_and_only_true_stops_fit():
    def compute_loss(logits, y):
        return -logits.log_softmax()[np.arange(len(y)), y].mean()

    history = fit_model(
        make_mlp(3),
        y=pd.Series(LABELS, dtype="category"),
        loss=compute_loss,
        callback=lambda history: 7,
    )
    assert_allclose(history.loss, fit_model(make_mlp(3), y=LABELS, loss=nn.cross_entropy).loss)


def test_minibatches_do_not_copy_data_set():
    x, model = np.zeros((8000, 500), np.uint8), nn.MLP([500, 2], dtype=np.float32)
    tracemalloc.start()
    fit_model(model, x, x[:, 0], nn.cross_entropy, batch_size=32, epochs=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < x.nbytes / 2


def test_string_loss_or_optimizer_raises_type_error():
    model = nn.MLP([1, 1])
    with pytest.raises(TypeError, match=r"such as nn\.mse"):
        nn.fit(model, [[1]], [1], loss="mse", optimizer=nn.SGD(model.parameters(), 0.1))
    for optimizer in ("adam", nn.Adam):
        with pytest.raises(TypeError, match="make the optimiser first"):
            nn.train_step(model, nn.mse, optimizer)


@pytest.mark.parametrize("compile", [False, True])
def test_fit_names_parameter_without_gradient(compile):
    class DetachedMLP(nn.MLP):
        def forward(self, x):
            return self[2](self[0](x).detach())

    with pytest.raises(RuntimeError, match=r"depend on 0\.weight \(nor on 1 more\).*\.detach"):
        fit_model(DetachedMLP([3, 4, 1]), compile=compile)


def test_fit_allows_parameter_used_in_some_steps():
    class AlternatingModel(nn.Module):
        def __init__(self):
            self.experts, self.call_count = [nn.Linear(3, 1), nn.Linear(3, 1)], 0

        def forward(self, x):
            self.call_count += 1
            return self.experts[self.call_count % 2](x)

    assert len(fit_model(AlternatingModel()).loss) == 5


def test_fit_preserves_print_options_set_by_callback():
    with np.printoptions():
        fit_model(make_mlp(), callback=lambda history: np.set_printoptions(precision=2))
        assert np.get_printoptions()["precision"] == 2

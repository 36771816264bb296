"""Plots of training."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support.training import LABELS, X, fit_model

import nn

pytestmark = pytest.mark.usefixtures("backend")


def test_plots_show_losses_classes_and_deltas():
    model, x = nn.MLP([2, 4, 3], "tanh", seed=0), X[:, :2]
    log = nn.DeltaLog(model, x, LABELS, nn.cross_entropy)
    history = fit_model(model, x, LABELS, nn.cross_entropy, callback=log)
    solution = nn.solve(model, x, LABELS, "cross_entropy")
    assert_allclose(
        log.sizes[-1], [np.sqrt(np.mean(solution[key] ** 2)) for key in ("delta1", "delta2")]
    )
    assert list(nn.plot_deltas(log).lines[0].get_ydata()) == [sizes[1] for sizes in log.sizes]
    assert list(nn.plot_loss(history).lines[0].get_ydata()) == history.loss
    assert nn.plot_boundary(model, x, LABELS).get_legend_handles_labels()[1] == [
        "class 0",
        "class 1",
        "class 2",
    ]


@pytest.mark.parametrize(
    ("w", "b", "activation"),
    [(1, 0, "identity"), (6, -3, "identity"), (1, -0.5, "identity"), (6, -3, "sigmoid")],
)
def test_plot_boundary_infers_threshold_for_labels_and_logits(w, b, activation):
    model = nn.MLP.from_weights([[[w], [0]]], [[b]], [activation])
    ax = nn.plot_boundary(model, [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1])
    assert_allclose(ax.collections[1].get_paths()[0].vertices[:, 0], 0.5, atol=1e-3)


@pytest.mark.parametrize("sizes", [[[0, 0.5], [0, 0.1]], [[1e-30, 2], [0, 1]], [[0, 0], [0, 0]]])
def test_plot_deltas_keeps_a_dead_layer_inside_the_axes(sizes):
    log = nn.DeltaLog(nn.MLP([1, 2, 1], seed=0), [[1]], [[2]], nn.mse)
    log.sizes = sizes
    ax = nn.plot_deltas(log, Figure().add_subplot())
    ax.figure.draw_without_rendering()
    assert 0 in ax.get_yticks()
    for line in ax.lines:
        heights = (ax.transData - ax.transAxes).transform(line.get_xydata())[:, 1]
        assert ((heights > 0) & (heights < 1)).all()

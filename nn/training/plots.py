"""Plots of training. Each returns its matplotlib Axes, and draws on `ax` if that is passed."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tinygrad_es import Tensor
from tinygrad_es.engine import Node, compute_gradients, node_of
from tinygrad_es.locale import add_messages, translate
from tinygrad_es.ops.activations import sigmoid
from tinygrad_es.ops.op import Array

from ..layers import Linear, Sequential
from ..losses import Loss
from ..module import Module
from ..utils.labels import check_label_order
from ..utils.modes import call_in_eval_mode
from .data import as_examples, predict_in_chunks
from .fit import History
from .targets import LossAdapter

add_messages(Path(__file__).with_name("locale"))

# Okabe and Ito's palette, which colour-blind readers can distinguish.
COLORS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000"]
_MARKERS = "os^Dv<>PX*"


def import_pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError:
        raise ImportError('plots need matplotlib: pip install ".[plot]" in the clone') from None
    return plt


def plot_with_zeros(
    ax: Any, curves: Sequence[Array], styles: Sequence[dict[str, Any]]
) -> list[Any]:
    """Plot `curves` against 1, 2, ... on a log scale, and return the lines.

    A log scale has no 0, so if a value is 0, the axis is linear below the least positive one.
    """
    values = np.concatenate([[], *curves])
    positive = values[np.isfinite(values) & (values > 0)]
    if positive.size and not (values == 0).any():
        ax.set_yscale("log")
    elif positive.size:
        low, high = math.floor(np.log10(positive.min())), math.ceil(np.log10(positive.max()))
        low = max(min(low, high - 1), high - 250, -300)  # matplotlib overflows on a wider range
        stride = math.ceil((high - low) / 6)
        ax.set_yscale("symlog", linthresh=10.0**low, linscale=stride)
        ax.set_yticks([0, *(10.0**exponent for exponent in range(low, high + 1, stride))])
        ax.set_ylim(-0.25 * 10.0**low, 1.5 * 10.0**high)
    else:
        ax.set(yticks=[0], ylim=(-0.05, 1))
    return [
        ax.plot(range(1, len(curve) + 1), curve, **style)[0]
        for curve, style in zip(curves, styles, strict=True)
    ]


def _prepare_axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    ax = ax or import_pyplot().subplots(layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_loss(history: History, ax: Any = None, *, lang: str = "en") -> Any:
    """Plot the loss by epoch, and the validation loss if there is one.

    Args:
        history: The result of `fit`.
        ax: The matplotlib Axes to draw on. None creates a figure.
        lang: "en" or "es".

    Returns:
        The Axes.

    Raises:
        ImportError: If matplotlib is not installed.

    Example:
        >>> plot_loss(History(loss=[0.5, 0.3, 0.2])).get_ylabel()
        'loss'
    """
    ax = _prepare_axes(ax, translate(lang, "plot_epoch"), translate(lang, "plot_loss"))
    curves = {"training": (history.loss, "-"), "validation": (history.val_loss, "--")}
    for color, (label, (values, style)) in zip(COLORS, curves.items(), strict=False):
        if values:
            ax.plot(
                range(1, len(values) + 1),
                values,
                style,
                color=color,
                label=translate(lang, f"plot_{label}"),
            )
    all_losses = history.loss + history.val_loss
    if all_losses and 0 < 50 * min(all_losses) < max(all_losses):
        ax.set_yscale("log")
    ax.legend(frameon=False)
    return ax


def _infer_threshold(output: Tensor, labels: Array) -> float:
    """Return one output's decision threshold: midway between the labels, or 0 for a logit."""
    if np.mean((output.data.ravel() - labels) ** 2) < 0.9 * labels.var():
        return float(labels.min() + labels.max()) / 2
    return 0.5 if node_of(output).op is sigmoid else 0.0


def plot_boundary(
    model: Module,
    x: Any,
    y: Any,
    ax: Any = None,
    threshold: float | None = None,
    *,
    lang: str = "en",
) -> Any:
    """Plot the decision regions of a classifier with two inputs, under the examples.

    Args:
        model: The classifier.
        x: The inputs, of shape (examples, 2).
        y: The class labels, or one-hot rows.
        ax: The matplotlib Axes to draw on. None creates a figure.
        threshold: The decision threshold of a single output. The default is 0 for a logit, and
            otherwise midway between the labels.
        lang: "en" or "es".

    Returns:
        The Axes.

    Raises:
        ImportError: If matplotlib is not installed.
        ValueError: If the data is invalid, or `x` does not have two columns.

    Example:
        >>> ax = plot_boundary(Linear(2, 2, seed=0), [[0, 0], [1, 1]], [0, 1])
        >>> ax.get_legend_handles_labels()[1]
        ['class 0', 'class 1']
    """
    check_label_order(model.trained_on_columns or [], getattr(x, "columns", []), "columns", "x")
    x, y = (array.astype(float) for array in as_examples(x, y))
    if x.shape[1:] != (2,):
        raise ValueError(
            f"plot_boundary needs exactly two input features, but x has shape {x.shape}"
        )
    ax = _prepare_axes(ax, "$x_1$", "$x_2$")
    margin = 0.1 * np.ptp(x, axis=0) + 1e-3
    grid = np.meshgrid(*np.linspace(x.min(0) - margin, x.max(0) + margin, 300).T)
    scores = predict_in_chunks(model, np.stack(grid, -1).reshape(-1, 2)).data.reshape(300, 300, -1)
    labels = y.argmax(1) if y.ndim == 2 and y.shape[1] > 1 else y.ravel()
    classes = np.arange(scores.shape[2]) if scores.shape[2] > 1 else np.unique(labels)
    if scores.shape[2] == 1:
        cutoff = (
            _infer_threshold(predict_in_chunks(model, x), labels)
            if threshold is None
            else threshold
        )
        scores = np.concatenate([np.full_like(scores, cutoff), scores], 2)
    for index, label in enumerate(classes[: scores.shape[2]]):
        color, marker = COLORS[index % len(COLORS)], _MARKERS[index % len(_MARKERS)]
        score_margin = scores[..., index] - np.delete(scores, index, 2).max(2)
        if score_margin.max() > 0:
            ax.contourf(*grid, score_margin, [0, score_margin.max()], colors=[color], alpha=0.18)
            ax.contour(*grid, score_margin, [0], colors="#333333", linewidths=1)
        points = x[labels == label].T
        ax.scatter(
            *points,
            c=color,
            marker=marker,
            edgecolors="white",
            label=translate(lang, "plot_class", label=label),
        )
    ax.legend()
    return ax


class DeltaLog:
    """A callback for `fit` that records the root mean square of δ in each layer.

    Args:
        model: The MLP or Sequential being trained.
        x: The inputs on which δ is measured.
        y: Their targets.
        loss: The loss function.

    Attributes:
        sizes: The recorded values, by epoch and then by layer.

    Raises:
        ValueError: If `x` or `y` is invalid.

    Example:
        >>> import nn
        >>> model, x, y = nn.MLP([1, 4, 1], "tanh", seed=0), [[1], [2]], [[2], [4]]
        >>> log = DeltaLog(model, x, y, nn.mse)
        >>> optimizer = nn.SGD(model.parameters(), lr=0.1)
        >>> history = nn.fit(model, x, y, loss=nn.mse, optimizer=optimizer, epochs=3, callback=log)
        >>> np.shape(log.sizes)
        (3, 2)
    """

    def __init__(self, model: Sequential, x: Any, y: Any, loss: Loss) -> None:
        self.model, self.loss_adapter = model, LossAdapter(loss)
        self.x, self.y = as_examples(x, y)
        self.sizes: list[list[float]] = []

    def __call__(self, history: History) -> None:
        h_nodes: list[Node] = []

        def run_forward() -> Tensor:
            output = Tensor(self.x, requires_grad=True).copy()
            for layer in self.model:
                output = layer(output)
                if isinstance(layer, Linear):
                    h_nodes.append(node_of(output))
            return output

        output = call_in_eval_mode(run_forward)
        loss = self.loss_adapter.compute_loss(output, self.y.copy())
        gradients = compute_gradients(node_of(loss))  # not backward(), which would change .grad
        self.sizes.append(
            [len(self.x) * float(np.sqrt(np.mean(gradients[h] ** 2))) for h in h_nodes]
        )


def plot_deltas(log: DeltaLog, ax: Any = None, *, lang: str = "en") -> Any:
    """Plot the size of δ by layer and epoch. Widely separated curves show a vanishing gradient.

    The scale is logarithmic. If a δ is exactly 0, as in a dead layer, the axis extends to 0.

    Args:
        log: The callback that was passed to `fit`.
        ax: The matplotlib Axes to draw on. None creates a figure.
        lang: "en" or "es".

    Returns:
        The Axes.

    Raises:
        ImportError: If matplotlib is not installed.

    Example:
        >>> import nn
        >>> log = DeltaLog(nn.MLP([1, 4, 1], "tanh", seed=0), [[1]], [[2]], nn.mse)
        >>> log(History())
        >>> len(plot_deltas(log).lines)
        2
    """
    ax = _prepare_axes(ax, translate(lang, "plot_epoch"), translate(lang, "plot_delta_size"))
    from matplotlib import colormaps

    curves = np.transpose(log.sizes)
    styles = []
    for t, curve in enumerate(curves, 1):
        color = colormaps["viridis"](0.9 * (t - 1) / max(len(curves) - 1, 1))
        # Curves that are 0 throughout overlap, so the legend identifies them.
        suffix = "" if curve.any() else " = 0"
        styles.append({"color": color, "label": rf"$\delta_{{{t}}}{suffix}$"})
    plot_with_zeros(ax, list(curves[::-1]), styles[::-1])
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax

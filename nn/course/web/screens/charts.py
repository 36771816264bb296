"""The geometry of the Train screen's charts. Coordinates run from 0 to 100, with y downwards."""

import base64
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from nn.backprop.problem import Array
from tinygrad_es.viz import dot

from .datasets import PlanarDataset

LARGE_GRID_SIZE = 44  # pixels per side of the large heatmap
SMALL_GRID_SIZE = 14  # pixels per side of each neuron's heatmap
MAX_DRAWN_WEIGHT = 4.0  # the stroke width is clipped at this magnitude
_SIGN_COLORS = [list(bytes.fromhex(color[1:])) for color in (dot.POSITIVE, dot.NEGATIVE)]


def make_grid(dataset: PlanarDataset, size: int) -> Array:
    """Return the pixel centers of a heatmap in data coordinates, row by row from the top."""
    axis_length = dataset.axis_max - dataset.axis_min
    centers = dataset.axis_min + axis_length * (np.arange(size) + 0.5) / size
    return np.stack(np.meshgrid(centers, centers[::-1]), -1).reshape(-1, 2)


def compute_point_positions(dataset: PlanarDataset) -> list[list[float]]:
    fractions = (dataset.x - dataset.axis_min) / (dataset.axis_max - dataset.axis_min)
    positions: list[list[float]] = (100 * abs(fractions - [0, 1])).round(2).tolist()
    return positions


def encode_heatmaps(values: Array, max_opacity: int) -> list[str]:
    """Return base64 RGBA pixels for each column. Sign sets the color, and magnitude the opacity."""
    normalized = (values / np.maximum(1, abs(values).max(axis=0))).T[..., None]
    colors = np.where(normalized > 0, *_SIGN_COLORS)
    heatmaps = np.dstack([colors, max_opacity * abs(normalized)]).astype(np.uint8)
    return [base64.b64encode(pixels.tobytes()).decode() for pixels in heatmaps]


def compute_neuron_positions(layer_sizes: list[int]) -> list[list[tuple[float, float]]]:
    """Return the (x, y) of each neuron, grouped by layer and starting with the inputs."""
    return [
        [
            (
                round(100 * (t + 0.5) / len(layer_sizes), 1),
                round(50 + 100 * (j - (size - 1) / 2) / max(layer_sizes), 1),
            )
            for j in range(size)
        ]
        for t, size in enumerate(layer_sizes)
    ]


@functools.lru_cache(maxsize=4)
def _build_edge_segments(layer_sizes: tuple[int, ...]) -> list[str]:
    """Return an SVG path segment for each weight, in the order of the flattened matrices."""
    layer_pairs = itertools.pairwise(compute_neuron_positions(list(layer_sizes)))
    return [
        f"M{x1} {y1}L{x2} {y2}"
        for sources, targets in layer_pairs
        for x1, y1 in sources
        for x2, y2 in targets
    ]


def build_edge_paths(weights: list[Array]) -> dict[float, str]:
    """Return one SVG path per quantized weight. A few long paths render faster than many short."""
    layer_sizes = (len(weights[0]), *(w.shape[1] for w in weights))
    flattened = np.concatenate([w.ravel() for w in weights])
    magnitudes = np.clip(np.round(4 * abs(flattened)) / 4, 0.1, MAX_DRAWN_WEIGHT)
    quantized = (np.sign(flattened) * magnitudes).tolist()
    paths: dict[float, str] = {}
    for weight, segment in zip(quantized, _build_edge_segments(layer_sizes), strict=True):
        paths[weight] = paths.get(weight, "") + segment
    return dict(sorted(paths.items(), key=lambda item: abs(item[0])))


def build_boundary_path(h: Array) -> str:
    """Return the contour H = 0 as an SVG path, with a segment in each grid triangle it crosses."""
    z = h.reshape(LARGE_GRID_SIZE, LARGE_GRID_SIZE)
    rows, columns = (np.indices(z.shape) + 0.5) * 100 / LARGE_GRID_SIZE
    corners = np.stack([columns, rows, z], -1)
    a, b, c, d = corners[:-1, :-1], corners[:-1, 1:], corners[1:, 1:], corners[1:, :-1]
    starts = np.concatenate([np.stack([a, b, c], -2), np.stack([a, c, d], -2)]).reshape(-1, 3, 3)
    ends = np.roll(starts, 1, axis=1)
    is_crossed = (starts[..., 2] > 0) != (ends[..., 2] > 0)  # two sides of a triangle, or none
    p, q = starts[is_crossed], ends[is_crossed]
    crossings = p[:, :2] + (q[:, :2] - p[:, :2]) * (p[:, 2] / (p[:, 2] - q[:, 2]))[:, None]
    segments = crossings.reshape(-1, 4).tolist()
    return "".join("M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*segment) for segment in segments)


class LossCurve(NamedTuple):
    points: str  # the attribute of an SVG polyline
    axis_max: float
    min_exponent: int | None  # the power of ten at the lower edge; None on a linear scale from 0


def build_loss_curve(loss_history: list[list[float]]) -> LossCurve:
    """Plot (epoch, loss) pairs. The scale becomes logarithmic once a linear one would look flat."""
    epochs, losses = np.array(loss_history).T
    axis_max, min_exponent = float(f"{max(losses.max(), 1e-9) * 1.06:.1e}"), None
    heights = losses / axis_max
    if losses.min() < axis_max / 100:
        logarithms = np.log10(np.maximum(losses, 1e-300))
        min_exponent = int(np.floor(logarithms.min()))
        heights = (logarithms - min_exponent) / (np.log10(axis_max) - min_exponent)
    positions = np.column_stack([100 * epochs / max(epochs[-1], 1), 100 * (1 - heights)]).tolist()
    return LossCurve(" ".join(f"{x:.1f},{y:.1f}" for x, y in positions), axis_max, min_exponent)


class BarChart(NamedTuple):
    heights: list[float]
    min_exponent: int  # the power of ten at the lower edge
    max_exponent: int


def build_bar_chart(values: list[float]) -> BarChart:
    """Plot `values` on a logarithmic scale that spans at least 0.001 to 1. Zero has no bar."""
    logarithms = [math.log10(value) for value in values if value]
    min_exponent = math.floor(min([-2.5, *logarithms]) - 0.1)
    max_exponent = math.ceil(max([0, *logarithms]))
    heights = [
        100 * (math.log10(value) - min_exponent) / (max_exponent - min_exponent) if value else 0
        for value in values
    ]
    return BarChart([round(height, 1) for height in heights], min_exponent, max_exponent)

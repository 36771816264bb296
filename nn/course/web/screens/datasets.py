"""Two-class training datasets. Coordinates have two decimal places, to suit hand calculation."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nn.backprop.problem import Array

DATASET_NAMES = ("xor", "moons", "circles", "spiral")
POINTS_PER_CLASS = 80


@dataclass(frozen=True, eq=False)
class PlanarDataset:
    x: Array
    y: Array  # a column of 0 and 1
    axis_min: float  # the limits of both axes of the plot
    axis_max: float

    def add_points(self, rows: Sequence[Sequence[float]]) -> PlanarDataset:
        """Return a copy extended with `rows`, each of which is (x₁, x₂, y)."""
        points = np.reshape(rows, (-1, 3))
        x, y = np.vstack([self.x, points[:, :2]]), np.vstack([self.y, points[:, 2:]])
        return replace(self, x=x, y=y)


def _polar_to_cartesian(angle: Array, radius: Array | float) -> Array:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


@functools.cache
def make_dataset(name: str) -> PlanarDataset:
    if name == "xor":
        return PlanarDataset(
            np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.c_[[0.0, 1, 1, 0]], -0.5, 1.5
        )
    fractions = np.linspace(0, 1, POINTS_PER_CLASS)
    if name == "moons":
        first_class = _polar_to_cartesian(np.pi * fractions, 1.6) - [0.8, 0.35]
        classes, noise_std = [first_class, -first_class], 0.16
    elif name == "circles":
        classes = [_polar_to_cartesian(2 * np.pi * fractions, radius) for radius in (2.2, 0.9)]
        noise_std = 0.2
    else:
        roots = np.sqrt(fractions)
        first_class = _polar_to_cartesian(2.5 * np.pi * roots, 0.3 + 2.3 * roots)
        classes, noise_std = [first_class, -first_class], 0.07
    noise = np.random.default_rng(0).normal(0, noise_std, (2 * POINTS_PER_CLASS, 2))
    x = np.vstack(classes) + noise
    return PlanarDataset(x.round(2), np.repeat([0.0, 1.0], POINTS_PER_CLASS)[:, None], -3, 3)

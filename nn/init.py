"""Weight initialisation schemes."""

import math

import numpy as np

from tinygrad_es.ops.op import Array
from tinygrad_es.ops.sampling import make_layer_generator

type Seed = int | np.random.Generator | None


def compute_weight_std(scheme: str, fan_in: int, fan_out: int) -> float:
    """Return the standard deviation. Xavier's and He's preserve the variance across layers."""
    std_by_scheme = {
        "xavier": math.sqrt(2 / (fan_in + fan_out)),
        "he": math.sqrt(2 / fan_in),
        "zero": 0.0,
        "small": 0.1,
        "large": 4.0,
    }
    if scheme not in std_by_scheme:
        raise ValueError(f"init must be one of {list(std_by_scheme)}, not {scheme!r}")
    return std_by_scheme[scheme]


def sample_initial_weights(scheme: str, fan_in: int, fan_out: int, seed: Seed) -> Array:
    """Return a `fan_in` × `fan_out` matrix from a normal distribution with mean 0."""
    std = compute_weight_std(scheme, fan_in, fan_out)
    return make_layer_generator(seed).normal(0, std, (fan_in, fan_out))

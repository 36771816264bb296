"""Random sampling. A program resamples an op's random numbers on each run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .op import Op, Options, Source, Value


def call_forward(
    op: Op, forward: Callable[..., Value], inputs: Sequence[Any], options: Options
) -> Value:
    """Call a forward that may draw random numbers. `Monitor` detects this frame by its code."""
    return forward(*inputs, **options)


def make_layer_generator(seed: Any) -> np.random.Generator:
    """Return the generator of a new layer. `Monitor` detects this frame by its code.

    A traced function may build a layer and replace its initial weights, so these draws are
    refused only if they reach a result.
    """
    return np.random.default_rng(seed)


def _sample_uniform(x: Value, **options: Any) -> Value:
    return call_forward(random_like, lambda x, rng: rng.random(x.shape), [x], options)


random_like = Op("random", _sample_uniform, (), Source.CALL)

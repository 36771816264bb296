"""Random layer problems."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from hypothesis import strategies as st

from nn import backprop
from nn.backprop.functions import LINKS, F

LOSS_NAMES = ["half_sse", "sse", "mse", "bce", "bce_sum", "cross_entropy"]


def make_random_problem(sizes, activations, loss, example_count, seed):
    rng = np.random.default_rng(seed)
    sizes = [*sizes[:-1], max(sizes[-1], 2)] if loss == "cross_entropy" else sizes
    activations = (
        [*activations[:-1], rng.choice([LINKS[loss], "identity"])] if loss in LINKS else activations
    )
    layers = [
        backprop.Layer(
            rng.uniform(-1, 1, shape),
            rng.uniform(-1, 1, shape[1]) if rng.random() < 0.7 else None,
            str(activation),
        )
        for shape, activation in zip(pairwise(sizes), activations, strict=True)
    ]
    y = (
        rng.dirichlet(np.ones(sizes[-1]), example_count)
        if loss == "cross_entropy"
        else rng.random((example_count, sizes[-1]))
    )
    return backprop.Problem(
        rng.uniform(-1, 1, (example_count, sizes[0])), y, tuple(layers), 0.3, loss
    )


@st.composite
def generate_problems(draw, depth=6, width=4):
    """Draw a problem of at most `depth` layers, each of at most `width` neurons."""
    sizes = draw(st.lists(st.integers(1, width), min_size=2, max_size=depth + 1))
    activations = [draw(st.sampled_from(list(F))) for _ in sizes[1:]]
    return make_random_problem(
        sizes,
        activations,
        draw(st.sampled_from(LOSS_NAMES)),
        draw(st.integers(1, 4)),
        draw(st.integers(0, 2**32)),
    )


def randomize_options(problem, rng):
    """Return `problem` with random conventions and training options."""
    layers = [
        replace(layer, has_threshold=layer.b is not None and rng.random() < 0.4)
        for layer in problem.layers
    ]
    return replace(
        problem,
        layers=tuple(layers),
        mode=str(rng.choice(["batch", "online"])),
        epochs=int(rng.choice([1, 1, 2, 3])),
        momentum=float(rng.choice([0, 0.5, 0.9])),
        l2=float(rng.choice([0, 0, 0.2])),
        update_biases=rng.random() < 0.8,
        delta_sign=str(rng.choice(["minus", "plus"])),
        w_layout=str(rng.choice(["inputs_by_outputs", "outputs_by_inputs"])),
    )

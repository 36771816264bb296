"""The random draws and caught errors that the monitor reports to `to_program`."""

import contextlib
import functools
import itertools
import random

import numpy as np
import pytest
import scipy.stats

import nn
import tinygrad_es as tg

pytestmark = pytest.mark.usefixtures("backend")
GENERATOR = np.random.default_rng(0)
NOISE = (GENERATOR.normal() for _ in itertools.count())


@pytest.mark.parametrize(
    "draw_number",
    [
        lambda: np.random.normal(),
        lambda: random.random(),
        lambda: GENERATOR.normal(),
        lambda: next(NOISE),
        lambda stream=iter(GENERATOR.normal, None): next(stream),
        lambda create=functools.cache(np.random.default_rng): create(0).normal(),
        lambda: np.random.default_rng().normal(),
        lambda: scipy.stats.norm.rvs(),
        lambda: tg.grad(tg.define_op("o", abs, lambda g, y, x: g * GENERATOR.normal()))(1.0),
    ],
)
def test_to_program_rejects_random_draw(draw_number):
    with pytest.raises(RuntimeError, match="draws random numbers"):
        tg.to_program(lambda x: x + draw_number(), 1.0)


def test_random_ops_resample_on_each_call_and_seeded_draw_is_constant():
    random_op = tg.define_op("random", lambda x: x + (GENERATOR.random() < 0.05), lambda g, y, x: g)
    for function in (nn.Dropout(0.5, seed=0), random_op):
        program = tg.to_program(function, 1.0)
        assert len({float(program(1.0)) for _ in range(200)}) == 2
    seeded_program = tg.to_program(lambda x: x + np.random.default_rng(1).normal(), 1.0)
    assert seeded_program(0.0) == np.random.default_rng(1).normal()


def test_to_program_rejects_caught_tracing_error():
    def normalize_by_maximum(x):
        with contextlib.suppress(RuntimeError):
            x = x / x.max().item()
        return x

    with pytest.raises(RuntimeError, match="caught an error"):
        tg.to_program(normalize_by_maximum, [1.0, 2.0])


def test_to_program_rejects_random_initial_weights_only_if_they_are_used():
    def apply_weights(w):
        layer = nn.Linear(2, 1)
        layer.weight = w
        return layer(np.ones((1, 2))).sum()

    assert tg.to_program(tg.grad(apply_weights), np.ones((2, 1)))([[3], [4]]).tolist() == [[1], [1]]
    with pytest.raises(RuntimeError, match="a new layer or generator with no seed"):
        tg.to_program(lambda x: nn.Linear(2, 1)(x), np.ones(2))

"""The reference step on the recorded graph, against the textbook's δ method."""

from dataclasses import replace

import numpy as np
import pytest
from support.lab_programs import sample_normal

from nn.backprop import Layer, Problem, deltas
from nn.backprop.functions import LINKS, F
from nn.course.lab.reference import ReferenceStep
from nn.course.problems.quantities import Quantity
from tinygrad_es.locale import LANGUAGES, load_catalog


def make_problem(activation, loss):
    x, w1, b1, w2, b2 = sample_normal((3, 3), (3, 3), 3, (3, 3), 3)
    layers = Layer(w1, b1, activation), Layer(w2, b2, LINKS.get(loss, activation))
    return Problem(x, np.eye(3), layers, 0.1, loss)


@pytest.mark.parametrize("loss", ["half_sse", "sse", "mse", *LINKS])
@pytest.mark.parametrize("activation", F)
@pytest.mark.parametrize("batch", ["mean", "online"])
def test_reference_step_matches_delta_method(activation, loss, batch):
    problem = make_problem(activation, loss)
    *_, solution = deltas.updates(replace(problem, mode="online" if batch == "online" else "batch"))
    increments = ReferenceStep(problem, batch).expected
    for t, (old, new) in enumerate(zip(problem.layers, solution.updated.layers, strict=True), 1):
        np.testing.assert_allclose(old.w + increments[Quantity("dw", t)], new.w, atol=1e-12)
        np.testing.assert_allclose(old.b + increments[Quantity("db", t)], new.b, atol=1e-12)


@pytest.mark.parametrize("loss", ["half_sse", "cross_entropy"])
@pytest.mark.parametrize("activation", F)
def test_catalog_mistakes_run_and_have_messages(activation, loss):
    reference = ReferenceStep(make_problem(activation, loss))
    for mistake in reference.distinct_mistakes:
        increments = reference.compute_increments(mistake)
        assert all(
            increments[key].shape == value.shape for key, value in reference.expected.items()
        )
        assert all(f"mistake_{mistake.id}" in load_catalog(lang) for lang in LANGUAGES)

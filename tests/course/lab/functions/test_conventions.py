"""The test networks of a convention."""

import numpy as np
import pytest

from nn.backprop.functions import F
from nn.course.lab.functions.conventions import Convention, make_reference


def list_references(activations, depth):
    convention = Convention(
        activations, depth, True, "half_sse", "inputs_by_outputs", "rows", "increments"
    )
    specs = convention.iterate_network_specs()
    return [make_reference(spec, "half_sse", "mean", "increments") for spec in specs]


@pytest.mark.parametrize("depth", [None, 1, 8])
@pytest.mark.parametrize("name", F)
def test_make_network_moves_every_parameter(name, depth):
    smallest_increments = [
        min(abs(increment).max() for increment in reference.expected.values())
        for reference in list_references((name, (name, name)), depth)
    ]
    # Gradients vanish in seven narrow softmax layers, so there some networks must suffice.
    aggregate = max if (name, depth) == ("softmax", 8) else min
    assert aggregate(smallest_increments) > 1e-3


@pytest.mark.parametrize(
    "sizes", [(2, 2, 1), (2, 2, 2), (2, 3, 1), (2, 4, 1), (3, 2, 1), (3, 4, 1)]
)
def test_fixed_size_networks_test_both_branches_of_every_relu(sizes):
    references = list_references(("relu",), sizes)
    h = np.vstack([reference.graph.layers[1].h.value[:1] for reference in references])
    assert (h > 0).any(axis=0).all() and (h < 0).any(axis=0).all()

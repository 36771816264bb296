"""The multilayer perceptron."""

import pytest

import nn

pytestmark = pytest.mark.usefixtures("backend")


def test_mlp_names_parameters_and_lists_them_in_repr():
    model = nn.MLP([3, 2, 1], ["elu", "sigmoid"], bias=[True, False], seed=0)
    assert [p.name for p in model.parameters()] == ["W1", "B1", "W2"]
    assert all(
        fragment in str(model)
        for fragment in ("Linear(3 → 2)", "W2 (2, 1)", "ELU", "10 parameters")
    )

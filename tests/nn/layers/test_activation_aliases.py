"""Alternative names of the activations."""

import nn


def test_mlp_accepts_matlab_activation_names():
    model = nn.MLP([1, 1, 1, 1], ["logsig", "tansig", "purelin"])
    assert [model[index].name for index in (1, 3, 5)] == ["sigmoid", "tanh", "identity"]

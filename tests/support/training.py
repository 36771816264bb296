"""A small data set and model for the tests of training."""

import numpy as np

import nn

RNG = np.random.default_rng(0)
X, Y, LABELS = RNG.normal(size=(10, 3)), RNG.normal(size=(10, 1)), RNG.integers(0, 3, 10)


def fit_model(model, x=X, y=Y, loss=nn.mse, lr=0.1, **options):
    options = {"epochs": 5, "optimizer": nn.SGD(model.parameters(), lr)} | options
    return nn.fit(model, x, y, loss=loss, **options)


def make_mlp(output_count=1, **options):
    return nn.MLP([3, 4, output_count], "tanh", seed=0, **options)

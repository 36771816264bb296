"""Find the missing term in a hand-written gradient of batch norm."""

import numpy as np

import tinygrad_es as tg


def forward(x, gamma):  # batch norm
    mu = x.mean(axis=0)
    std = np.sqrt(((x - mu) ** 2).mean(axis=0) + 1e-5)
    xhat = (x - mu) / std
    return gamma * xhat, (xhat, std, gamma)


def backward(dout, cache):  # one term of dx is missing
    xhat, std, gamma = cache
    g = dout * gamma
    return (g - xhat * (g * xhat).mean(axis=0)) / std, (dout * xhat).sum(axis=0)


report = tg.check_backward(forward, backward, np.arange(12.0).reshape(4, 3), np.ones(3))
print(report)

"""Check one step of a network that you wrote yourself. This one has a bug."""

import numpy as np

import nn


def sigmoid(h):
    return 1 / (1 + np.exp(-h))


class Network:
    """Two layers and no biases, with an update in place."""

    def __init__(self, inputs=2, hidden=4, outputs=1):
        rng = np.random.default_rng(0)
        self.W1 = rng.normal(size=(inputs, hidden))
        self.W2 = rng.normal(size=(hidden, outputs))

    def train(self, x, y, lr):
        a1 = sigmoid(x @ self.W1)
        a2 = sigmoid(a1 @ self.W2)
        delta2 = (y - a2) * a2 * (1 - a2)
        self.W2 += lr * a1.T @ delta2
        delta1 = delta2 @ self.W2.T * a1 * (1 - a1)
        self.W1 += lr * x.T @ delta1


x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0], [1], [1], [0]])
network = Network()
before = [network.W1.copy(), network.W2.copy()]
network.train(x, y, lr=0.5)
result = nn.check_update(x, y, before, [network.W1, network.W2], "sigmoid", lr=0.5)
print(result)
assert result.mistakes == ["updated_weights"]

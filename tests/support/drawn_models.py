"""Models for the tests of overviews."""

import numpy as np

import nn
import tinygrad_es as tg


class Residual(nn.Module):
    def __init__(self, seed):
        self.fc1, self.fc2 = nn.Linear(8, 9, seed=seed), nn.Linear(9, 8, seed=seed)

    def forward(self, x):
        return x + self.fc2(self.fc1(x).tanh())


class ResidualNetwork(nn.Module):
    def __init__(self, connect_stem=lambda x: x):
        self.stem, self.head = nn.Linear(3, 8, seed=0), nn.Linear(8, 1, seed=0)
        self.blocks = [Residual(seed) for seed in range(12)]
        self.connect_stem = connect_stem

    def forward(self, x):
        x = self.connect_stem(self.stem(x))
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def run_backward(model):
    loss = model(np.ones((7, 3))).sum()
    loss.backward()
    return loss


def build_irregular_loss(op_count, reach):
    """Return a loss with no repetition, whose ops read any of the last `reach` results."""
    rng = np.random.default_rng(0)
    values = [tg.Tensor([0.5, 1.0], requires_grad=True, name="x")]
    for index in range(op_count):
        other = values[-rng.integers(1, min(reach, len(values)) + 1)]
        op = (np.maximum, np.minimum, np.logaddexp)[rng.integers(3)]
        values.append(op(values[-1], other).named(f"{'abcdefg'[rng.integers(7)]}{index}"))
    loss = values[-1].sum()
    loss.backward()
    return loss

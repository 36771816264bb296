"""Draw the backward pass of a recurrent model, whose gradient vanishes on the way back in time."""

import numpy as np

import nn
import tinygrad_es as tg


class Cell(nn.Module):
    def __init__(self):
        self.input = nn.Linear(4, 16, seed=0)
        self.memory = nn.Linear(16, 16, bias=False, seed=1)

    def forward(self, x, h):
        return (self.input(x) + self.memory(h)).tanh()


class Classifier(nn.Module):
    def __init__(self):
        self.cell, self.head = Cell(), nn.Linear(16, 3, seed=2)

    def forward(self, sequence):
        h = np.zeros((sequence.shape[1], 16))
        for x in sequence:
            h = self.cell(x, h)
        return self.head(h)


rng = np.random.default_rng(0)
model = Classifier()
loss = nn.cross_entropy(model(rng.normal(size=(30, 8, 4))), rng.integers(3, size=8))
loss.backward()
picture = tg.draw(loss)
picture.save("model.svg")
picture.save("model.html")  # open and close the boxes, zoom, and step through the pass

"""Two interleaved moons: the loss curves and the boundary that the network finds."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

import nn

x, y = make_moons(200, noise=0.15, random_state=0)
model = nn.MLP([2, 16, 16, 1], activations="tanh", seed=0)
history = nn.fit(
    model,
    x,
    y,
    loss=nn.bce_with_logits,
    optimizer=nn.Adam(model.parameters(), lr=0.01),
    epochs=300,
    validation=make_moons(200, noise=0.15, random_state=1),
)
print(history)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
nn.plot_loss(history, left)
nn.plot_boundary(model, x, y, right)
figure.savefig("moons.png")

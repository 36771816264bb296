"""In the backward pass, each sigmoid multiplies δ by at most ¼, and an active ReLU by 1."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

import nn

x, y = make_moons(200, noise=0.15, random_state=0)
figure, axes = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
ratio = {}
for activation, ax in zip(["sigmoid", "relu"], axes, strict=True):
    model = nn.MLP([2, *[16] * 7, 1], activations=activation, seed=0)
    log = nn.DeltaLog(model, x, y, nn.bce_with_logits)
    optimizer = nn.SGD(model.parameters(), lr=0.05)
    nn.fit(model, x, y, loss=nn.bce_with_logits, optimizer=optimizer, epochs=150, callback=log)
    nn.plot_deltas(log, ax).set_title(activation)
    ratio[activation] = log.sizes[0][-1] / log.sizes[0][0]
    print(f"{activation}: the last layer's δ starts {ratio[activation]:,.0f} times the first's")
figure.savefig("vanishing.png")

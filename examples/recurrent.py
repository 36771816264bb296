"""A recurrent network with a dict of parameters, which learns to echo its input one step late."""

import numpy as np

import tinygrad_es as tg

rng = np.random.default_rng(0)
inputs = rng.choice([-1.0, 1.0], (6, 20, 1))  # time × sequences × features
initial_parameters = {
    "cell": (rng.normal(0, 0.5, (5, 4)), np.zeros(4)),
    "readout": rng.normal(0, 0.5, (4, 1)),
}


def compute_loss(parameters, np=np):
    (w, b), state, outputs = parameters["cell"], np.zeros((20, 4)), []
    for x in inputs:
        state = np.tanh(np.hstack([x, state]) @ w + b)
        outputs.append(state @ parameters["readout"])
    return np.mean((np.stack(outputs[1:]) - inputs[:-1]) ** 2)


parameters = initial_parameters
for _ in range(200):
    grads = tg.grad(compute_loss)(parameters)
    parameters = {
        "cell": tuple(p - 0.2 * g for p, g in zip(parameters["cell"], grads["cell"], strict=True)),
        "readout": parameters["readout"] - 0.2 * grads["readout"],
    }
print(f"loss: {compute_loss(initial_parameters):.3f} → {compute_loss(parameters):.5f}")

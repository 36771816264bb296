"""Recover a rod's conductivity from its temperatures, through a simulation that works in place."""

import numpy as np

import tinygrad_es as tg

STEPS, CELLS = 100, 20
initial_temperatures = np.sin(np.linspace(0, np.pi, CELLS)) ** 4


def simulate_diffusion(conductivity, zeros=tg.zeros):
    history = zeros((STEPS, CELLS))  # an array from np.zeros cannot hold a gradient
    history[0] = initial_temperatures
    for t in range(1, STEPS):
        u = history[t - 1]
        history[t] = u
        history[t, 1:-1] += conductivity * (u[2:] - 2 * u[1:-1] + u[:-2])
    return history


measured = simulate_diffusion(0.3, np.zeros)


def compute_error(conductivity):
    return np.sum((simulate_diffusion(conductivity) - measured) ** 2)


estimate = 0.1
for _ in range(7):  # Newton's method
    estimate -= tg.grad(compute_error)(estimate) / tg.grad(tg.grad(compute_error))(estimate)
print(f"conductivity: {estimate:.4f}")

"""A network that learns u″ = −u, u(0) = 0, u′(0) = 1 from the equation alone. The answer is sin."""

import numpy as np
from scipy.optimize import minimize

import tinygrad_es as tg

times = np.linspace(0, 3, 30)
initial_weights = np.random.default_rng(0).normal(0, 0.5, 24)


def u(t, weights, np=np):
    """Return the trial solution, which satisfies both initial conditions by construction."""
    w, b, v = np.split(weights, 3)
    return t + t**2 * (np.tanh(np.outer(t, w) + b) @ v)


def compute_loss(weights, np=np, derivative=tg.elementwise_grad):
    acceleration = derivative(derivative(u))(times, weights, np)
    return np.mean((acceleration + u(times, weights, np)) ** 2)


result = minimize(tg.value_and_grad(compute_loss), initial_weights, jac=True)
error = abs(u(times, result.x) - np.sin(times)).max()
print(f"largest error against sin: {error:.5f}")

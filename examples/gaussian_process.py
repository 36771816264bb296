"""Choose a Gaussian process's length scale and noise by its marginal likelihood."""

import numpy as np
from scipy.optimize import minimize

import tinygrad_es as tg

x = np.linspace(0, 6, 40)
y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 40)


def compute_loss(log_parameters, np=np):
    """Return the negative log marginal likelihood, up to a constant."""
    length, noise = np.exp(log_parameters[0]), np.exp(log_parameters[1])
    kernel = np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise**2 * np.eye(len(x))
    factor = np.linalg.cholesky(kernel)
    return np.sum(np.linalg.solve(factor, y) ** 2) / 2 + np.sum(np.log(np.diag(factor)))


result = minimize(
    compute_loss, [0, -1], jac=tg.grad(compute_loss), hessp=tg.hvp(compute_loss), method="trust-ncg"
)
length, noise = np.exp(result.x)
print(f"length scale {length:.2f}, noise {noise:.2f}")

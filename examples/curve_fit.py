"""Fit a damped wave with SciPy. The model is plain NumPy, and the gradient is automatic."""

import numpy as np
from scipy.optimize import minimize

import tinygrad_es as tg


def compute_wave(parameters, t):
    amplitude, decay, frequency = parameters
    return amplitude * np.exp(-decay * t) * np.cos(frequency * t)


t = np.linspace(0, 5, 100)
measured = compute_wave([2.0, 0.5, 3.0], t) + np.random.default_rng(0).normal(0, 0.05, t.size)


def compute_error(parameters):
    return np.mean((compute_wave(parameters, t) - measured) ** 2)


result = minimize(tg.value_and_grad(compute_error), [1.0, 1.0, 2.5], jac=True)
print("height, decay, frequency:", result.x.round(2))

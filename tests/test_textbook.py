"""The claim of this project: the textbook's δ is the negative of autograd's gradient."""

import numpy as np
from numpy.testing import assert_allclose

from tinygrad_es import Tensor


def test_textbook_deltas_equal_negative_autograd_gradients():
    x, y, eta = np.array([[-0.5, 0.5, -0.5]]), np.array([[1.0]]), 0.6
    w1, b1 = np.array([[0.5, -0.1], [0.6, 1.5], [-0.2, -0.2]]), np.array([1.6, -0.8])
    w2, b2 = np.array([[-0.5], [0.2]]), np.array([-1.9])

    # By hand, in plain NumPy: forward, and then δ from the last layer to the first.
    a1 = np.tanh(x @ w1 + b1)
    a2 = 1 / (1 + np.exp(-(a1 @ w2 + b2)))
    delta2 = (y - a2) * a2 * (1 - a2)
    delta1 = (delta2 @ w2.T) * (1 - a1**2)

    # By autograd: write the forward pass alone, and call backward().
    W1, W2 = Tensor(w1, requires_grad=True), Tensor(w2, requires_grad=True)
    H1 = x @ W1 + b1
    H2 = H1.tanh() @ W2 + b2
    E = ((y - H2.sigmoid()) ** 2).sum() / 2
    E.backward()

    assert_allclose(delta2, -H2.grad)  # δ = −∂E/∂H
    assert_allclose(delta1, -H1.grad)
    assert_allclose(eta * a1.T @ delta2, -eta * W2.grad)  # ΔW = η Aᵀδ = −η ∂E/∂W
    assert_allclose(eta * x.T @ delta1, -eta * W1.grad)

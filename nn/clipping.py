"""Gradient clipping."""

import math
from collections.abc import Iterable

import numpy as np

from tinygrad_es import Tensor
from tinygrad_es.ops.op import Value


def check_max_norm(name: str, max_norm: float) -> None:
    if not max_norm > 0:
        raise ValueError(f"{name} must be above 0, not {max_norm}")


def compute_clip_factor(norm: Value, max_norm: float) -> Value:
    """Return PyTorch's factor for gradients whose norm is `norm`, a number or a traced tensor."""
    return np.minimum(max_norm / (norm + 1e-6), 1.0)


def clip_grad_norm(parameters: Tensor | Iterable[Tensor], max_norm: float) -> float:
    """Scale the gradients down, if the Euclidean norm of all of them together exceeds `max_norm`.

    Args:
        parameters: The tensors whose `.grad` to scale. Those with none, or frozen, are skipped.
        max_norm: The largest norm to allow.

    Returns:
        The norm before clipping.

    Raises:
        ValueError: If `max_norm` is not above 0.
        FloatingPointError: If a gradient is not finite. None is changed.

    Example:
        >>> w = Tensor([3.0, 4.0], requires_grad=True)
        >>> (w * w / 2).sum().backward()
        >>> clip_grad_norm([w], 1.0), w.grad.round(3)
        (5.0, array([0.6, 0.8]))
    """
    check_max_norm("max_norm", max_norm)
    tensors = dict.fromkeys([parameters] if isinstance(parameters, Tensor) else parameters)
    gradients = [t.grad for t in tensors if t.requires_grad and t.grad is not None]
    norm = math.sqrt(sum(float(np.vdot(g, g)) for g in gradients))
    if norm == math.inf:  # perhaps only the squares overflow
        norm = math.hypot(*(np.hypot.reduce(g.ravel(), dtype=float) for g in gradients))
    if not math.isfinite(norm):
        raise FloatingPointError(f"the norm of the gradients is {norm}, so none was clipped")
    if (factor := compute_clip_factor(norm, max_norm)) < 1:
        for gradient in gradients:
            gradient *= factor
    return norm

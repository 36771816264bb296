"""Layer problems constructed from a model or from layer sizes."""

__lazy_modules__ = ["nn.course.problems.layers.from_model", "nn.course.problems.layers.patterns"]

import reprlib
from typing import Any

from nn.module import Module

from .files import ProblemLike, load_problem
from .interface import AnyProblem
from .layers.from_model import make_problem_from_model
from .layers.patterns import make_template_problem

__all__ = ["as_problem", "make_template_problem"]


def as_problem(
    model: Module | ProblemLike,
    x: Any = None,
    y: Any = None,
    loss: Any = None,
    lr: float | None = None,
) -> AnyProblem:
    """Convert a model and its examples to a problem, or load an existing problem.

    Args:
        model: An `MLP` or a `Sequential`; or a problem, its path or its bundled name.
        x: The inputs, with one row per example. Only with a model, like the arguments below.
        y: The targets, with one row per example.
        loss: A built-in loss, or its name in a problem file. The default is "half_sse".
        lr: The learning rate. The default is 1.

    Returns:
        An `nn.backprop.Problem` with a float64 copy of the model's weights, or the result of
        `load_problem` if `model` is not a module.

    Raises:
        TypeError: If `x`, `y`, `loss` or `lr` accompanies a problem, or the model is not a chain
            of layers.
        ValueError: If the data or the loss do not match the model, or the file is invalid.

    Example:
        >>> import nn
        >>> problem = nn.as_problem(nn.MLP([2, 1], seed=0), [[0, 1]], [[1]], lr=0.5)
        >>> problem.sizes, problem.lr
        ([2, 1], 0.5)
    """
    if isinstance(model, Module):
        return make_problem_from_model(model, x, y, loss, lr)
    arguments = {"x": x, "y": y, "loss": loss, "lr": lr}
    if unexpected := [
        f"{name}={reprlib.repr(value)}" for name, value in arguments.items() if value is not None
    ]:
        raise TypeError(
            f"unexpected {', '.join(unexpected)}: a problem has its own x, y, loss and lr; "
            "pass those only with a model"
        )
    return load_problem(model)

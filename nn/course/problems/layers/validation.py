"""Validation of a layer problem's hyperparameters, targets and size."""

from typing import Any

import numpy as np

from nn.backprop import Problem, updates
from nn.backprop.functions import LINKS
from nn.course.errors import TOO_LARGE, InputError

MAX_UPDATES = 200


def check_operation_count(limit: int, problem: Problem) -> Problem:
    """Return `problem`. Raise InputError if epochs × examples × weights exceeds `limit`."""
    if problem.epochs * len(problem.x) * sum(layer.w.size for layer in problem.layers) > limit:
        raise InputError("operation_limit", limit=limit)
    return problem


def _check_hyperparameters(problem: Problem) -> None:
    if problem.lr is None and problem.update_count > 1:
        raise InputError("updates_need_lr", n=problem.update_count)
    if problem.lr is not None and not 0 < problem.lr < np.inf:
        raise InputError("lr", lr=problem.lr)
    if not 0 <= problem.momentum < 1:
        raise InputError("momentum_range", momentum=problem.momentum)
    if not 0 <= problem.l2 < np.inf:
        raise InputError("l2_range", l2=problem.l2)
    if problem.update_count > MAX_UPDATES:
        hint = "hint_online" if problem.mode == "online" else ""
        raise InputError("too_many_updates", hint=hint, n=problem.update_count, limit=MAX_UPDATES)


def check_problem(problem: Problem) -> Problem:
    """Return `problem`. Raise InputError if it is inconsistent or its solution overflows."""
    output_activation, y = problem.layers[-1].activation, problem.y
    _check_hyperparameters(problem)
    if link := LINKS.get(problem.loss):
        if output_activation not in (link, "identity"):
            raise InputError("link", loss=problem.loss, link=link, last=output_activation)
        if ((y < 0) | (y > 1)).any():
            raise InputError("targets_range", loss=problem.loss)
        if link == "softmax" and (y.shape[1] < 2 or (abs(y.sum(axis=1) - 1) >= 1e-4).any()):
            raise InputError("targets_sum")
    if has_overflow(problem):
        raise InputError("overflow")
    return problem


@np.errstate(all="ignore")
def has_overflow(problem: Problem) -> bool:
    for solution in updates(problem):
        layer_results = (solution.h, solution.delta, solution.grad_w, solution.dw, solution.db)
        arrays: list[Any] = [
            solution.loss,
            solution.loss_after,
            *(array for by_layer in layer_results for array in by_layer.values()),
        ]
        if not all((np.abs(array) < TOO_LARGE).all() for array in arrays):
            return True
    return False

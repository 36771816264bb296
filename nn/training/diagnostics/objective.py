"""The loss of a model on one batch, its gradients, and how well the model fits that batch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_es import Tensor
from tinygrad_es.engine import Node, compute_gradients, get_value, node_of, sequence_numbers
from tinygrad_es.ops.op import Array

from ...losses import InfiniteLossError
from ...module import Module
from ..targets import LossAdapter
from .isolation import StateSnapshot, isolate_state


@dataclass(frozen=True)
class Evaluation:
    """One forward and backward pass."""

    output: Any
    root: Node | None  # the loss, or the output if the loss could not be computed
    loss: float
    gradients: dict[Node, Array]  # empty if the loss has no graph
    loss_start: int  # a sequence number between those of the model's nodes and the loss's


@dataclass(frozen=True)
class Objective:
    """What training minimises. Call its methods inside `isolate`."""

    model: Module
    x: Array
    y: Array
    loss_adapter: LossAdapter

    @contextmanager
    def isolate(self, optimizer: Any = None) -> Iterator[StateSnapshot]:
        """Switch to train mode, as `fit` does, and undo every change on exit."""
        with isolate_state(self.model, self.loss_adapter.loss, optimizer) as snapshot:
            self.model.train()
            yield snapshot

    def evaluate(self) -> Evaluation:
        output = self.model(self.x.copy())
        loss_start = next(sequence_numbers)
        try:
            loss = self.loss_adapter.compute_loss(output, self.y.copy())
        except ValueError as error:  # `bce` rejects NaN, and a saturated wrong prediction
            is_infinite = isinstance(error, InfiniteLossError)
            if not isinstance(output, Tensor) or (
                not is_infinite and np.isfinite(get_value(output)).all()
            ):
                raise
            value = math.inf if is_infinite else math.nan
            return Evaluation(output, node_of(output), value, {}, loss_start)
        if loss is None or np.size(loss) != 1:
            actual = "None" if loss is None else f"shape {np.shape(loss)}"
            raise ValueError(
                f"loss must return one number, but returned {actual}; end it with "
                "`return (...).mean()`"
            )
        if not isinstance(loss, Tensor):
            return Evaluation(output, None, float(np.ravel(loss)[0]), {}, loss_start)
        gradients = compute_gradients(node_of(loss)) if loss.requires_grad else {}
        return Evaluation(output, node_of(loss), loss.item(), gradients, loss_start)

    def compute_fit_score(self, evaluation: Evaluation) -> float:
        """Return the fraction of a constant prediction's loss that the model removes.

        For a squared error this is R². It is 0 if there is nothing to compare with.
        """
        if not isinstance(evaluation.output, Tensor) or not evaluation.output.ndim:
            return 0.0
        output = get_value(evaluation.output)
        constants = [output.mean(0), np.zeros_like(output[0])]
        if self.y.size == output.size:
            constants.append(self.y.reshape(output.shape).mean(0))
        baseline = math.inf
        for constant in constants:
            prediction = Tensor(np.broadcast_to(constant, output.shape).astype(output.dtype))
            with suppress(ValueError, ArithmeticError):  # outside the domain of the loss
                loss: Any = self.loss_adapter.compute_loss(prediction, self.y.copy())
                baseline = min(baseline, float(loss.item() if hasattr(loss, "item") else loss))
        if not (baseline and math.isfinite(baseline) and math.isfinite(evaluation.loss)):
            return 0.0
        return (baseline - evaluation.loss) / abs(baseline)

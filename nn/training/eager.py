"""The eager training step, which runs the user's Python on the autograd engine."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from tinygrad_es import Tensor
from tinygrad_es.engine import Node, TensorLike, get_value, node_of, topological_order

from ..clipping import clip_grad_norm
from ..module import Module, list_recorded_results, make_non_leaf_error
from ..optim import Optimizer
from .buffers import ModelBuffers
from .data import copy_batch
from .targets import LossAdapter

type Batch = tuple[Any, Any]  # x and y, as arrays or as the caller passed them


class EagerStep:
    """Takes uncompiled steps, and records what `fit` needs for its metrics and errors.

    Attributes:
        new_buffers: The values from the last forward pass, which `apply_update` commits.
        last_batch: The batch of the last eager step.
        last_output: The model's output in that step. A compiled step resets it to None.
        unused_parameters: The trainable parameters with no gradient so far. None before a step.
    """

    def __init__(
        self,
        model: Module,
        loss_adapter: LossAdapter,
        optimizer: Optimizer,
        max_grad_norm: float | None,
    ) -> None:
        self.model, self.loss_adapter, self.optimizer = model, loss_adapter, optimizer
        self.max_grad_norm = max_grad_norm
        self.buffers: ModelBuffers  # set with each program cache
        self.new_buffers: list[Any] = []
        self.last_batch: Batch | None = None
        self.last_output: Any = None
        self.unused_parameters: list[Tensor] | None = None
        self._has_checked_results = False

    def forward(self, x: TensorLike, y: TensorLike) -> tuple[Any, Tensor]:
        """Return the output and the loss. The user's code may change `x` and `y` in place."""
        output = self.model(x)
        return output, self.loss_adapter.compute_loss(output, y)

    def run_step(self, x: TensorLike, y: TensorLike) -> float:
        """Update the parameters, and return the loss before the update."""
        loss = self.compute_gradients(x, y)
        self.apply_update()
        return loss

    def apply_update(self) -> None:
        """Clip the gradients, and update either both the weights and the buffers, or neither."""
        optimizer = self.optimizer
        if self.max_grad_norm is not None:
            clip_grad_norm(optimizer.parameters, self.max_grad_norm)
        if not self.new_buffers:
            optimizer.step()
            return
        parameters = getattr(optimizer, "parameters", ())
        old_weights = list(map(get_value, parameters))
        try:
            optimizer.step()
            self.buffers.commit_values(self.new_buffers)
        except KeyboardInterrupt:
            if any(map(operator.is_not, map(get_value, parameters), old_weights, strict=True)):
                self.buffers.commit_values(self.new_buffers)
            raise

    def compute_gradients(
        self, x: Any, y: Any, call_user_code: Callable[..., Any] = operator.call
    ) -> float:
        """Fill each `.grad` and `new_buffers`, and return the loss."""
        result_paths = {} if self._has_checked_results else _get_result_paths(self.model)
        self.optimizer.zero_grad()
        self.last_batch = x, y
        run_forward = partial(call_user_code, self.forward, copy_batch(x), copy_batch(y))
        (output, loss), self.new_buffers = self.buffers.call_isolated(run_forward)
        if result_paths and (used_nodes := result_paths.keys() & topological_order(node_of(loss))):
            raise make_non_leaf_error(result_paths[used_nodes.pop()])
        self._has_checked_results = True
        call_user_code(loss.backward)
        self.last_output = get_value(output) if isinstance(output, Tensor) else ()
        if self.unused_parameters != []:
            self.unused_parameters = [
                parameter
                for parameter in self.unused_parameters or self.model.parameters()
                if parameter.requires_grad and node_of(parameter).grad is None
            ]
        return float(loss.item())


def _get_result_paths(model: Module) -> dict[Node, str]:
    """Return the path of each stored result. A forward pass that reads one uses it as a weight."""
    return {node_of(member.item): member.path for member in list_recorded_results(model)}

"""Early stopping on the validation loss."""

import math

from tinygrad_es.ops.op import Array

from ..module import Module


class EarlyStopping:
    """Keeps the state of the epoch with the lowest validation loss."""

    def __init__(self, model: Module, max_stalled_epochs: int) -> None:
        self.model, self.max_stalled_epochs = model, max_stalled_epochs
        self.best_loss, self.stalled_epochs = math.inf, 0
        self.best_state: dict[str, Array] | None = None

    def record_loss(self, loss: float) -> None:
        self.stalled_epochs += 1
        if loss < self.best_loss:
            self.best_loss, self.best_state, self.stalled_epochs = loss, self.model.state_dict(), 0

    @property
    def has_stalled(self) -> bool:
        return self.stalled_epochs >= self.max_stalled_epochs

    def restore_best_state(self) -> None:
        if self.best_state is not None and self.stalled_epochs:
            self.model.load_state_dict(self.best_state)

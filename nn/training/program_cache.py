"""Whether a model can be compiled, and its programs: one for each batch signature."""

from typing import Any

from tinygrad_es import Tensor

from ..losses import Loss
from ..module import Module
from ..optim import Optimizer
from .buffers import ModelBuffers
from .guards import build_guard_check, describe_user_code, has_custom_update
from .program import StepProgram
from .state import TrainingState
from .user_code import CompileError

MAX_PROGRAMS = 8  # each has its own buffers

type BatchSignature = tuple[Any, ...]  # the shapes and dtypes of x and y


class ProgramCache:
    """Everything compiled for the current model. It is discarded when the model changes.

    It has no reference to the optimiser, so the optimiser can store it between calls of `fit`.
    """

    def __init__(
        self,
        model: Module,
        loss: Loss,
        optimizer: Optimizer,
        compile: bool,
        max_grad_norm: float | None,
    ) -> None:
        self.model, self.options = model, (loss, compile, max_grad_norm)
        self.buffers = ModelBuffers(model)
        user_code_description = describe_user_code(model, loss)
        self.traces_user_code = bool(user_code_description and compile)
        # Each program of the user's code has its own guards, which cover the layers too.
        guarded_modules = [] if self.traces_user_code else model.modules()
        self.is_valid = build_guard_check(guarded_modules, optimizer)
        parameters = model.parameters()
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        frozen = [parameter for parameter in parameters if not parameter.requires_grad]
        self.eager_reason = _find_unsupported_setup(trained, parameters, optimizer)
        if self.eager_reason and compile:
            raise CompileError(f"{self.eager_reason}.")
        if user_code_description and not (compile or self.eager_reason):
            self.eager_reason = f"{user_code_description}; compile=True would compile it"
        self.state: TrainingState | None = None
        if not self.eager_reason:
            buffers = self.buffers.list_tensors()
            self.state = TrainingState(trained, frozen, buffers, optimizer, max_grad_norm)
        self.programs: dict[BatchSignature, StepProgram | None] = {}  # None: not yet compiled
        self.output_shapes: dict[Any, tuple[int, ...]] = {}  # of one example, by its input shape

    def store_program(self, signature: BatchSignature, program: StepProgram | None) -> None:
        """Record that `signature` has occurred, evicting the oldest entry if the cache is full."""
        self.programs[signature] = program
        if len(self.programs) > MAX_PROGRAMS:
            del self.programs[next(iter(self.programs))]


def _find_unsupported_setup(
    trained: list[Tensor], parameters: list[Tensor], optimizer: Optimizer
) -> str | None:
    """Return why the step cannot be compiled even with `compile=True`, or None."""
    if has_custom_update(optimizer):
        return "the update is not that of nn.SGD or nn.Adam"
    if not trained or not set(trained) <= set(optimizer.parameters) <= set(parameters):
        return (
            "the optimiser's parameters are not those that the model trains (to leave one out, "
            "set its requires_grad to False)"
        )
    if len({parameter.dtype for parameter in parameters}) > 1:
        return "the parameters mix float32 and float64"
    return None

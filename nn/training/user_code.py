"""With `compile=True`, a trace replaces the user's Python. This module decides when it may.

The rule: whatever that code can reach is guarded whole, or compilation is refused.
"""

__lazy_modules__ = ["tinygrad_es.codegen.guards.monitor"]

from collections.abc import Callable
from traceback import FrameSummary
from typing import Any

import numpy as np

from tinygrad_es import Tensor
from tinygrad_es.codegen.guards.monitor import Monitor
from tinygrad_es.codegen.trace import Trace
from tinygrad_es.engine import describe_node, node_of
from tinygrad_es.source_lines import describe_frame, filter_user_frames, list_user_frames

from ..losses import Loss
from ..module import Module
from ..utils.members import describe_search, iterate_members

# Their code is not monitored: it reads only its arguments, and attributes that the layers name too.
# So no `forward` may be defined in them. Update this list when one of them moves.
_TRUSTED_MODULES = (
    "nn.training",
    "nn.utils.members",
    "nn.utils.modes",
    "nn.utils.labels",
    "nn.utils.attributes",
)


class CompileError(RuntimeError):
    """`compile=True` was requested, and a compiled step could differ from an eager one."""

    def __str__(self) -> str:
        return f"compile=True cannot be used here: {self.args[0]}"


def _describe_location(frames: list[FrameSummary]) -> str:
    return f"{describe_frame(frames[-1])}," if frames else "your forward or loss"


def make_trace_error(error: Exception) -> CompileError:
    """Return the error for code that works on arrays, and fails only when it is traced."""
    location = _describe_location(list_user_frames(error))
    return CompileError(
        f"{location} cannot be traced. {type(error).__name__}: {error}\n"
        "In a trace, x, y and the parameters are Tensors whose values Python cannot read. Write "
        "tg.where for `if`, x for Tensor(x), Tensor(table)[y] for table[y], and "
        "m(x) for m.predict(x)."
    )


class UserCode:
    """The user's forward and loss, monitored during one eager step and then during tracing."""

    def __init__(self, model: Module, loss: Loss) -> None:
        roots = {"model": model, "loss": loss}
        ignored = [*model.parameters(), *model.buffers()]
        self.monitor = Monitor(roots, ignored, _TRUSTED_MODULES, {iterate_members: describe_search})

    @property
    def external_leaves(self) -> list[Tensor]:
        """The leaves outside the model that get a gradient, such as a critic's weights."""
        return [
            tensor
            for tensor in self.monitor.reachability.tensors
            if tensor.is_leaf and tensor.requires_grad
        ]

    def find_failure_reason(self) -> str | None:
        """Return why a compiled step could not reproduce the monitored calls, or None."""
        monitor, reachability = self.monitor, self.monitor.reachability
        if monitor.draw_source or monitor.random_ops:
            source = monitor.draw_source or f"the op `{monitor.random_ops[0].name}`"
            return (
                f"your forward or loss draws random numbers from {source}, and a compiled step "
                "would repeat the first draw. Use nn.Dropout, or draw them outside and pass them "
                "as part of x."
            )
        if variable := reachability.collect_guards().find_changed_variable():
            return (
                f"your forward or loss changes `{variable}` at each step, and a compiled step "
                "runs no Python. Change it outside the step. If the loss needs it, return it."
            )
        results = [
            f"`{variable}`, a result with a graph"
            for tensor, variable in reachability.tensors.items()
            if tensor.requires_grad and not tensor.is_leaf
        ]
        for description in reachability.unguardable + results:
            location = _describe_location(filter_user_frames(monitor.unguardable_stack))
            return (
                f"{location} can reach {description}, and a compiled step could not "
                "detect when its value changes. Read it outside the step, and store the value "
                "in a number, an array or a container, as in model.scale = 0.5."
            )
        return None

    def restore_dropout_states(self) -> None:
        """Make the trace draw the masks that the eager step drew."""
        for generator, state in self.monitor.dropout_states.items():
            generator.bit_generator.state = state

    def run_traced(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(*args)`. An error counts even if the user's code has caught it."""
        result = self.monitor.run(function, *args)
        if self.monitor.caught_error:
            raise self.monitor.caught_error
        return result

    def build_check(self) -> Callable[[], bool]:
        """Return a function that is True while the trace is valid."""
        if failure_reason := self.find_failure_reason():
            raise CompileError(failure_reason)
        return self.monitor.reachability.collect_guards().build_check()


def check_matches_eager(trace: Trace, loss: float, trained: list[Tensor]) -> None:
    """Raise unless `trace` has the loss and gradients of the eager step on the same batch."""
    eager_results: list[tuple[str, Any]] = [("loss", loss)]
    eager_results += [
        (f"gradient of {describe_node(node_of(parameter))}", parameter.grad)
        for parameter in trained
    ]
    magnitude = max(float(np.abs(value).max(initial=0)) for _, value in eager_results)
    # The trace ran the same ops, so they differ only where an op was expanded into others.
    tolerance = (1e-5 if trained[0].dtype == np.float32 else 1e-10) * magnitude
    for instruction, (name, expected) in zip(trace.results, eager_results, strict=False):
        if not (error := np.abs(instruction.value - expected).max(initial=0)) <= tolerance:
            raise CompileError(
                f"the traced {name} differs from the eager one by {error:.4g} (tolerance "
                f"{tolerance:.2g}). In a trace, x, y and the parameters are results of ops, so "
                "remove any test of their type or of .is_leaf."
            )

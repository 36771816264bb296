"""The native function that a `Program` runs after it has been compiled."""

import operator
import threading
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ...ops.op import Array
from ..buffers import Stage, allocate_like, trace_stage
from ..trace import Trace
from .kernels import KernelLibrary
from .plan import ExecutionPlan


class NativeFunction:
    """A trace as a function from arrays to new arrays. It returns None if a check fails.

    Args:
        trace: The trace to compile.
        must_be_finite: Treat a NaN or an infinity in any result as a failed check.
        result_count: How many leading results to return. None returns them all.
    """

    def __init__(
        self, trace: Trace, must_be_finite: bool = False, result_count: int | None = None
    ) -> None:
        self._arguments = [allocate_like(argument.value) for argument in trace.arguments]
        buffers = [allocate_like(result.value) for result in trace.results]
        scalar_flags = [result.is_scalar for result in trace.results]
        self._results = list(zip(buffers, scalar_flags, strict=True))[:result_count]
        stages, self._is_finite = [Stage(trace, self._arguments, buffers)], np.array(True)
        float_buffers = [buffer for buffer in buffers if buffer.dtype.kind == "f" and buffer.size]
        if must_be_finite and float_buffers:
            stages.append(trace_stage(_compute_finite_flag, float_buffers, [self._is_finite]))
        plan, library = ExecutionPlan(stages), KernelLibrary()
        segments = library.emit_plan(plan)
        library.compile_kernels()
        self._run_kernels = library.link_segments(segments, plan)
        self._lock = threading.Lock()

    def __call__(self, arrays: Sequence[Array]) -> list[Any] | None:
        with self._lock:
            for buffer, array in zip(self._arguments, arrays, strict=True):
                buffer[...] = array
            if not (self._run_kernels() and self._is_finite):
                return None
            return [
                buffer[()] if is_scalar else buffer.copy() for buffer, is_scalar in self._results
            ]


def _compute_finite_flag(*tensors: Any) -> list[Any]:
    return [reduce(operator.and_, (np.isfinite(tensor).min() for tensor in tensors))]

"""The cost model that decides when to compile a trace to native code.

It counts operations and never reads the clock, because kernels round differently from NumPy and
one seed must give one result.
"""

import functools
import importlib.util
import sys

from ..ops.linalg import matmul
from .trace import Instruction, Trace

# Approximate costs on a laptop.
_CALL_SECONDS, _ELEMENT_SECONDS, _MULTIPLY_ADD_SECONDS = 6e-7, 5e-10, 3e-11
_LLVM_STARTUP_SECONDS, _COMPILE_SECONDS_PER_INSTRUCTION = 0.1, 0.002
MAX_COMPILE_SECONDS = 0.35  # the cap on the estimate, for each 2,000 instructions
MAX_INSTRUCTIONS = 20_000


@functools.cache
def can_compile() -> bool:
    """Return True if the extra `fast` is installed. Its kernels need 64-bit addresses."""
    return importlib.util.find_spec("llvmlite") is not None and sys.maxsize > 2**32


@functools.cache
def can_run_llvm() -> bool:
    """Return True if LLVM works on this machine. This loads LLVM, so call it only to compile."""
    try:
        from .native import target

        target.get_host_target()
    except ImportError, OSError, RuntimeError:
        return False
    return True


def _estimate_instruction_seconds(instruction: Instruction) -> float:
    term_count = instruction.args[0].value.shape[-1] if instruction.op is matmul else 0
    element_seconds = _ELEMENT_SECONDS + term_count * _MULTIPLY_ADD_SECONDS
    return _CALL_SECONDS + float(instruction.value.size) * element_seconds


def estimate_run_seconds(trace: Trace) -> float:
    """Return the estimated time of one run in NumPy."""
    return _CALL_SECONDS + sum(
        _estimate_instruction_seconds(instruction)
        for instruction in trace.instructions
        if instruction.op
    )


def estimate_break_even_runs(trace: Trace) -> float:
    """Return how many NumPy runs take as long as compilation, or infinity if it is unavailable."""
    if not can_compile() or (instruction_count := len(trace.instructions)) > MAX_INSTRUCTIONS:
        return float("inf")
    compile_seconds = _LLVM_STARTUP_SECONDS + _COMPILE_SECONDS_PER_INSTRUCTION * instruction_count
    max_seconds = MAX_COMPILE_SECONDS * max(1, instruction_count / 2000)
    return min(compile_seconds, max_seconds) / estimate_run_seconds(trace)

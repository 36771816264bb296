"""The host CPU as an LLVM target, and JIT compilation for it."""

import contextlib
import functools
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

_llvm_lock = threading.Lock()
_SPIN_HINTS = {
    "x86_64": ("llvm.x86.sse2.pause", ""),
    **dict.fromkeys(("aarch64", "arm64"), ("llvm.aarch64.hint", "i32 1")),
}


@dataclass(frozen=True)
class CpuTarget:
    cpu_name: str
    features: str
    vector_bytes: int
    register_count: int  # of vector registers
    spin_hint: tuple[str, str] | None  # the intrinsic, and its argument, for a spin-wait loop


def _run_off_main_thread[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Decorate `function` so that Ctrl-C acts at once, and never inside LLVM, which would crash."""

    @functools.wraps(function)
    def call_in_thread(*args: P.args, **kwargs: P.kwargs) -> T:
        if threading.current_thread() is not threading.main_thread():
            return function(*args, **kwargs)
        result_queue: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def enqueue_result() -> None:
            try:
                result_queue.put(function(*args, **kwargs))
            except Exception as error:
                result_queue.put(error)

        threading.Thread(target=enqueue_result).start()
        while True:
            with contextlib.suppress(queue.Empty):  # Windows delivers Ctrl-C only after a timeout
                result = result_queue.get(timeout=0.05)
                break
        if isinstance(result, Exception):
            raise result
        return result  # type: ignore[no-any-return]

    return call_in_thread


@functools.cache
@_run_off_main_thread
def get_host_target() -> CpuTarget:
    """Initialise LLVM and describe this CPU. Raise OSError if the system forbids JIT code."""
    llvm.check_jit_execution()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # the system does not report them
        features = llvm.FeatureMap()
    # Every 64-bit CPU has 16-byte vectors, and only x86 has as few as 16 vector registers.
    vector_bytes = 64 if features.get("avx512f") else 32 if features.get("avx2") else 16
    architecture = llvm.get_process_triple().partition("-")[0]
    register_count = 16 if architecture == "x86_64" and vector_bytes < 64 else 32
    spin_hint = _SPIN_HINTS.get(architecture)
    return CpuTarget(
        llvm.get_host_cpu_name(), features.flatten(), vector_bytes, register_count, spin_hint
    )


@_run_off_main_thread
def compile_ir(ir_text: str, target: CpuTarget) -> tuple[Any, dict[str, int]]:
    """Return an execution engine, which owns the machine code, and each function's address.

    The IR is emitted already optimised, so LLVM's slow optimisation passes are skipped.
    """
    with _llvm_lock:
        module = llvm.parse_assembly(ir_text)
        module.triple = llvm.get_process_triple()
        module.verify()
        target_machine = llvm.Target.from_triple(module.triple).create_target_machine(
            cpu=target.cpu_name, features=target.features, opt=1, jit=True
        )
        engine = llvm.create_mcjit_compiler(module, target_machine)
        engine.finalize_object()
        names = [function.name for function in module.functions if not function.is_declaration]
        return engine, {name: engine.get_function_address(name) for name in names}

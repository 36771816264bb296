"""A thread pool, which runs large products and loops on several cores.

A job is a list of partitions. Any idle thread claims the next one by incrementing an atomic
counter, so a step never waits for a worker to start.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from ...engine import make_aligned_zeros
from ...ops.op import Array
from . import target, thread_limits
from .ir import INT64, FunctionBuilder, ModuleBuilder, Pointer

_MAX_IDLE_POLLS = 100_000  # a worker exits after this many polls find no job: a few milliseconds
_CLAIMED_OFFSET, _COMPLETED_OFFSET = 0, 64  # in bytes, so each counter has its own cache line


def _emit_spin_hint(builder: FunctionBuilder) -> None:
    """Tell the CPU that this thread is in a spin-wait loop, so that it yields resources."""
    if hint := target.get_host_target().spin_hint:
        name, argument = hint
        builder.module.declarations.add(f"declare void @{name}({argument.partition(' ')[0]})")
        builder.emit(f"call void @{name}({argument})")


def _emit_counter_address(builder: FunctionBuilder, counters: Array, offset: int) -> str:
    return builder.emit_address(Pointer.from_array(counters).add_offset(offset), "i64")


def _emit_atomic_load(builder: FunctionBuilder, counters: Array, offset: int) -> str:
    address = _emit_counter_address(builder, counters, offset)
    return builder.emit_value(f"load atomic i64, {address} acquire, align 8")


def _emit_atomic_increment(builder: FunctionBuilder, counters: Array, offset: int) -> str:
    """Increment a counter, and return the name of its previous value."""
    address = _emit_counter_address(builder, counters, offset)
    return builder.emit_value(f"atomicrmw add {address}, i64 1 acq_rel")


class ParallelJob(NamedTuple):
    counters: Array  # of the claimed partitions, and of the completed ones
    partition_count: int
    runner_name: str  # the function that claims and runs partitions until none is left


class ThreadPool:
    """The parallel jobs of one module, and the worker threads that run them."""

    def __init__(self, module: ModuleBuilder) -> None:
        self.module = module
        self.jobs: list[ParallelJob] = []
        self.workers: dict[int, threading.Thread] = {}
        self.worker_limit = make_aligned_zeros((1,), INT64)  # read by the running workers

    def emit_job(self, builder: FunctionBuilder, function_names: list[str]) -> None:
        """Emit code that publishes the partitions, runs some, and waits for the others."""
        counters, partition_count = make_aligned_zeros((16,), INT64), len(function_names)
        counters[0] = partition_count  # none can be claimed until the job is published
        runner_name = self._emit_runner(counters, function_names)
        self.jobs.append(ParallelJob(counters, partition_count, runner_name))
        for offset in (_COMPLETED_OFFSET, _CLAIMED_OFFSET):
            address = _emit_counter_address(builder, counters, offset)
            builder.emit(f"store atomic i64 0, {address} release, align 8")
        builder.emit(f"call void @{runner_name}()")

        def emit_completion_poll() -> str:
            _emit_spin_hint(builder)
            completed_count = _emit_atomic_load(builder, counters, _COMPLETED_OFFSET)
            return builder.emit_value(f"icmp ult i64 {completed_count}, {partition_count}")

        builder.emit_do_while(emit_completion_poll)

    def _emit_runner(self, counters: Array, function_names: list[str]) -> str:
        builder = self.module.add_function()

        def emit_partition_call() -> str:
            claimed_index = _emit_atomic_increment(builder, counters, _CLAIMED_OFFSET)
            is_exhausted = builder.emit_value(
                f"icmp uge i64 {claimed_index}, {len(function_names)}"
            )
            builder.emit_return_if(is_exhausted, "void")
            callee = f"@{function_names[0]}"
            for index, name in enumerate(function_names[1:], 1):
                is_claimed = builder.emit_value(f"icmp eq i64 {claimed_index}, {index}")
                callee = builder.emit_value(
                    f"select i1 {is_claimed}, void ()* @{name}, void ()* {callee}"
                )
            builder.emit(f"call void {callee}()")
            _emit_atomic_increment(builder, counters, _COMPLETED_OFFSET)
            return "true"

        builder.emit_do_while(emit_partition_call)
        builder.emit("ret void")
        return builder.name

    def _emit_poller(self) -> str:
        """Emit a function that runs the next published job, or returns false on a timeout."""
        builder = self.module.add_function(return_type="i1")

        def emit_runner_call(runner_name: str) -> None:
            builder.emit(f"call void @{runner_name}()")
            builder.emit("ret i1 1")

        def emit_poll(*_: Any) -> None:
            for counters, partition_count, runner_name in self.jobs:
                claimed_count = _emit_atomic_load(builder, counters, _CLAIMED_OFFSET)
                is_pending = builder.emit_value(f"icmp ult i64 {claimed_count}, {partition_count}")
                builder.emit_if(is_pending, functools.partial(emit_runner_call, runner_name))
            _emit_spin_hint(builder)

        builder.emit_loop(_MAX_IDLE_POLLS, emit_poll)
        builder.emit("ret i1 0")
        return builder.name

    def emit_worker(self) -> None:
        """Emit `worker(index)`, which runs jobs until it is idle or exceeds `worker_limit`."""
        poller_name = self._emit_poller()
        builder = self.module.add_function("i64 %index", "worker", "i64")

        def emit_iteration() -> str:
            limit = _emit_atomic_load(builder, self.worker_limit, 0)
            builder.emit_return_if(builder.emit_value(f"icmp uge i64 %index, {limit}"), "i64 0")
            return builder.emit_value(f"call i1 @{poller_name}()")

        builder.emit_do_while(emit_iteration)
        builder.emit("ret i64 0")

    def attach_workers(
        self, kernel: Callable[..., int], worker: Callable[[int], int]
    ) -> Callable[..., int]:
        """Wrap `kernel` so that it first starts any missing workers, up to the thread limit."""

        def call_with_workers(*args: int) -> int:
            self.worker_limit[0] = worker_count = thread_limits.get_thread_limit() - 1
            for index in range(worker_count):
                if index not in self.workers or not self.workers[index].is_alive():
                    self.workers[index] = threading.Thread(target=worker, args=[index])
                    with contextlib.suppress(RuntimeError):  # the calling thread can run it all
                        self.workers[index].start()
            return kernel(*args)

        return call_with_workers

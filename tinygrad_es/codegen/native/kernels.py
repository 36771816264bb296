"""A plan as callable functions. Each run of tasks between two NumPy calls is one kernel."""

import ctypes
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from ..trace import UFUNCS, Instruction
from . import target
from .gathers import emit_gather
from .ir import BOOL, FunctionBuilder, IntOperand, ModuleBuilder, Pointer
from .loops import LoopEmitter
from .partitioning import Partition, partition_loop, partition_product
from .plan import ExecutionPlan
from .products import emit_product
from .tasks import (
    ArrayMap,
    CheckTask,
    GatherTask,
    LoopTask,
    NumpyTask,
    ProductTask,
    RandomTask,
    Task,
)
from .thread_pool import ThreadPool

_MAX_FUNCTION_LENGTH = 100  # instructions


class KernelLibrary:
    """Kernels, first as IR and then compiled. It keeps alive every array that they address."""

    def __init__(self) -> None:
        host = target.get_host_target()
        self.module = ModuleBuilder(host.vector_bytes, host.register_count)
        self.pool = ThreadPool(self.module)
        self.references: list[Any] = []

    def emit_plan(self, plan: ExecutionPlan) -> list[str | NumpyTask]:
        """Emit the kernels of `plan`. Return their names, interleaved with the NumPy tasks.

        A kernel returns 0 if one of its checks fails.
        """
        self.references.append(plan)
        segments: list[str | NumpyTask] = []
        nonempty = (
            task for task in plan.tasks if not isinstance(task, LoopTask) or task.instructions
        )
        for is_numpy, group in groupby(nonempty, lambda task: isinstance(task, NumpyTask)):
            tasks: list[Any] = list(group)
            segments += tasks if is_numpy else [self._emit_kernel(tasks, plan.arrays)]
        return segments

    def _emit_kernel(self, tasks: Sequence[Task], arrays: ArrayMap) -> str:
        """Emit a long kernel as several functions, since LLVM is slow on one long function."""
        lengths = (len(task.instructions) if isinstance(task, LoopTask) else 1 for task in tasks)
        task_ends = zip(tasks, accumulate(lengths), strict=True)
        chunks = groupby(task_ends, lambda pair: pair[1] // _MAX_FUNCTION_LENGTH)
        names = [self._emit_tasks([task for task, _ in chunk], arrays) for _, chunk in chunks]
        if len(names) == 1:
            return names[0]
        builder = self.module.add_function(return_type="i64")
        for name in names:
            builder.emit_checked_call(name, 0)
        builder.emit("ret i64 1")
        return builder.name

    def _emit_tasks(
        self, tasks: Sequence[Task], arrays: ArrayMap, is_partition: bool = False
    ) -> str:
        """Emit one function. That of a partition returns no status, and is not split again."""
        builder = self.module.add_function(return_type="void" if is_partition else "i64")
        self.references += tasks, arrays
        for task in tasks:
            if (
                isinstance(task, LoopTask)
                and not is_partition
                and (split := partition_loop(task, arrays))
            ):
                partitions, epilogue = split
                self._emit_parallel_job(builder, partitions)
                builder.emit(f"call void @{self._emit_tasks(*epilogue, is_partition=True)}()")
            elif isinstance(task, LoopTask):
                LoopEmitter(builder, task, arrays).emit_loop_nest()
            elif isinstance(task, ProductTask) and task.is_parallel and not is_partition:
                self._emit_parallel_job(builder, partition_product(task))
            elif isinstance(task, ProductTask):
                emit_product(builder, task)
            elif isinstance(task, GatherTask):
                emit_gather(builder, task)
            elif isinstance(task, RandomTask):
                _emit_random_fill(builder, task)
            elif isinstance(task, CheckTask):
                has_failed = ~builder.load(Pointer.from_array(task.condition), BOOL)
                builder.emit_return_if(has_failed.extract_scalar(), "i64 0")
        builder.emit("ret void" if is_partition else "ret i64 1")
        return builder.name

    def _emit_parallel_job(self, builder: FunctionBuilder, partitions: Iterable[Partition]) -> None:
        names = [self._emit_tasks(*partition, is_partition=True) for partition in partitions]
        self.pool.emit_job(builder, names)

    def compile_kernels(self, *references: Any) -> None:
        """Compile the module. `references` are further objects that the kernels address."""
        if self.pool.jobs:
            self.pool.emit_worker()
        self.references += references
        host = target.get_host_target()
        self.engine, self.addresses = target.compile_ir(self.module.to_ir(), host)
        self.module.functions.clear()  # each refers to the module, and the cycle would keep the IR

    def _make_ctypes_function(
        self, name: str, parameter_count: int = 0, make_prototype: Any = ctypes.CFUNCTYPE
    ) -> Callable[..., int]:
        prototype = make_prototype(ctypes.c_int64, *[ctypes.c_int64] * parameter_count)
        function = prototype(self.addresses[name])
        function.references = self.engine, self.references, self.pool.jobs, self.pool.worker_limit
        return function  # type: ignore[no-any-return]

    def wrap_kernel(
        self, name: str, parameter_count: int = 0, holds_gil: bool = False
    ) -> Callable[..., int]:
        """Return a Python function for a kernel whose parameters and result are integers.

        It releases the GIL, unless `holds_gil` is set and the library has no parallel job.
        """
        if self.pool.jobs:
            kernel = self._make_ctypes_function(name, parameter_count)
            return self.pool.attach_workers(kernel, self._make_ctypes_function("worker", 1))
        make_prototype = ctypes.PYFUNCTYPE if holds_gil else ctypes.CFUNCTYPE
        return self._make_ctypes_function(name, parameter_count, make_prototype)

    def link_segments(
        self, segments: Sequence[str | NumpyTask], plan: ExecutionPlan
    ) -> Callable[[], int]:
        """Return a function that runs `segments` in order, and returns 0 as soon as one does."""
        calls = [
            self.wrap_kernel(segment)
            if isinstance(segment, str)
            else _make_numpy_call(segment.instruction, plan.arrays)
            for segment in segments
        ]
        return calls[0] if len(calls) == 1 else lambda: all(call() for call in calls)


def _emit_random_fill(builder: FunctionBuilder, task: RandomTask) -> None:
    """Call the bit generator's C function, so that the numbers are those of `rng.random`."""
    interface: Any = task.rng.bit_generator.ctypes
    address = ctypes.cast(interface.next_double, ctypes.c_void_p).value
    call = f"call double inttoptr (i64 {address} to double (i64)*)(i64 {interface.state_address})"

    def emit_draw(i: IntOperand, _: Any) -> None:
        pointer = builder.advance_pointer(Pointer.from_array(task.out), i, 8)
        destination = builder.emit_address(pointer, "double")
        builder.emit(f"store double {builder.emit_value(call)}, {destination}")

    builder.emit_loop(task.out.size, emit_draw)


def _make_numpy_call(instruction: Instruction, arrays: ArrayMap) -> Callable[[], int]:
    """Return a function that runs `instruction` in NumPy, and returns 0 if its shape changed."""
    assert instruction.op
    forward, options, out = instruction.op.forward, instruction.options, arrays[instruction]
    args = [arrays[arg] if isinstance(arg, Instruction) else arg for arg in instruction.args]
    scalar_indices = [
        i
        for i, arg in enumerate(instruction.args)
        if isinstance(arg, Instruction) and arg.is_scalar
    ]
    ufunc: Any = UFUNCS.get(instruction.op)

    def run_instruction() -> int:
        if ufunc:
            ufunc(*args, out=out)
        else:
            inputs = (arg[()] if i in scalar_indices else arg for i, arg in enumerate(args))
            result = forward(*inputs, **options)
            if np.shape(result) != out.shape:
                return 0
            out[...] = result
        return 1

    return run_instruction

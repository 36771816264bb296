"""A training step as machine code, and a loop that runs many steps without returning to Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import make_aligned_zeros
from ...ops.op import Array
from ..buffers import Stage
from .ir import FLOAT64, INT64, IntOperand, ModuleBuilder, Pointer, Vector
from .kernels import KernelLibrary
from .plan import ExecutionPlan
from .vector_math import emit_isfinite


class NativeTrainingStep:
    """Compiled stages, to run once with `run_step` or repeatedly with `run_steps`.

    Args:
        stages: The stages of one step.
        inputs: The buffers from which `stages` read the batch.
        finite_check: A scalar that `stages` write. The loop stops when it is not finite.
        metric_stages: The stages that the loop runs after each step.
        metrics: The scalars that the loop records after each step.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        inputs: Sequence[Array],
        finite_check: Array,
        metric_stages: Sequence[Stage],
        metrics: Sequence[Array],
    ) -> None:
        self._inputs, self._finite_check, self._metrics = inputs, finite_check, metrics
        self._dataset_addresses = make_aligned_zeros((len(inputs),), INT64)  # one for each input
        library, plan = KernelLibrary(), ExecutionPlan(stages)
        step_segments = library.emit_plan(plan)
        segments = [*step_segments, *library.emit_plan(ExecutionPlan(metric_stages))]
        has_batch_axis = all(buffer.ndim for buffer in inputs)
        self.can_loop = has_batch_axis and all(isinstance(segment, str) for segment in segments)
        if self.can_loop:
            self._emit_training_loop(library.module, segments)
        library.compile_kernels(finite_check, self._dataset_addresses, inputs, metrics)
        self.run_step = self.run_step_holding_gil = library.link_segments(step_segments, plan)
        if self.can_loop:
            self.run_step_holding_gil = library.wrap_kernel(str(step_segments[0]), holds_gil=True)
            self._run_loop = library.wrap_kernel("loop", 3)

    def _emit_training_loop(self, module: ModuleBuilder, kernel_names: list[Any]) -> None:
        """Emit `loop(count, rows, metrics)`, which returns the number of completed steps."""
        builder = module.add_function("i64 %count, i64 %rows, i64 %metrics", "loop", "i64")
        row_indices, metric_table = (
            Pointer(builder.emit_value(f"inttoptr i64 {name} to i8*"))
            for name in ("%rows", "%metrics")
        )
        loader_name = self._emit_batch_loader(module)

        def load_scalar(buffer: Array) -> Vector:
            return builder.load(Pointer.from_array(buffer), buffer.dtype)

        def emit_step(i: IntOperand, _: Any) -> None:
            batch = builder.advance_pointer(row_indices, i, 8 * len(self._inputs[0]))
            builder.emit(f"call void @{loader_name}(i64 %rows, {builder.emit_address(batch)})")
            for name in kernel_names:
                builder.emit_checked_call(name, i)
            has_diverged = ~emit_isfinite(load_scalar(self._finite_check))
            builder.emit_return_if(has_diverged.extract_scalar(), f"i64 {i}")
            metric_row = builder.advance_pointer(metric_table, i, 8 * len(self._metrics))
            for k, metric in enumerate(self._metrics):
                builder.store(metric_row.add_offset(8 * k), load_scalar(metric).cast(FLOAT64))

        builder.emit_loop("%count", emit_step)
        builder.emit("ret i64 %count")

    def _emit_batch_loader(self, module: ModuleBuilder) -> str:
        """Emit a function that copies dataset rows to the inputs, unless `%has_rows` is 0."""
        builder = module.add_function("i64 %has_rows, i8* %rows")
        memcpy = "llvm.memcpy.p0i8.p0i8.i64"
        module.declarations.add(f"declare void @{memcpy}(i8*, i8*, i64, i1)")
        builder.emit_return_if(builder.emit_value("icmp eq i64 %has_rows, 0"), "void")

        def load_integer(pointer: Pointer) -> str:
            return builder.load(pointer, INT64).extract_scalar()

        def emit_row_copy(i: IntOperand, _: Any) -> None:
            row_index = load_integer(builder.advance_pointer(Pointer("%rows"), i, 8))
            for k, buffer in enumerate(self._inputs):
                address = load_integer(
                    Pointer.from_array(self._dataset_addresses).add_offset(8 * k)
                )
                dataset = Pointer(builder.emit_value(f"inttoptr i64 {address} to i8*"))
                row_bytes = buffer.nbytes // len(buffer)
                destination = builder.advance_pointer(Pointer.from_array(buffer), i, row_bytes)
                source = builder.advance_pointer(dataset, row_index, row_bytes)
                operands = ", ".join(map(builder.emit_address, (destination, source)))
                builder.emit(f"call void @{memcpy}({operands}, i64 {row_bytes}, i1 0)")

        builder.emit_loop(len(self._inputs[0]), emit_row_copy)
        builder.emit("ret void")
        return builder.name

    def can_read(self, datasets: Sequence[Array]) -> bool:
        """Return True if rows of `datasets` can be copied into the inputs as raw bytes."""
        return all(
            dataset.flags.c_contiguous
            and (dataset.shape[1:], dataset.dtype) == (buffer.shape[1:], buffer.dtype)
            for dataset, buffer in zip(datasets, self._inputs, strict=True)
        )

    def run_steps(self, datasets: Sequence[Array], batches: Array | int) -> Array:
        """Run steps until one fails, and return a row of metrics for each completed step.

        `batches` has one row of indices into `datasets` for each step, or it is the number of
        full-batch steps.
        """
        if isinstance(batches, int):
            step_count, rows_address = batches, 0
            for buffer, dataset in zip(self._inputs, datasets, strict=True):
                buffer[...] = dataset
        else:
            batches = np.ascontiguousarray(batches, INT64)
            self._check_batches(datasets, batches)
            step_count, rows_address = len(batches), batches.ctypes.data
            self._dataset_addresses[:] = [dataset.ctypes.data for dataset in datasets]
        metrics = np.empty((step_count, len(self._metrics)))
        if not step_count:
            return metrics
        return metrics[: self._run_loop(step_count, rows_address, metrics.ctypes.data)]

    def _check_batches(self, datasets: Sequence[Array], batches: Array) -> None:
        """Raise unless the loop, which checks no bounds, can read `batches` of `datasets`."""
        is_in_range = batches.view(np.uint64).max() < min(map(len, datasets))
        has_batch_size = batches.shape[1:] == (len(self._inputs[0]),)
        if not (self.can_read(datasets) and is_in_range and has_batch_size):
            raise ValueError(
                f"`batches` of shape {batches.shape}, with indices {batches.min()} to "
                f"{batches.max()}, are not batches of this data: `datasets` are "
                f"{_describe_arrays(datasets)}, and the step takes {_describe_arrays(self._inputs)}"
            )


def _describe_arrays(arrays: Sequence[Array]) -> str:
    return " and ".join(
        f"{'' if array.flags.c_contiguous else 'non-contiguous '}{array.dtype} {array.shape}"
        for array in arrays
    )

"""Kernels that gather rows of a table by index, as in an embedding, and scatter their gradient."""

from typing import Any

from .ir import INT64, FunctionBuilder, IntOperand, Pointer
from .tasks import GatherTask


def emit_gather(builder: FunctionBuilder, task: GatherTask) -> None:
    """Emit `task`. At an index out of range the kernel returns 0, and NumPy then reports it."""
    table, rows, dtype = task.table, task.rows, task.table.dtype
    lane_count = builder.module.vector_bytes // dtype.itemsize
    vector_count, remainder = divmod(rows.shape[1], lane_count)

    def emit_transfer(table_row: Pointer, row: Pointer, j: IntOperand, count: int) -> None:
        table_row = builder.advance_pointer(table_row, j, lane_count * dtype.itemsize)
        row = builder.advance_pointer(row, j, lane_count * dtype.itemsize)
        values = builder.load(table_row, dtype, count)
        if task.is_scatter_add:
            builder.store(table_row, values + builder.load(row, dtype, count), count)
        else:
            builder.store(row, values, count)

    def emit_row(i: IntOperand, _: Any) -> None:
        table_row = Pointer.from_array(table)
        row = builder.advance_pointer(Pointer.from_array(rows), i, rows.strides[0])
        for indices, size, stride in zip(task.indices, table.shape, table.strides, strict=False):
            index_pointer = builder.advance_pointer(
                Pointer.from_array(indices), i, indices.itemsize
            )
            index = builder.load(index_pointer, indices.dtype).cast(INT64)
            index = index.replace_where(index.compare("lt", 0), index + size)
            is_out_of_range = index.compare("lt", 0) | index.compare("ge", size)
            builder.emit_return_if(is_out_of_range.extract_scalar(), "i64 0")
            table_row = builder.advance_pointer(table_row, index.extract_scalar(), stride)
        builder.emit_loop(vector_count, lambda j, _: emit_transfer(table_row, row, j, lane_count))
        if remainder:
            emit_transfer(table_row, row, vector_count, remainder)

    builder.emit_loop(len(rows), emit_row)

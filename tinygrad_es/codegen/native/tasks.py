"""The kinds of task in an execution plan. All but `NumpyTask` are compiled to machine code."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...ops.op import Array
from ..trace import Instruction

ArrayMap = Mapping[Instruction, Array]


@dataclass
class LoopTask:
    """Elementwise instructions and reductions, fused into one loop over `shape`."""

    shape: tuple[int, ...]
    instructions: list[Instruction] = field(default_factory=list)


@dataclass(frozen=True)
class ProductTask:
    """out = a @ b + bias, or out += a @ b if `is_accumulating`.

    With no bias, all three may be batches of matrices, with one batch shape. The summed index may
    span several axes: the last ones of `a`, and those before the last of `b`.

    The rows of `out` are contiguous, and of `b` too unless it is one matrix and `is_parallel`. If
    `uses_dot_products` is set, only the last summed axis is contiguous, in both `a` and `b`.
    """

    a: Array
    b: Array
    bias: Array | None
    out: Array
    is_parallel: bool = False
    is_accumulating: bool = False
    uses_dot_products: bool = False


@dataclass(frozen=True)
class GatherTask:
    """rows[i] = table[indices[0][i], ...], or table[...] += rows[i] if `is_scatter_add`."""

    table: Array
    indices: list[Array]
    rows: Array
    is_scatter_add: bool


@dataclass(frozen=True)
class RandomTask:
    rng: np.random.Generator
    out: Array


@dataclass(frozen=True)
class CheckTask:
    condition: Array  # a 0-d boolean


@dataclass(frozen=True)
class NumpyTask:
    instruction: Instruction


Task = LoopTask | ProductTask | GatherTask | RandomTask | CheckTask | NumpyTask

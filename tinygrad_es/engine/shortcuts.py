"""Thresholds for the shortcuts, which save time and memory on large tensors and change no result.

With `LARGE_TENSOR_SIZE` set to infinity they are disabled, and the tests check that only the cost
differs. The main one is in `inplace/write_buffer.py`.
"""

import math
from collections.abc import Iterable

import numpy as np

from ..ops.op import Value

LARGE_TENSOR_SIZE: float = 1024  # the shortcuts apply to a tensor with more elements than this
# A write buffer starts after this many consecutive writes, each of at most this fraction.
SMALL_WRITE_COUNT, SMALL_WRITE_FRACTION = 8, 1 / 8
TINY_ARRAY_SIZE = 16  # an array with up to this many elements is faster to check as a Python list

# A graph frees many arrays at once. glibc would return that memory to the system, and the next
# pass would fault in every page again, which takes longer than the arithmetic: see
# docs/performance.md. Once a process has freed a block this large, glibc retains twice as much.
# So we free one now. Its pages are never touched, so it costs nothing.
np.empty(30 << 20, np.uint8)


def is_bitwise_equal(first: Value, second: Value) -> bool:
    """Compare two arrays of one shape and dtype. NaN equals NaN here, and −0 differs from 0."""
    if first.size <= 4 * LARGE_TENSOR_SIZE:
        return bool(first.tobytes() == second.tobytes())
    unsigned_dtype = f"u{first.itemsize}"
    return bool((first.view(unsigned_dtype) == second.view(unsigned_dtype)).all())


def is_far_from_overflow(arrays: Iterable[Value]) -> bool:
    """Return True if `arrays` are finite by a wide margin. This is faster than `np.isfinite`."""
    terms: list[float] = []
    for array in arrays:
        if array.size <= TINY_ARRAY_SIZE:
            terms += array.ravel().tolist()
        else:
            terms.append(float(np.vdot(array, array)))
    return math.hypot(*terms) < 1e30

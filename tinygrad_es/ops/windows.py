"""Sliding windows, from which convolution and pooling are built, and their gradient."""

import operator
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .catalog import public
from .docstrings import COPY_DERIVATIVE, document
from .op import Array, Axis, Op, Source, Value

type Integers = tuple[int, ...]


def sliding_windows(x: Array, lengths: Integers, axes: Integers, steps: Integers) -> Array:
    """A read-only view of windows of `lengths`, which start every `steps` elements of `axes`."""
    shape, strides = list(x.shape), list(x.strides)
    for length, axis, step in zip(lengths, axes, steps, strict=True):
        shape[axis] = (shape[axis] - length) // step + 1
        strides.append(strides[axis])
        strides[axis] *= step
    return np.lib.stride_tricks.as_strided(x, (*shape, *lengths), strides, writeable=False)


def overlap_add(windows: Array, shape: Integers, axes: Integers, steps: Integers) -> Array:
    """Zeros of `shape`, with each window added at the offset from which it was taken."""
    total, lengths = np.zeros(shape, windows.dtype), windows.shape[len(shape) :]
    is_disjoint = all(step >= length for step, length in zip(steps, lengths, strict=True))
    index = [slice(None)] * len(shape)
    for offsets in np.ndindex(lengths):
        for offset, axis, step in zip(offsets, axes, steps, strict=True):
            index[axis] = slice(offset, offset + step * windows.shape[axis], step)
        target = total[tuple(index)] if index else total
        if is_disjoint or not any(offsets):  # the target is still zero
            target[...] = windows[..., *offsets]
        else:
            target += windows[..., *offsets]
    return total


# As linear maps these two are transposes, so each is the other's rule. `axes` are distinct.
windows_op = Op(
    "sliding_windows",
    sliding_windows,
    (
        lambda g, y, x, lengths, axes, steps: overlap_add_op(
            g, shape=x.shape, axes=axes, steps=steps
        ),
    ),
    Source.COPY,
    may_return_view=True,
    is_read_only=True,
)
overlap_add_op: Op = Op(
    "overlap_add",
    overlap_add,
    (
        lambda g, y, x, shape, axes, steps: windows_op(
            g, lengths=x.shape[g.ndim :], axes=axes, steps=steps
        ),
    ),
    Source.COPY,
)


@public("lib.stride_tricks.sliding_window_view")
@document(
    COPY_DERIVATIVE,
    "[1, 2, 3], 2 -> Tensor([[1., 2.], [2., 3.]], op=sliding_windows)",
    window_shape="The window's length along each axis in `axis`. These become the last axes.",
    axis="The axis or axes along which the window slides, or None for all.",
    step="The distance between windows, or one for each axis. NumPy has no such argument.",
    subok="Has no effect.",
    writeable="Only False is supported.",
    raises="ValueError: If the window does not fit in x, or a step is less than 1.",
)
def sliding_window_view(
    x: Value,
    window_shape: int | Sequence[int],
    axis: Axis = None,
    *,
    step: int | Sequence[int] = 1,
    subok: bool = False,
    writeable: bool = False,
) -> Value:
    """Return the windows of `window_shape` in x, as a read-only view."""
    if writeable:
        raise ValueError(
            "sliding_window_view: writeable=True is not supported, because windows overlap; "
            "assign to x, or to a copy of the windows"
        )
    axes = normalize_axis_tuple(
        range(x.ndim) if axis is None else axis, x.ndim, allow_duplicate=True
    )
    lengths = tuple(
        map(operator.index, window_shape if np.iterable(window_shape) else [window_shape])
    )
    steps = tuple(map(operator.index, step if np.iterable(step) else [step] * len(axes)))
    if len(steps) != len(axes) or min(steps, default=1) < 1:
        raise ValueError(
            f"sliding_window_view: step={step} must be at least 1, for each of the axes {axes}"
        )
    if len(lengths) != len(axes):
        raise ValueError(
            f"sliding_window_view: window_shape={window_shape} must have one length for each of "
            f"the axes {axes} of shape {x.shape}"
        )
    sizes = list(x.shape)
    for length, i, distance in zip(lengths, axes, steps, strict=True):
        if not 0 <= length <= sizes[i]:
            raise ValueError(
                f"sliding_window_view: window_shape={window_shape} does not fit in the axes {axes} "
                f"of shape {x.shape}"
            )
        sizes[i] = (sizes[i] - length) // distance + 1
    if len(set(axes)) == len(axes):
        return windows_op(x, lengths=lengths, axes=axes, steps=steps)
    for length, i, distance in zip(lengths, axes, steps, strict=True):
        x = windows_op(x, lengths=(length,), axes=(i,), steps=(distance,))
    return x

"""An op: a forward function, and one gradient rule (vector-Jacobian product) for each input.

A rule is `(g, y, *inputs) -> gradient`. It takes `g`, the gradient of the loss with respect to the
output `y`, and returns the gradient with respect to one input. Rules are plain NumPy, so one line
serves every purpose. On arrays it is the backward pass. On Tensors it is itself recorded, which
yields higher derivatives, generated code and the formula in a picture.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Value = Any  # an array, or a Tensor when the computation is being recorded
type Rule = Callable[..., Value]
type Axis = int | tuple[int, ...] | None
type Options = dict[str, Any]
NO_OPTIONS: Options = {}


class Source(Enum):
    """How generated code writes an op that has no NumPy expression of its own."""

    INLINE = auto()  # trace the forward, and write the ops that it uses
    COPY = auto()  # copy the forward's definition, which may use only `np` and `math`
    CALL = auto()  # call the forward itself, every time


@dataclass(slots=True, eq=False)
class Op:
    """Takes arrays by position and options by keyword. An op with no rules has no gradient.

    `name` is only for display. Code that treats an op specially compares the object.
    """

    name: str
    forward: Callable[..., Value]
    rules: tuple[Rule, ...] = ()
    source: str | Source = Source.INLINE  # a template such as "{0} + {1}"
    may_return_view: bool = False  # it only selects elements of its first input
    is_read_only: bool = False  # that view cannot be written, in NumPy or here
    expand_in_pictures: bool = False  # pictures show its forward's formula instead of its name
    is_loss: bool = False  # its second input is the target, which a picture calls Y
    is_check: bool = False  # it returns its first input, or raises if its second is not all true
    is_user_defined: bool = False  # from `define_op`, so its name and options may be anything
    original: Op | None = None  # set only on a variant

    def make_variant(self, **changes: Any) -> Op:
        """Return a copy with `changes`. Generated code and pictures see the original op."""
        return replace(self, original=self.original or self, **changes)

    def __call__(self, *inputs: Value, **options: Any) -> Value:
        for x in inputs:
            if isinstance(x, Recorder):
                return x.apply_op(self, inputs, options)
        return self.forward(*inputs, **options)


class Recorder:
    """The interface that an op needs from a Tensor, so that no op imports Tensor."""

    __slots__ = ()

    def apply_op(self, op: Op, inputs: Sequence[Value], options: Options) -> Value:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    def detach(self) -> Value:
        raise NotImplementedError

"""Buffers in a step. The forward pass updates copies, which the step commits with the weights."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_es import Tensor
from tinygrad_es.engine import assign_values, call_with_writable_copies, get_value

from ..module import Module


class ModelBuffers:
    """The buffers of a model. A forward pass may write to one in place, or rebind its attribute."""

    def __init__(self, model: Module) -> None:
        self.attributes = [
            (vars(module), name) for module in model.modules() for name in module.buffer_names
        ]

    def get_values(self) -> list[Any]:
        """Return what each attribute holds: a Tensor, a boolean mask or None."""
        return [namespace[name] for namespace, name in self.attributes]

    def list_tensors(self) -> list[Tensor]:
        """List the tensors, after detaching any that a call outside a step left with a graph."""
        for namespace, name in self.attributes:
            if isinstance(value := namespace[name], Tensor) and not value.is_leaf:
                namespace[name] = value.detach()
        return [value for value in self.get_values() if isinstance(value, Tensor)]

    def call_isolated[T](
        self, function: Callable[[], T], inputs: Sequence[Tensor] | None = None
    ) -> tuple[T, list[Any]]:
        """Return `function()` and the new value of each attribute. No buffer changes.

        The tensors start from `inputs`, such as a trace's arguments, or else from their values.
        """
        if not self.attributes:
            return function(), []
        tensors, originals = self.list_tensors(), self.get_values()

        def call_and_read() -> tuple[T, list[Any]]:
            result, values = function(), self.get_values()
            return result, [x.detach() if isinstance(x, Tensor) else x for x in values]

        def restore_attributes() -> None:
            for (namespace, name), original in zip(self.attributes, originals, strict=True):
                namespace[name] = original

        try:
            results = call_with_writable_copies(tensors, inputs or tensors, call_and_read)
            restore_attributes()
        except BaseException:  # not `finally`, which Ctrl-C could cut short
            restore_attributes()
            raise
        return results

    def commit_values(self, new_values: list[Any]) -> None:
        """Store the values from `call_isolated`: in place, unless a shape or type has changed."""
        for (namespace, name), new in zip(self.attributes, new_values, strict=True):
            old = namespace[name]
            if isinstance(old, Tensor) and isinstance(new, Tensor) and old.shape == new.shape:
                assign_values([(old, np.asarray(get_value(new), old.dtype)[()])])
            else:
                namespace[name] = new

    def select_tensors(self, new_values: list[Any]) -> list[Tensor]:
        """Return the new value of each of `list_tensors()`, with its dtype."""
        return [
            new.astype(old.dtype).named(name)
            for (namespace, name), new in zip(self.attributes, new_values, strict=True)
            if isinstance(old := namespace[name], Tensor)
        ]

    def describe_reshape(self, new_values: list[Any]) -> str | None:
        """Describe a new value that does not fit in its buffer's array, if there is one."""
        for (namespace, name), new in zip(self.attributes, new_values, strict=True):
            old = namespace[name]
            is_same_shape = type(old) is type(new) is Tensor and old.shape == new.shape
            if not (is_same_shape or new is old):
                return (
                    f"your forward replaces the buffer `{name}`, of shape "
                    f"{getattr(old, 'shape', None)}, with a value of shape "
                    f"{getattr(new, 'shape', None)}. A compiled step can update only a Tensor "
                    "whose shape is constant."
                )
        return None

"""Conditions on Python objects, compiled into one expression that is fast to evaluate."""

import copy
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, Self

import numpy as np

from ...engine import Tensor, get_value
from ..source import compile_function

_SCALAR_TYPES = (int, float, complex, str, bytes, np.number, np.bool_)
_MAX_UNROLLED_LENGTH = 32


def is_same_value(a: Any, b: Any) -> bool:
    """Return True for one object, or for scalars or tuples that are indistinguishable."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return has_same_items(a, b)
    return isinstance(a, _SCALAR_TYPES) and bool(a == b) and (a != 0 or repr(a) == repr(b))


def has_same_items(items: Collection[Any], snapshot: Sequence[Any]) -> bool:
    return len(items) == len(snapshot) and (
        all(map(operator.is_, items, snapshot, strict=True))
        or all(map(is_same_value, items, snapshot, strict=True))
    )


def snapshot_array(array: np.ndarray[Any, Any]) -> tuple[Any, ...]:
    """Return the shape, dtype and memory, bypassing any `tobytes` of a subclass."""
    contents = array.tolist() if array.dtype.kind == "T" else np.ndarray.tobytes(array)
    return array.shape, array.dtype, contents


def snapshot_tensor(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.requires_grad, snapshot_array(np.asarray(get_value(tensor)))


class Guards:
    """A set of conditions, each written as Python source about named objects.

    Python reports no change to an object, so the conditions are evaluated at every step. They
    form a single expression, such as `k0['bias'] is k1 and ...`, with no call for each.
    """

    def __init__(self, *parameters: str) -> None:
        self._parameters = list(parameters)
        self._variables: dict[str, str] = {}  # by condition: the user's variable that it is about
        self._scope: dict[str, Any] = {"is_same_value": is_same_value}
        self._identifiers: dict[int, str] = {}

    def copy(self) -> Self:
        """Return guards with the same conditions, to which more can be added."""
        duplicate = copy.copy(self)
        duplicate._variables = dict(self._variables)  # noqa: SLF001
        return duplicate

    def bind(self, value: Any) -> str:
        """Return an identifier for `value`, to use in a condition."""
        identifier = self._identifiers.setdefault(id(value), f"k{len(self._identifiers)}")
        self._scope[identifier] = value
        return identifier

    def add(self, condition: str, variable: str = "") -> None:
        self._variables.setdefault(condition, variable)

    def add_value(self, expression: str, value: Any, variable: str = "") -> None:
        """Require `expression` to evaluate to `value`, or an equal scalar or tuple."""
        expected = self.bind(value)
        condition = f"{expression} is {expected}"
        if isinstance(value, (*_SCALAR_TYPES, tuple)):
            condition = f"({condition} or is_same_value({expression}, {expected}))"
        self.add(condition, variable)

    def add_snapshot(self, take_snapshot: Callable[[Any], Any], item: Any, variable: str) -> None:
        """Require `take_snapshot(item)` to stay equal to what it is now."""
        call = f"{self.bind(take_snapshot)}({self.bind(item)})"
        self.add(f"{call} == {self.bind(take_snapshot(item))}", variable)

    def add_items(self, items: Collection[Any], variable: str) -> None:
        """Require a live collection to keep its items, in order."""
        arguments = f"{self.bind(items)}, {self.bind(tuple(items))}"
        condition = f"{self.bind(has_same_items)}({arguments})"
        if type(items) is list and len(items) <= _MAX_UNROLLED_LENGTH:  # faster than the call
            name = self.bind(items)
            tests = [f"{name}[{i}] is {self.bind(item)}" for i, item in enumerate(items)]
            condition = f"({' and '.join([f'len({name}) == {len(items)}', *tests])} or {condition})"
        self.add(condition, variable)

    def build_check(self) -> Callable[..., bool]:
        """Return a function of `parameters` that is True while every condition holds."""
        return self._compile_condition(" and ".join(self._variables) or "True")

    def find_changed_variable(self) -> str | None:
        """Return the variable of the first condition that fails, or None if all hold."""
        if self.build_check()():
            return None
        for condition, variable in self._variables.items():
            if not self._compile_condition(condition)():
                return variable
        return None

    def _compile_condition(self, expression: str) -> Callable[..., bool]:
        body = [
            f"try: return {expression}",
            "except (AttributeError, LookupError, ValueError): return False",
        ]
        return compile_function(self._parameters, body, self._scope)

"""The catalog of public ops. Each is registered once, by the statement that defines it.

Its entry makes it `tg.name`, a method of Tensor, and the implementation of `np.name(tensor)`.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from .docstrings import format_docstring
from .op import Op, Rule, Value


@dataclass(frozen=True)
class CatalogEntry:
    name: str
    implementation: Callable[..., Value]
    is_function: bool = True  # `tg.name(x)`
    is_method: bool = True  # `x.name()`
    has_gradient: bool = True  # if False, it returns a plain array
    input_count: int | None = None  # of a bare Op; a function has its own signature

    @property
    def docstring(self) -> str:
        """The text that `help()` shows for the op."""
        return format_docstring(
            self.name, self.implementation, self.input_count, self.is_function, self.has_gradient
        )


PUBLIC_OPS: dict[str, CatalogEntry] = {}
NUMPY_OVERRIDES: dict[Callable[..., Any], Callable[..., Value]] = {}
SCIPY_OVERRIDES: dict[str, Op] = {}  # by name in scipy.special, which may not be installed


def find_numpy_functions(*names: str) -> list[Any]:
    """Look up names such as "linalg.inv" in NumPy, skipping any that it has removed."""
    functions = []
    for name in names:
        with contextlib.suppress(AttributeError):
            functions.append(attrgetter(name)(np))
    return functions


def override_numpy[F: Callable[..., Any]](*numpy_names: str) -> Callable[[F], F]:
    """Dispatch these NumPy functions to the decorated one when an argument is a Tensor."""

    def register_override(function: F) -> F:
        NUMPY_OVERRIDES.update(dict.fromkeys(find_numpy_functions(*numpy_names), function))
        return function

    return register_override


def public[F: Callable[..., Any]](*numpy_names: str, **flags: bool) -> Callable[[F], F]:
    """Register the decorated function under its own name, and as these NumPy functions.

    `flags` sets the boolean fields of its `CatalogEntry`.
    """

    def register_function(function: F) -> F:
        name = function.__name__
        PUBLIC_OPS[name] = CatalogEntry(name, function, input_count=None, **flags)
        return override_numpy(*numpy_names)(function)

    return register_function


def register_op(op: Op, alias: str = "") -> Op:
    """Register an op that has no options, and one rule for each input."""
    name = alias or op.name
    PUBLIC_OPS[name] = CatalogEntry(name, op, input_count=len(op.rules))
    return op


def ufunc(
    function: np.ufunc,
    *rules: Rule,
    name: str = "",
    source: str = "",
    forward: Rule | None = None,
) -> Op:
    """Create and register the op for a NumPy ufunc.

    `forward` replaces the ufunc with Python's operator, which is faster on scalars.
    """
    name = name or function.__name__
    op = Op(name, forward or function, rules, source or f"np.{name}({{args}})")
    PUBLIC_OPS[name] = CatalogEntry(name, op, has_gradient=bool(rules), input_count=function.nin)
    NUMPY_OVERRIDES[function] = op
    return op

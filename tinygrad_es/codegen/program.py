"""`to_program`: a function, gradients included, as standalone NumPy."""

__lazy_modules__ = ["tinygrad_es.codegen.guards.monitor"]

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..containers import (
    is_array_container,
    is_nested,
    list_leaves,
    list_matching_leaves,
    map_leaves,
    replace_leaves,
)
from ..engine import Tensor, as_argument, as_operand_numbers, get_value, has_nan, is_all_finite
from ..ops.op import Array, Value
from .cost_model import can_run_llvm, estimate_break_even_runs
from .draws import find_random_draws
from .guards.monitor import Monitor
from .source import generate_module
from .trace import Instruction, trace_function

_EXAMPLES_DESCRIPTION = "those that the program was traced with"


def _to_example_array(example: Any) -> Value:
    """Convert to floats, as a Tensor does. A boolean array is kept, to serve as a mask."""
    example = get_value(example) if isinstance(example, Tensor) else example
    array = as_operand_numbers(example)
    return array if array.dtype == bool and array.ndim else as_argument(example)


def _list_argument_names(function: Callable[..., Any], examples: tuple[Any, ...]) -> list[str]:
    """Return one name for each array in `examples`."""
    try:
        bound_arguments = inspect.signature(function).bind_partial(*examples).arguments
    except TypeError, ValueError:  # NumPy's own functions may have no signature
        bound_arguments = {}
    parameters = list(bound_arguments) + ["x"] * len(examples)
    return [
        leaf.name if isinstance(leaf, Tensor) and leaf.name else parameter
        for parameter, example in zip(parameters, examples, strict=False)
        for leaf in list_leaves(example)
    ]


def _cast_argument(value: Any, argument: Instruction) -> Array:
    """Return `value` in the dtype of `argument`. Raise if its shape or its kind differs."""
    is_numeric_array = type(value) is np.ndarray and value.dtype.kind in "biuf"
    array: Array = value if is_numeric_array else as_operand_numbers(value)
    shape, dtype = argument.value.shape, argument.value.dtype
    if array.dtype is dtype and array.shape == shape:
        return array
    is_mask_mismatch = (array.dtype.kind == "b") != (dtype.kind == "b") and array.ndim
    if array.shape != shape or is_mask_mismatch or not np.can_cast(array.dtype, dtype, "same_kind"):
        raise ValueError(
            f"the program was traced with {argument.name} as {dtype} of shape {shape}, but got "
            f"{array.dtype} of shape {array.shape}; call tg.to_program again for those"
        )
    return array.astype(dtype)


def _check_memory_layout(arrays: list[Array], arguments: list[Instruction]) -> None:
    for array, argument in zip(arrays, arguments, strict=True):
        if (actual := array.flags.c_contiguous) != (expected := argument.value.flags.c_contiguous):
            raise ValueError(
                f"{argument.name} is laid out in memory unlike its example (c_contiguous is "
                f"{actual}, expected {expected}), and the function both reshapes and writes in "
                "place, so that could change its result. Pass both through np.ascontiguousarray."
            )


def _make_draw_error(source: str) -> RuntimeError:
    return RuntimeError(
        f"to_program: f draws random numbers from {source}, and a program would repeat the first "
        "draw. Draw them outside f and pass them as an argument, or use nn.Dropout."
    )


def _run_monitored(monitor: Monitor, function: Callable[..., Any], args: list[Any]) -> Any:
    """Return `function(*args)`. Raise if it draws random numbers or catches a tracing error."""
    result = monitor.run(function, *args)
    if monitor.draw_source:
        raise _make_draw_error(monitor.draw_source)
    if error := monitor.caught_error:
        raise RuntimeError(
            f"to_program: f caught an error while it was traced, and a program would always take "
            f"that branch. {type(error).__name__}: {error}"
        ) from error
    return result


class Program:
    """A traced function, as `to_program` returns it. Call it on arrays of the examples' shapes.

    Attributes:
        source: A Python module that defines the function in NumPy.
    """

    def __init__(self, function: Callable[..., Any], examples: tuple[Any, ...]) -> None:
        def call_flattened(*tensors: Tensor) -> list[Any]:
            leaves = iter(tensors)
            args = [replace_leaves(example, leaves) for example in examples]
            result = _run_monitored(monitor, function, args)
            self._result_structure = map_leaves(lambda _: True, result, is_nested)
            return list_leaves(result, is_nested)

        def format_result(variables: list[str]) -> str:
            return _format_container(self._unflatten_result(variables))

        self._argument_structures = [
            map_leaves(lambda _: True, example, is_array_container) for example in examples
        ]
        self._has_flat_arguments = all(structure is True for structure in self._argument_structures)
        arrays = [_to_example_array(leaf) for example in examples for leaf in list_leaves(example)]
        argument_names, name = (
            _list_argument_names(function, examples),
            getattr(function, "__name__", ""),
        )
        name = name if name.isidentifier() else "program"
        monitor = Monitor({name: function}, draws_only=True)
        trace = trace_function(call_flattened, arrays, argument_names)
        self.source = generate_module(trace, name, format_result).text
        if monitor.may_have_drawn:
            second_trace = trace_function(call_flattened, arrays, argument_names)
            if generate_module(second_trace, name, format_result).text != self.source:
                raise _make_draw_error("a new layer or generator with no seed")

        # The executed code also returns the values that the engine checks after a backward pass.
        checked_trace = replace(trace, results=trace.results + trace.roots + trace.gradients)
        module = generate_module(checked_trace, name, _format_container)
        exec(compile(module.text, "<program>", "exec"), module.scope)
        self._numpy_function = module.scope[module.function_name]
        self._native_function: Callable[[list[Array]], list[Any] | None] | None = None
        self._runs_until_native = estimate_break_even_runs(checked_trace)
        self._pending_trace = checked_trace if self._runs_until_native < np.inf else None
        self._draws = find_random_draws(checked_trace)
        self._is_scalar_result = [result.is_scalar for result in trace.results]
        self._arguments = [
            Instruction(np.asarray(argument.value), name=argument.name)
            for argument in trace.arguments
        ]
        self._depends_on_layout = trace.depends_on_layout
        self._result_slice = slice(len(trace.results))
        self._root_slice = slice(len(trace.results), len(trace.results) + len(trace.roots))
        self._gradient_slice = slice(self._root_slice.stop, None)

    def _unflatten_result(self, leaves: list[Any]) -> Any:
        structure = self._result_structure
        return leaves[0] if structure is True else replace_leaves(structure, leaves, is_nested)

    def __call__(self, *args: Any) -> Any:
        """Evaluate the program.

        Args:
            *args: One value for each example, with the same containers and shapes.

        Returns:
            The traced function's result, as new NumPy arrays or scalars.

        Raises:
            TypeError: If the number of arguments differs from the number of examples.
            ValueError: If an argument's shape or kind of dtype differs from its example's.
            FloatingPointError: If a gradient is not finite.

        Example:
            >>> to_program(lambda x: 2 * x, [0.0, 0.0])([1.0, 2.0])
            array([2., 4.])
        """
        structures = self._argument_structures
        if len(args) != len(structures):
            raise TypeError(
                f"the program takes {len(structures)} arrays, not {len(args)}: pass one argument "
                "for each example"
            )
        leaves = (
            args
            if self._has_flat_arguments
            else list_matching_leaves(structures, args, _EXAMPLES_DESCRIPTION)
        )
        arrays = list(map(_cast_argument, leaves, self._arguments, strict=True))
        if self._depends_on_layout:
            _check_memory_layout(arrays, self._arguments)
        values = self._try_run_native(arrays)
        return self._unflatten_result(self._run_numpy(arrays) if values is None else values)

    def _try_run_native(self, arrays: list[Array]) -> list[Any] | None:
        """Return None before the break-even point, or if NumPy must run to warn or raise."""
        self._runs_until_native -= 1
        if self._runs_until_native < 0 and (trace := self._pending_trace) and can_run_llvm():
            from .native.program import NativeFunction

            self._native_function = NativeFunction(
                trace, must_be_finite=True, result_count=self._result_slice.stop
            )
            self._pending_trace = None
        if not self._native_function:
            return None
        rng_states = self._draws.get_states() if self._draws else []
        values = self._native_function(arrays)
        if values is None and self._draws:
            self._draws.restore_states(rng_states)
        return values

    def _run_numpy(self, arrays: list[Array]) -> list[Any]:
        values = self._numpy_function(*arrays)
        has_nan_root = any(map(has_nan, values[self._root_slice]))
        if has_nan_root or not is_all_finite(values[self._gradient_slice]):
            names = ", ".join(dict.fromkeys(str(argument.name) for argument in self._arguments))
            raise FloatingPointError(
                f"the gradient is not a finite number for these values of {names}; call the "
                "original function on them to learn which op is the cause"
            )
        # Copy, since a result can be a view of an argument or of one of the program's constants.
        for i, is_scalar in enumerate(self._is_scalar_result):
            values[i] = values[i][()] if is_scalar else np.array(values[i], order="C")
        return values[self._result_slice]  # type: ignore[no-any-return]

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # like any function, it is immutable

    def __getstate__(self) -> dict[str, Any]:
        """Drop the machine code, which is valid only in this process. A copy runs in NumPy."""
        return vars(self) | {"_native_function": None, "_pending_trace": None}

    def __repr__(self) -> str:
        return self.source


def _format_container(tree: Any) -> str:
    """Return nested containers of variable names as a Python expression."""
    if isinstance(tree, dict):
        entries = (f"{key!r}: {_format_container(item)}" for key, item in tree.items())
        return "{" + ", ".join(entries) + "}"
    if not isinstance(tree, list | tuple):
        return str(tree)
    items = ", ".join(map(_format_container, tree))
    if isinstance(tree, list):
        return f"[{items}]"
    return f"({items},)" if len(tree) == 1 else f"({items})"


def to_program(f: Callable[..., Any], *examples: Any) -> Program:
    """Trace `f` once on `examples`, and return it as a pure NumPy function.

    Values that `f` closes over are copied into the program. With the extra `fast`, a program that
    is called often is compiled to machine code.

    Args:
        f: The function to trace. It may take gradients with the transforms, such as `grad`.
        *examples: One for each argument of `f`: a number, an array, a tensor, or a container of
            them. They fix the shapes and dtypes that the program accepts.

    Returns:
        A callable with the arguments and results of `f`. Its `.source` is the generated code.

    Raises:
        RuntimeError: If `f` reads a traced value, indexes by a traced mask, uses a tensor from
            another trace, or draws random numbers other than in dropout or an op's forward.

    Example:
        >>> from tinygrad_es import grad
        >>> derivative = to_program(grad(lambda x: x.sin()), 0.0)
        >>> print(derivative.source.splitlines()[-2].strip())
        grad_x = np.cos(x)
        >>> print(derivative(0.0))
        1.0
    """
    return Program(f, examples)

"""Transforms from a function to its derivative. They nest to any order.

They return arrays when the result is a constant. They return Tensors when an argument is one, or
when the result depends on a tensor that requires a gradient, since an array would drop that.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import numpy as np

from .containers import is_nested, list_leaves, list_matching_leaves, map_leaves, replace_leaves
from .engine import (
    BackwardPass,
    InputUsage,
    Node,
    Tensor,
    TracedNode,
    argument_op,
    as_argument,
    as_operand,
    as_tensor,
    backpropagate,
    call_with_recording,
    check_ignored_arguments,
    current_usage,
    get_value,
    handle_float_errors,
    has_nan,
    is_all_finite,
    is_recording,
    make_identity_node,
    make_non_finite_error,
    node_of,
    sequence_numbers,
    topological_order,
    wrap_node,
)
from .ops.op import Options, Value
from .ops.shapes import concatenate, stack
from .ops.sparse_gradient import to_dense

type Function = Callable[..., Any]
type Argnums = int | tuple[int, ...] | list[int]

is_differentiating = ContextVar("is_differentiating", default=False)  # inside a transform's call


def _call_in_transform(
    function: Function, args: Sequence[Any], options: Options, usage: InputUsage
) -> Any:
    was_differentiating, outer_usage = is_differentiating.get(), current_usage.get()
    try:
        is_differentiating.set(True)
        current_usage.set(usage)
        return function(*args, **options)
    finally:
        try:
            current_usage.set(outer_usage)
        finally:  # Ctrl-C can arrive between the two
            is_differentiating.set(was_differentiating)


class _RecordedCall:
    """One recorded call of a function.

    `result` is its return value. `argument_tree` holds the nodes of the arguments that `argnums`
    selects, and `arguments` lists them.
    """

    def __init__(
        self,
        function: Function,
        argnums: Argnums,
        args: Sequence[Any],
        options: Options,
        has_aux: bool = False,
        is_internal: bool = False,  # `function` is a backward pass, which may ignore its argument
    ) -> None:
        argnums = tuple(argnums) if isinstance(argnums, list) else argnums
        indices = argnums if isinstance(argnums, tuple) else (argnums,)
        if indices and not -len(args) <= min(indices) <= max(indices) < len(args):
            raise TypeError(f"argnums={argnums}, but there are {len(args)} positional arguments")
        self.start = next(sequence_numbers)
        self.outer_usage = current_usage.get()
        nested_inputs = self.outer_usage.nested_inputs if self.outer_usage else set()
        self.usage, self.is_checked = InputUsage(self.start, nested_inputs), is_internal
        self.has_tensor_arguments = False
        inputs, nodes = list(args), {}
        for index in {index % len(args) for index in indices}:
            inputs[index] = call_with_recording(map_leaves, self._wrap_argument, args[index])
            nodes[index] = map_leaves(node_of, inputs[index])  # before any in-place change
        result = call_with_recording(_call_in_transform, function, inputs, options, self.usage)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            length = f" of length {len(result)}" if isinstance(result, tuple | list) else ""
            raise TypeError(
                "with has_aux=True, the function must return a pair (value, aux), but it returned "
                f"a {type(result).__name__}{length}"
            )
        self._aux: Any = result[1] if has_aux else None
        output = result[0] if has_aux else result
        self.result = call_with_recording(map_leaves, as_tensor, output, is_nested)
        selected_nodes = tuple(nodes[index % len(args)] for index in indices)
        self.argument_tree = selected_nodes if isinstance(argnums, tuple) else selected_nodes[0]
        self.arguments: list[Node] = list_leaves(self.argument_tree, is_nested)
        self.other_args = [options, *[arg for index, arg in enumerate(args) if index not in nodes]]

    def check_unused_arguments(self) -> None:
        """Reject `grad(lambda ps: loss(model(x)))(model.parameters())`, which would give zeros."""
        if not self.is_checked:
            self.is_checked = True
            outputs = [node_of(output) for output in list_leaves(self.result, is_nested)]
            other_leaves = list_leaves(self.other_args, is_nested)
            other_nodes = {node_of(leaf) for leaf in other_leaves if isinstance(leaf, Tensor)}
            check_ignored_arguments(self.arguments, outputs, other_nodes, self.usage)

    def export_output(self, output: Any) -> Any:
        """Convert the tensors in `output` to the type that the transform's caller receives."""

        def export_leaf(leaf: Any) -> Any:
            return _Pullback(self, leaf).export_value() if isinstance(leaf, Tensor) else leaf

        return map_leaves(export_leaf, output, is_nested)

    @property
    def aux(self) -> Any:
        return self.export_output(self._aux)

    def _wrap_argument(self, value: Any) -> Tensor:
        """Give `value` a new node, which separates this transform's derivative from outer ones."""
        is_tensor = isinstance(value, Tensor)
        self.has_tensor_arguments |= is_tensor
        source = node_of(as_tensor(value)) if is_tensor else Node(as_argument(value))
        return wrap_node(make_identity_node(source, argument_op, True))


class _Pullback:
    """The vector-Jacobian product from one output of a recorded call to its arguments."""

    def __init__(self, call: _RecordedCall, output: Tensor) -> None:
        self.call, self.output, self.root = call, output, node_of(output)
        start, dependent_nodes, is_trainable = call.start, set(call.arguments), False
        inner_nodes = topological_order(
            self.root, lambda node: node.requires_grad and node.sequence_number > start
        )
        for node in inner_nodes:
            for source in (node, *node.inputs):
                if source in dependent_nodes:
                    dependent_nodes.add(node)
                elif source.requires_grad and (source.op is None or source.sequence_number < start):
                    is_trainable = is_recording()
                    if call.outer_usage:
                        call.outer_usage.nested_inputs.add(source)
        if not set(call.arguments).issubset(inner_nodes):
            call.check_unused_arguments()
        self.order = [node for node in inner_nodes if node in dependent_nodes or node is self.root]
        self.is_recorded = is_trainable or isinstance(self.root, TracedNode)
        self.returns_tensors = self.is_recorded or call.has_tensor_arguments

    def export_value(self) -> Value:
        """Return a copy of the output, of the type that the transform's caller receives."""
        if self.is_recorded:
            return self.output.copy()
        return Tensor(self.root.value) if self.returns_tensors else np.array(self.root.value)[()]

    @handle_float_errors(all="ignore")
    def __call__(self, seed: Value) -> list[Value]:
        """Return the gradient of each argument, where `seed` is that of the output."""
        start, arguments = next(sequence_numbers), self.call.arguments
        if self.is_recorded:
            grads = backpropagate(self.order, seed, _get_values_as_tensors)
        else:
            grads = backpropagate(self.order, seed)
        gradients = [
            to_dense(grads[node]) if node in grads else np.zeros_like(node.value)
            for node in arguments
        ]
        seed_node = node_of(seed) if isinstance(seed, Tensor) else self.root
        trace_source = seed_node if isinstance(seed_node, TracedNode) else self.root
        if isinstance(trace_source, TracedNode):
            gradient_nodes = {
                node: node_of(gradient)
                for node, gradient in grads.items()
                if isinstance(gradient, Tensor)
            }
            results = [node_of(gradient) for gradient in gradients]
            gradient_nodes.update(zip(arguments, results, strict=True))
            sequence_range = range(start, next(sequence_numbers))
            backward_pass = BackwardPass(sequence_range, self.root, results, gradient_nodes)
            trace_source.tape.backward_passes.append(backward_pass)
        gradients = _remove_aliasing(gradients, self.returns_tensors or isinstance(seed, Tensor))
        if not isinstance(trace_source, TracedNode) and (
            has_nan(self.root.value) or not is_all_finite(list(map(_as_array, gradients)))
        ):
            raise make_non_finite_error(grads, arguments)
        return gradients


def _remove_aliasing(gradients: list[Value], returns_tensors: bool) -> list[Value]:
    """Copy any gradient that shares its memory: it may be a view, or the same array as another."""
    results, seen_memory_ids = list[Value](), set()
    for gradient in gradients:
        if returns_tensors or isinstance(gradient, Tensor):
            results.append(gradient.copy() if isinstance(gradient, Tensor) else Tensor(gradient))
        else:
            memory = gradient if gradient.base is None else gradient.base
            spans_memory = (
                type(gradient) is np.ndarray
                and gradient.flags.forc
                and gradient.size == np.size(memory)
            )
            is_unshared = (
                spans_memory and gradient.flags.writeable and id(memory) not in seen_memory_ids
            )
            results.append(gradient if is_unshared else np.array(gradient))
            seen_memory_ids.add(id(memory))
    return results


def _get_values_as_tensors(node: Node) -> tuple[Value, list[Value]]:
    """Return the output and inputs of `node` as operands that are connected to the graph."""
    inputs = list(map(as_operand, node.inputs, node.saved_values, strict=True))
    return as_operand(node, node.value), inputs


def _as_array(gradient: Value) -> Value:
    return get_value(gradient) if isinstance(gradient, Tensor) else gradient


def _compute_gradient(call: _RecordedCall, sum_output: bool = False) -> tuple[_Pullback, Any]:
    """Return the pullback of the result of `call`, and the gradient of that result's sum."""
    output = call.result
    if not isinstance(output, Tensor) or not (sum_output or output.size == 1):
        if isinstance(output, Tensor):
            description = f"shape {output.shape}"
        else:
            description = f"several values in a {type(output).__name__}"
        raise ValueError(
            f"grad needs a scalar function, but f returned {description}; "
            "add .sum(), or use tg.jacobian, or for extra values has_aux=True"
        )
    pullback = _Pullback(call, output)
    seed = np.ones(output.shape, output.dtype) if output.shape else output.dtype.type(1)
    return pullback, replace_leaves(call.argument_tree, pullback(seed), is_nested)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Transform a scalar function into one that returns both its value and its gradient.

    It calls `f` once, and suits `scipy.optimize.minimize(jac=True)`.

    Args:
        f: A function that returns a scalar.
        argnums: The index of the positional argument to differentiate by, or a tuple of them.
        has_aux: Whether `f` returns `(value, aux)`, where `aux` is not differentiated.

    Returns:
        A function with the parameters of `f` that returns `(value, gradient)`, or with `has_aux`
        `((value, aux), gradient)`.

    Raises:
        ValueError, TypeError, NonFiniteGradientError: When the result is called, as for `grad`.

    Example:
        >>> value, gradient = value_and_grad(lambda x: (x * x).sum())([1.0, 2.0])
        >>> float(value), gradient
        (5.0, array([2., 4.]))
    """

    @functools.wraps(f)
    def compute_value_and_gradient(*args: Any, **options: Any) -> tuple[Value, Value]:
        call = _RecordedCall(f, argnums, args, options, has_aux)
        pullback, gradient = _compute_gradient(call)
        value = pullback.export_value()
        return (value, call.aux) if has_aux else value, gradient

    return compute_value_and_gradient


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Transform a scalar function into its gradient. No `.grad` changes.

    Args:
        f: A function that returns a scalar. An argument may be a container of arrays.
        argnums: The index of the positional argument to differentiate by, or a tuple of them.
        has_aux: Whether `f` returns `(value, aux)`, where `aux` is not differentiated.

    Returns:
        A function with the parameters of `f` that returns the gradient, with the structure of
        the argument, or a tuple of gradients for a tuple of `argnums`. With `has_aux`, it returns
        `(gradient, aux)`.

    Raises:
        ValueError: When the result is called, if `f` does not return a scalar, or if it ignores
            its argument and uses the tensor that the argument was derived from.
        TypeError: Likewise, if `argnums` is out of range, an argument is not real numbers, or
            `has_aux` is true and `f` does not return a pair.
        NonFiniteGradientError: Likewise, if the value is NaN or the gradient is not finite.

    Example:
        >>> grad(grad(lambda x: x**3))(2.0)
        array(12.)
    """

    @functools.wraps(f)
    def compute_gradient(*args: Any, **options: Any) -> Value:
        call = _RecordedCall(f, argnums, args, options, has_aux)
        gradient = _compute_gradient(call)[1]
        return (gradient, call.aux) if has_aux else gradient

    return compute_gradient


def elementwise_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Transform a function into the gradient of the sum of its outputs.

    If each output element depends only on the corresponding input element, that is f′.

    Args:
        f: A function that returns one array of any shape.
        argnums: The index of the positional argument to differentiate by, or a tuple of them.

    Returns:
        A function with the parameters of `f` that returns the gradient, as for `grad`.

    Raises:
        ValueError, TypeError, NonFiniteGradientError: When the result is called, as for `grad`,
            except that `f` need not return a scalar.

    Example:
        >>> elementwise_grad(lambda x: x**2)([1.0, 2.0])
        array([2., 4.])
    """

    @functools.wraps(f)
    def compute_derivatives(*args: Any, **options: Any) -> Value:
        return _compute_gradient(_RecordedCall(f, argnums, args, options), sum_output=True)[1]

    return compute_derivatives


def _concatenate_outputs(outputs: list[Value]) -> Value:
    """Combine `outputs` into one value, so that a single backward pass covers them all."""
    return outputs[0] if len(outputs) == 1 else concatenate(outputs, axis=None)


def _list_seeds(vector: Any, result: Any) -> list[Value]:
    """Return the leaves of `vector`, cast like those of `result`, whose shapes they must have."""
    seeds, outputs = [], list_leaves(result, is_nested)
    leaves = list_matching_leaves(result, vector, "the function's result")
    for leaf, output in zip(leaves, outputs, strict=True):
        seed = as_tensor(leaf) if isinstance(leaf, Tensor) else as_argument(leaf)
        if seed.shape != output.shape:
            raise ValueError(
                f"the vector v of shape {seed.shape} does not match the function's result, of "
                f"shape {output.shape}"
            )
        seeds.append(seed if seed.dtype == output.dtype else seed.astype(output.dtype))
    return seeds


def vjp(f: Function, *xs: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Call a function once, and return its value with its vector-Jacobian product.

    Args:
        f: A function whose arguments and result are arrays, or containers of arrays.
        *xs: The arguments of `f`.
        has_aux: Whether `f` returns `(value, aux)`, where `aux` is not differentiated.

    Returns:
        `(value, pull_back)`, or with `has_aux` `(value, pull_back, aux)`. `pull_back(v)` takes a
        `v` with the structure of the value, and returns a tuple of v · ∂f/∂x for each x in `xs`.

    Raises:
        TypeError: If an argument is not real numbers, `has_aux` is true and `f` does not return a
            pair, or `v` has the wrong structure.
        ValueError: If `v` has the wrong shape, or `f` ignores an argument as described in `grad`.
        NonFiniteGradientError: From `pull_back`, if the value is NaN or a product is not finite.

    Example:
        >>> y, pull_back = vjp(lambda x: x**2, [1.0, 2.0])
        >>> pull_back([1.0, 10.0])
        (array([ 2., 40.]),)
    """
    return _make_vjp(_RecordedCall(f, tuple(range(len(xs))), xs, {}, has_aux), has_aux)


def _make_vjp(call: _RecordedCall, has_aux: bool = False) -> tuple[Any, ...]:
    output = call_with_recording(
        lambda: _concatenate_outputs(list_leaves(call.result, is_nested)).copy()
    )
    pullback = _Pullback(call, output)

    def pull_back(v: Any) -> Any:
        seed = _concatenate_outputs(_list_seeds(v, call.result))
        return replace_leaves(call.argument_tree, pullback(seed), is_nested)

    return (call.export_output(call.result), pull_back, *([call.aux] if has_aux else []))


def jvp(
    f: Function, xs: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Return a function's value and its Jacobian-vector product, the directional derivative.

    Args:
        f: A function whose arguments and result are arrays, or containers of arrays.
        xs: A tuple of the arguments of `f`.
        tangents: A tuple of directions, with the structure and shapes of `xs`.
        has_aux: Whether `f` returns `(value, aux)`, where `aux` is not differentiated.

    Returns:
        `(value, tangent)`, or with `has_aux` `(value, tangent, aux)`. `tangent` is the sum of
        ∂f/∂x · t over `xs` and `tangents`, and has the structure of the value.

    Raises:
        TypeError: If `xs` or `tangents` is not a tuple or a list, or their structures differ.
        ValueError: If their shapes differ, or `f` ignores an argument as described in `grad`.
        NonFiniteGradientError: If the value is NaN or the product is not finite.

    Example:
        >>> jvp(lambda x: x**2, ([1.0, 2.0],), ([1.0, 10.0],))[1]
        array([ 2., 40.])
    """
    if not (isinstance(xs, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError(
            f"xs and tangents must be tuples, but got {type(xs).__name__} and "
            f"{type(tangents).__name__}; write jvp(f, (x,), (v,))"
        )
    value, pull_back, *aux = vjp(f, *xs, has_aux=has_aux)
    # `pull_back` is linear, so its own VJP is its transpose. No op needs a forward-mode rule.
    zeros = map_leaves(lambda leaf: np.zeros(leaf.shape, leaf.dtype), value, is_nested)
    [tangent] = _make_vjp(_RecordedCall(pull_back, (0,), (zeros,), {}, is_internal=True))[1](
        tangents
    )
    return (value, tangent, *aux)


def hvp(f: Function) -> Function:
    """Transform a scalar function into its Hessian-vector product.

    It costs a few calls of `f` for any size of `x`, and suits `scipy.optimize.minimize(hessp=)`.

    Args:
        f: A function `f(x, *args)` that returns a scalar.

    Returns:
        A function `(x, v, *args)` that returns the Hessian at `x` times `v`, structured like `x`.

    Raises:
        ValueError, TypeError, NonFiniteGradientError: When the result is called, as for `grad`,
            or if `v` differs from `x` in structure or shape.

    Example:
        >>> hvp(lambda x: (x**3).sum())([1.0, 2.0], [1.0, 10.0])
        array([  6., 120.])
    """

    def compute_product(x: Any, v: Any, *args: Any, **options: Any) -> Value:
        return vjp(lambda x: grad(f)(x, *args, **options), x)[1](v)[0]

    return compute_product


def _compute_jacobian_blocks(call: _RecordedCall, output: Tensor) -> Any:
    """Return the Jacobian of `output` with respect to each argument of `call`."""
    pullback = _Pullback(call, output)
    input_size = sum(np.size(node.value) for node in call.arguments)
    # A column costs about two rows. It needs rules that can be recorded, and a user's may not be.
    is_tall = 0 < 4 * input_size < output.size
    if is_tall and not any(node.op and node.op.is_user_defined for node in pullback.order):
        with suppress(FloatingPointError):  # computing by rows raises it again, with its cause
            return replace_leaves(
                call.argument_tree, _compute_jacobian_by_columns(pullback), is_nested
            )
    return replace_leaves(call.argument_tree, _compute_jacobian_by_rows(pullback), is_nested)


def _iterate_basis_vectors(template: Value) -> Iterator[Value]:
    """Yield one-hot arrays like `template`. An empty one yields once, to determine the shapes."""
    for index in range(max(template.size, 1)):
        yield np.eye(1, template.size, index, template.dtype).reshape(template.shape)


def _compute_jacobian_by_rows(pullback: _Pullback) -> list[Value]:
    """Compute the Jacobian blocks with one backward pass for each element of the output."""
    output, blocks = pullback.output, []
    for rows in zip(*map(pullback, _iterate_basis_vectors(output)), strict=True):
        block = stack(rows) if pullback.returns_tensors else np.stack(rows)
        blocks.append(block[: output.size].reshape(output.shape + rows[0].shape))
    return blocks


def _compute_jacobian_by_columns(pullback: _Pullback) -> list[Value]:
    """Compute the Jacobian blocks by transposing the Jacobian of `pullback`, which is linear."""
    output, blocks = pullback.output, []
    zeros = np.zeros(output.shape, output.dtype)
    backward_call = _RecordedCall(pullback, 0, (zeros,), {}, is_internal=True)
    for gradient in backward_call.result:
        [block] = _compute_jacobian_by_rows(_Pullback(backward_call, as_tensor(gradient)))
        transposed = block.reshape(gradient.size, output.size).T
        blocks.append(transposed.reshape(output.shape + gradient.shape).astype(gradient.dtype))
    return [as_tensor(block) for block in blocks] if pullback.returns_tensors else blocks


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Transform a function into its Jacobian.

    It takes one pass for each output element, or for each input element if those are far fewer.

    Args:
        f: A function whose arguments and result are arrays, or containers of arrays.
        argnums: The index of the positional argument to differentiate by, or a tuple of them.
        has_aux: Whether `f` returns `(value, aux)`, where `aux` is not differentiated.

    Returns:
        A function with the parameters of `f` that returns an array of shape
        `output.shape + input.shape`, for each output and within it for each argument. With
        `has_aux`, it returns `(jacobian, aux)`.

    Raises:
        ValueError, TypeError, NonFiniteGradientError: When the result is called, as for `grad`,
            except that `f` need not return a scalar.

    Example:
        >>> jacobian(lambda x: x * x[0])([2.0, 3.0])
        array([[4., 0.],
               [3., 2.]])
    """

    @functools.wraps(f)
    def compute_jacobian(*args: Any, **options: Any) -> Value:
        call = _RecordedCall(f, argnums, args, options, has_aux)
        blocks = map_leaves(
            functools.partial(_compute_jacobian_blocks, call), call.result, is_nested
        )
        return (blocks, call.aux) if has_aux else blocks

    return compute_jacobian


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Transform a scalar function into its matrix of second derivatives.

    Args:
        f: A function that returns a scalar.
        argnums: The index of the positional argument to differentiate by, or a tuple of them.
        has_aux: Whether `f` returns `(value, aux)`, where `aux` is not differentiated.

    Returns:
        A function with the parameters of `f` that returns an array of shape `x.shape + x.shape`,
        or a tuple of block rows for a tuple of `argnums`. With `has_aux`, it returns
        `(hessian, aux)`.

    Raises:
        ValueError, TypeError, NonFiniteGradientError: When the result is called, as for `grad`.

    Example:
        >>> hessian(lambda x: x[0] ** 2 * x[1])([2.0, 3.0])
        array([[6., 4.],
               [4., 0.]])
    """
    return jacobian(grad(f, argnums, has_aux), argnums, has_aux)

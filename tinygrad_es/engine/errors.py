"""Descriptions of tensors, and the engine's error messages."""

import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ..ops.linalg import affine, matmul
from ..ops.op import Op, Options
from .core import Node
from .tracing import TracedNode, argument_op

# Names from PyTorch and micrograd, and their equivalents here.
_PYTORCH_KEYWORDS = {"dim": "axis=", "keepdim": "keepdims=", "unbiased": "ddof=1", "p": "ord="}
UNSUPPORTED_ATTRIBUTE_ADVICE = {
    "view": "write t.reshape(...)",
    "unsqueeze": "write t[None] or tg.expand_dims(t, axis)",
    "permute": "write t.transpose(...)",
    "numpy": "write t.data",
    "tolist": "write t.data.tolist()",
    "clone": "write t.copy()",
    "pow": "write t ** p",
    "clamp": "write t.clip(low, high)",
    "numel": "write t.size",
    "requires_grad_": "write t.requires_grad = True",
    "retain_grad": "delete the call: after backward(), every tensor has its .grad",
    "label": "write t.name",
}
_UNKNOWN_OPTION_ADVICE = {
    "label": "write name= for label=",
    "dtype": "for dtype=, pass np.asarray(data, dtype) as the data",
    "device": "omit device=, since every op runs on the CPU",
}


def describe_node(node: Node) -> str:
    """Return a name and a shape, such as `W1 (3, 2)`."""
    if node.name:
        name = node.name
    elif node.op is argument_op:
        name = "the function's argument"
    elif node.op:
        name = f"the result of {node.op.name}"
    else:
        name = "a tensor" if node.requires_grad else "an array"
    return f"{name} {np.shape(node.value)}"


def format_tensor(node: Node) -> str:
    """Return the `repr` of a tensor: its abbreviated value, its name and its op."""
    array = np.asarray(node.value)
    is_long, is_traced = array.size > 12, isinstance(node, TracedNode)
    text = np.array2string(
        array.ravel() if is_long else array, 999, 4, separator=", ", threshold=12
    )
    fields = ["<traced>" if is_traced else " ".join(text.split())]
    if is_long or is_traced:
        fields.append(f"shape={array.shape}")
    if array.dtype != np.float64:
        fields.append(f"dtype={array.dtype}")
    if node.name is not None:
        fields.append(f"name={node.name!r}")
    if node.op:
        fields.append(f"op={node.op.name}")
    elif node.requires_grad:
        fields.append("requires_grad=True")
    return f"Tensor({', '.join(fields)})"


# -------------------------------------------------------------------------------- Invalid arguments


def make_operand_error(op: Op, inputs: Sequence[Node], cause: ValueError) -> ValueError:
    """Add the names and shapes of `inputs` to the error that NumPy raised for them."""
    if type(cause) is not ValueError:  # callers may rely on its class
        return cause
    reason = str(cause).strip()
    if op in (matmul, affine):
        left_shape, right_shape = (np.shape(node.value) for node in inputs[:2])
        reason = (
            "the last axis of the first operand must match the row count of the second, and batch "
            "axes must broadcast"
        )
        if len(right_shape) == 2 and left_shape[-1:] == right_shape[1:]:
            reason += ". Is the second transposed?"
    return ValueError(f"{op.name} cannot take {' and '.join(map(describe_node, inputs))}: {reason}")


def make_input_count_error(
    name: str, expected_count: int, actual_count: int, options: Options
) -> TypeError:
    keywords = "".join(f" and {key}=" for key in options)
    advice = " For part of a tensor, use tg.where." if "where" in options else ""
    return TypeError(
        f"{name} takes {expected_count} input{'s' if expected_count > 1 else ''} and no options, "
        f"but got {actual_count}{keywords}. It returns a new value, and does not support `out`."
        f"{advice}"
    )


def find_signature_error(
    name: str, function: Callable[..., Any], args: Sequence[Any], options: Options
) -> TypeError | None:
    """Return an error if `args` and `options` do not match the signature of `function`."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **options)
    except TypeError as error:
        replacements = [
            f"{_PYTORCH_KEYWORDS[key]} for {key}=" for key in options if key in _PYTORCH_KEYWORDS
        ]
        advice = f" Write {' and '.join(replacements)}, as in NumPy." if replacements else ""
        return TypeError(
            f"{name} of a Tensor takes ({', '.join(signature.parameters)}): {error}.{advice}"
        )
    return None


def make_unknown_options_error(options: Collection[str]) -> TypeError:
    advice = [_UNKNOWN_OPTION_ADVICE.get(key, f"omit {key}=") for key in options]
    return TypeError(f"{'; '.join(advice)}: a Tensor takes data, requires_grad= and name=")


def make_scalar_length_error(node: Node) -> TypeError:
    return TypeError(f"{describe_node(node)} is a scalar, so it has no len() and is not iterable")


def make_item_size_error(node: Node) -> ValueError:
    return ValueError(
        f"item() requires exactly one element, but {describe_node(node)} has {node.value.size}; "
        "use .data"
    )


def make_ignored_argument_error(outer_node: Node) -> ValueError:
    return ValueError(
        f"the function used {describe_node(outer_node)} itself, and not its argument, so that "
        "argument's gradient would be 0. Compute the result from the argument; or, for a model's "
        "parameters, call loss.backward() and read each .grad. If that tensor is meant as a "
        "constant, pass it as another argument."
    )


# ------------------------------------------------------------------------------------ backward()


def make_missing_seed_error(root: Node) -> ValueError:
    return ValueError(
        f"backward() with gradient=None requires a scalar, but got {describe_node(root)}. Reduce "
        "it with .sum() or .mean(), or pass its gradient: backward(gradient)."
    )


def make_no_graph_error(root: Node) -> RuntimeError:
    return RuntimeError(
        f"{describe_node(root)} has no graph: it was computed under no_grad, or from no tensor "
        "with requires_grad=True."
    )


# --------------------------------------------------------------------------------- In-place changes


def make_non_leaf_error(node: Node) -> TypeError:
    return TypeError(
        f"{describe_node(node)} is not a leaf, so it cannot be changed under no_grad or through "
        ".data. If it is a parameter, do the arithmetic first: "
        "Tensor(array * 0.1, requires_grad=True). Otherwise write `h = h + x`."
    )


def make_leaf_update_error(leaf: Node) -> RuntimeError:
    return RuntimeError(
        f"{describe_node(leaf)} requires a gradient, so change it in place only inside "
        "`with tg.no_grad():`. To record the change, write `w = w + x`."
    )


def make_detached_view_error(base: Node) -> RuntimeError:
    return RuntimeError(
        f"this view of {describe_node(base)} was taken under no_grad, so writing to it now would "
        "lose a gradient. Take the view again, or change its .copy()."
    )


def make_read_only_view_error(base: Node) -> ValueError:
    return ValueError(
        f"this view of {describe_node(base)} is read-only, like any broadcast or diagonal in "
        "NumPy; change its .copy()"
    )


def make_in_place_shape_error(target: Node, op: Op, shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"an in-place {op.name} produces shape {shape}, which does not fit in "
        f"{describe_node(target)}. For a new tensor, write `h = h + x`."
    )


def make_swap_error(base: Node, is_pending: bool) -> ValueError:
    """`is_pending` is true if the view of `base` has not been overwritten yet."""
    event = "would be overwritten by this" if is_pending else "was overwritten by an earlier"
    return ValueError(
        f"a view of {describe_node(base)} on the right-hand side {event} assignment. A view "
        "reflects changes to its base, so a swap such as `t[i], t[j] = t[j], t[i]` would lose "
        "data. Keep the old value with `old = t[i].copy()`, or write t[[i, j]] = t[[j, i]]; to "
        "shuffle, t = t[rng.permutation(len(t))]. This assignment changed nothing."
    )


# ------------------------------------------------------------------------------------------ Tracing


def make_traced_backward_error(root: Node) -> RuntimeError:
    return RuntimeError(
        f"backward() cannot be traced, but was called on {describe_node(root)} during tracing; "
        "trace tg.grad or tg.value_and_grad"
    )


def make_traced_read_error(node: Node) -> RuntimeError:
    return RuntimeError(
        f"{describe_node(node)} is being traced, so Python cannot read it (`if`, .item(), .data) "
        "or store it: its current value would become a constant of the program. Use tg.where, or "
        "return it."
    )


def check_created_in_trace(target: Node, source: TracedNode) -> None:
    """Raise a RuntimeError if `target`, which `source` is written to, predates the trace."""
    if target.sequence_number < source.tape.start:
        raise RuntimeError(
            f"{describe_node(target)} was made outside the function that is being traced, so a "
            "program cannot change it. Create it inside the function, or pass it as an argument."
        )


# --------------------------------------------------------------------------------- NumPy and pickle


def make_conversion_error(node: Node) -> TypeError:
    return TypeError(
        f"use .item() or .data to plot, print or store {describe_node(node)}: it requires a "
        "gradient, and a plain number or array would lose its gradient. To keep the gradient, use "
        "the tg function: tg.exp for math.exp, tg.stack for a list, a @ t for a.dot(t). For "
        "`out[i] = t`, start from out = tg.zeros(n). Pass masked arrays as .filled(). Call SciPy "
        "inside `with tg.no_grad():`."
    )


def make_pickle_error(node: Node) -> TypeError:
    return TypeError(
        f"call .detach() before you pickle {describe_node(node)}, or send it to another process. "
        "Its graph cannot be pickled, so its contribution to any later gradient would be lost."
    )


def _get_qualified_name(function: Callable[..., Any]) -> str:
    """Return a name such as `np.linalg.inv`. Another library's ufunc may have no `__module__`."""
    name = function.__name__
    if getattr(np, name, None) is function:
        return f"np.{name}"
    module_name = getattr(function, "__module__", None)
    return f"{module_name.replace('numpy', 'np')}.{name}" if module_name else name


def make_unsupported_function_error(
    function: Callable[..., Any], method: str = "__call__", options: Collection[str] = ()
) -> TypeError:
    name = _get_qualified_name(function) + ("" if method == "__call__" else f".{method}")
    if "out" in options:
        return TypeError(
            f"{name} cannot write to `out` when an operand is a Tensor, as in `array += tensor`: "
            "the gradient would be lost. Write `array = array + tensor`, start from "
            "tg.Tensor(array), or use .data or .item()."
        )
    name += "".join(f" with {option}=" for option in options)
    return TypeError(
        f"{name} has no gradient rule. Add one with tg.define_op, or pass .data if you need none."
    )

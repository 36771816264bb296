"""Tracing: one run of a function as a list of instructions, with no dead code or duplicates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..engine import (
    Node,
    Tape,
    Tensor,
    TracedNode,
    argument_op,
    as_tensor,
    make_traced_argument,
    node_of,
    topological_order,
    wrap_node,
)
from ..ops import elementwise, shapes, ufuncs
from ..ops.catalog import NUMPY_OVERRIDES
from ..ops.elementwise import cast
from ..ops.indexing import dependency_op
from ..ops.linalg import matmul
from ..ops.op import Op, Options, Source, Value
from ..ops.sparse_gradient import getitem

UFUNCS = {
    op: function
    for function, op in reversed(NUMPY_OVERRIDES.items())
    if isinstance(function, np.ufunc) and isinstance(op, Op)
}
_LDEXP = ufuncs.OPS.get("ldexp")
COPY_OPS = (argument_op, elementwise.identity, elementwise.copy_op, elementwise.copy_method, cast)
RESHAPE_OPS = (shapes.reshape_op, shapes.ravel_op)


@dataclass(eq=False)
class Instruction:
    """One op of a trace. If `op` is None, it is an argument or a constant array."""

    value: Value  # the value at trace time, which fixes the shape and dtype
    op: Op | None = None
    args: tuple[Any, ...] = ()  # earlier instructions, or literals
    options: Options = field(default_factory=dict)
    name: str | None = None
    is_constant: bool = False
    is_backward: bool = False
    gradient_of: Instruction | None = None

    @property
    def inputs(self) -> list[Instruction]:
        return [arg for arg in self.args if isinstance(arg, Instruction)]

    @property
    def is_scalar(self) -> bool:
        """True for a NumPy scalar, and False for any array, even a 0-d one."""
        return not isinstance(self.value, np.ndarray)


@dataclass(frozen=True)
class Trace:
    arguments: list[Instruction]
    results: list[Instruction]
    roots: list[Instruction]  # of the backward passes that the function ran
    gradients: list[Instruction]  # that those passes returned
    all_instructions: list[Instruction]  # in topological order, including dead ones
    depends_on_layout: bool

    @cached_property
    def instructions(self) -> list[Instruction]:
        """The instructions that `results` depend on."""
        live = set(self.results)
        for instruction in reversed(self.all_instructions):
            if instruction in live:
                live.update(instruction.inputs)
        return [instruction for instruction in self.all_instructions if instruction in live]


def trace_function(
    function: Callable[..., Iterable[Any]],
    examples: Sequence[Value],
    names: Sequence[str | None] = (),
    for_display: bool = False,
) -> Trace:
    """Run `function` on traced tensors that hold `examples`, and return its instructions.

    Composite ops such as sigmoid are inlined into NumPy calls, unless `for_display` is set.
    """
    tape = Tape()
    names = names or [None] * len(examples)
    nodes = [
        make_traced_argument(example.copy("K"), tape, name)
        for example, name in zip(examples, names, strict=True)
    ]
    arguments = [Instruction(node.value, name=node.name) for node in nodes]
    outputs = [_get_result_node(result) for result in function(*map(wrap_node, nodes))]
    depends_on_layout = tape.depends_on_layout
    passes, tape.backward_passes = tape.backward_passes, []  # break the cycle of tape and nodes
    roots = [backward_pass.root for backward_pass in passes]
    gradients = [gradient for backward_pass in passes for gradient in backward_pass.results]

    lowering = _Lowering([backward_pass.sequence_range for backward_pass in passes], for_display)
    lowered: dict[Node, Instruction] = dict(zip(nodes, arguments, strict=True))
    lowering.lower_graph(outputs + roots + gradients, lowered)
    for backward_pass in passes:
        _label_gradients(backward_pass.gradients, lowered)

    def list_instructions(group: list[Node]) -> list[Instruction]:
        return [lowering.get_instruction(node, lowered) for node in group]

    return Trace(
        arguments,
        list_instructions(outputs),
        list_instructions(roots),
        list_instructions(gradients),
        lowering.instructions,
        depends_on_layout,
    )


def _label_gradients(gradients: dict[Node, Node], lowered: dict[Node, Instruction]) -> None:
    """Set `gradient_of` on each gradient's instruction. The first named node takes priority."""
    for node, gradient in gradients.items():
        instruction = lowered.get(gradient)
        if not (instruction and instruction.is_backward):
            continue
        if not (instruction.gradient_of and instruction.gradient_of.name):
            instruction.gradient_of = lowered.get(node) or Instruction(None, name=node.name)


def _get_result_node(result: Any) -> Node:
    is_array_like = isinstance(result, np.ndarray | np.generic | Tensor)
    return node_of(result if is_array_like else as_tensor(result))


class _Lowering:
    """Converts traced nodes to instructions, and eliminates common subexpressions."""

    def __init__(self, backward_ranges: list[range], for_display: bool) -> None:
        self.backward_ranges, self.for_display = backward_ranges, for_display
        self.is_backward = False
        self.instructions: list[Instruction] = []
        self.instructions_by_key: dict[Any, Instruction] = {}

    def lower_graph(
        self, outputs: list[Node], lowered: dict[Node, Instruction], is_inlined: bool = False
    ) -> None:
        """Add to `lowered` every traced node that `outputs` depend on."""
        root = Node(None, inputs=outputs)
        for node in topological_order(root, lambda node: isinstance(node, TracedNode))[:-1]:
            if node in lowered:
                continue
            if not node.inputs:
                raise RuntimeError(
                    f"the function uses a tensor of shape {node.value.shape} from another trace; "
                    "pass it as an argument"
                )
            if not is_inlined:
                self.is_backward = any(
                    node.sequence_number in span for span in self.backward_ranges
                )
            args = [
                self.get_operand(input_node, value, lowered)
                for input_node, value in zip(node.inputs, node.saved_values, strict=True)
            ]
            assert node.op
            instruction = lowered[node] = self.lower_op(
                node.op.original or node.op, args, node.options, node.value
            )
            instruction.name = instruction.name or node.name

    def get_operand(self, node: Node, value: Value, lowered: dict[Node, Instruction]) -> Any:
        """Return an earlier instruction, a constant array, or a literal such as a slice."""
        if isinstance(node, TracedNode):
            return lowered[node]
        return self.add_constant(value, node.name) if np.ndim(value) else value

    def get_instruction(self, node: Node, lowered: dict[Node, Instruction]) -> Instruction:
        if isinstance(node, TracedNode):
            return lowered[node]
        return self.add_constant(node.value, node.name)

    def add_constant(self, value: Value, name: str | None) -> Instruction:
        array = np.array(value)
        instruction = Instruction(array, name=name, is_constant=True)
        return self.intern_instruction((array.shape, array.dtype, array.tobytes()), instruction)

    def intern_instruction(self, key: Any, instruction: Instruction) -> Instruction:
        """Return the instruction with this `key`, appending `instruction` if there is none."""
        if key not in self.instructions_by_key:
            self.instructions_by_key[key] = instruction
            self.instructions.append(instruction)
        return self.instructions_by_key[key]

    def lower_op(self, op: Op, args: list[Any], options: Options, value: Value) -> Instruction:
        if not self.for_display and op is getitem and any(map(_is_traced_mask, args[1:])):
            raise RuntimeError(
                f"x[mask] with a traced mask has a shape, here {value.shape}, that depends on the "
                "values; use tg.where"
            )
        inlined = self.inline_op(op, args, options) if op.source is Source.INLINE else None
        if (
            inlined
            and inlined.value.shape == value.shape
            and (self.for_display or _is_close(inlined.value, value))
        ):
            if inlined.value.dtype == value.dtype:
                return inlined
            return self.lower_op(cast, [inlined], {"dtype": value.dtype.name}, value)
        if op in UFUNCS and op not in (matmul, _LDEXP):
            args = _fold_uniform_constants(args, value)
        if unchanged_input := _find_unchanged_input(op, args, value):
            return unchanged_input
        instruction = Instruction(value, op, tuple(args), options, is_backward=self.is_backward)
        if op.source is Source.CALL or op.source is Source.INLINE:
            # The forward is opaque, so two calls with the same arguments may differ.
            return self.intern_instruction(instruction, instruction)
        arg_keys = (arg if isinstance(arg, Instruction) else repr(arg) for arg in args)
        return self.intern_instruction((op, *arg_keys, repr(options)), instruction)

    def inline_op(self, op: Op, args: list[Any], options: Options) -> Instruction | None:
        """Trace into `op.forward`. Return None if it cannot be traced, so that it is called."""
        if self.for_display and not op.expand_in_pictures:
            return None
        tape = Tape()
        lowered: dict[Node, Instruction] = {}

        def wrap_operand(arg: Any) -> Any:
            if not isinstance(arg, Instruction):
                return arg
            lowered[node := make_traced_argument(arg.value, tape)] = arg
            return wrap_node(node)

        try:
            with np.errstate(all="ignore"):
                output = _get_result_node(op.forward(*map(wrap_operand, args), **options))
                self.lower_graph([output], lowered, is_inlined=True)
        except Exception:
            return None
        return self.get_instruction(output, lowered)


def _is_traced_mask(arg: Any) -> bool:
    return isinstance(arg, Instruction) and not arg.is_constant and arg.value.dtype == bool


def _is_close(actual: Value, expected: Value) -> bool:
    """Return False if two runs of a user's forward differ, as they do after a random draw."""
    is_identical = actual.tobytes() == expected.tobytes()
    return is_identical or np.allclose(actual, expected, atol=0, equal_nan=True)


def _fold_uniform_constants(args: list[Any], value: Value) -> list[Any]:
    """Replace each uniform constant by a Python scalar, if `value` keeps its shape and dtype."""
    traced = [arg.value for arg in args if isinstance(arg, Instruction) and not arg.is_constant]
    if not any(array.shape == value.shape and array.dtype == value.dtype for array in traced):
        return args

    def fold_constant(arg: Any) -> Any:
        is_unnamed_constant = isinstance(arg, Instruction) and arg.is_constant and not arg.name
        array = arg.value if is_unnamed_constant else arg
        if isinstance(array, np.ndarray | np.generic) and array.size:
            first_element = array.ravel()[0]
            return first_element.item() if (array == first_element).all() else arg
        return arg

    return [fold_constant(arg) for arg in args]


def _find_unchanged_input(op: Op, args: list[Any], value: Value) -> Instruction | None:
    """Return the input on which `op` is the identity, if there is one."""
    if op is elementwise.multiply:
        args = [arg for arg in args if not (np.isscalar(arg) and arg == 1)]
    elif op is dependency_op:
        args = args[:1]
    elif op not in (*COPY_OPS, *RESHAPE_OPS, shapes.broadcast_op):
        return None
    if len(args) != 1 or not isinstance(source := args[0], Instruction):
        return None
    is_same_type = (source.value.shape, source.value.dtype) == (value.shape, value.dtype)
    return source if is_same_type else None

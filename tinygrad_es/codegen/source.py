"""A trace as readable Python source."""

import ast
import inspect
import keyword
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..ops.op import Source
from ..ops.shapes import transpose_op
from .trace import Instruction, Trace

_MAX_INLINE_LENGTH = 36  # an unnamed value with one use is inlined, up to this many characters
_DEFAULT_OPTIONS = (("axis", "None"), ("keepdims", "False"))
_RESERVED_NAMES = (
    "np", "math", "scipy", "any", "map", "int", "ValueError", "IndexError", "__debug__",
    *keyword.kwlist,
)  # fmt: skip


def format_literal(value: Any) -> str:
    """Return source text that evaluates exactly to `value`."""
    if isinstance(value, np.ndarray | np.generic):
        dtype = f"np.{value.dtype.name}"
        if not value.ndim:
            return f"{dtype}({format_literal(value.item())})"
        if value.tobytes() == value.ravel()[:1].tobytes() * value.size:
            fill_value = format_literal(value.item(0)) if value.size else 0
            return f"np.full({value.shape}, {fill_value}, {dtype})"
        return f"np.array({format_literal(value.tolist())}, {dtype})"
    return re.sub(r"\b(inf|nan)\b", r"np.\1", repr(value)).replace("Ellipsis", "...")


def format_slice(index: slice) -> str:
    bounds = (index.start, index.stop, index.step)
    return ":".join("" if bound is None else str(bound) for bound in bounds).removesuffix(":")


def format_expression(
    instruction: Instruction, format_operand: Callable[[Any], str], function_name: str = ""
) -> str:
    """Return the right-hand side for `instruction`. An opaque op is called as `function_name`."""
    op = instruction.op
    assert op
    args = [f"({format_operand(arg)})" for arg in instruction.args]
    if op.is_user_defined:  # `get_forward_function` binds its options
        return f"{function_name}({', '.join(args)})"
    options = {key: format_literal(value) for key, value in instruction.options.items()}
    keywords = [
        f"{key}={text}" for key, text in options.items() if (key, text) not in _DEFAULT_OPTIONS
    ]
    template = op.source
    if op is transpose_op and instruction.options["axes"] == (1, 0):
        template = "{0}.T"
    if not isinstance(template, str):
        template = function_name + "({args})"
        keywords = keywords if op.source is Source.COPY else []
    index = [
        format_slice(arg) if isinstance(arg, slice) else format_operand(arg)
        for arg in instruction.args[1:]
    ]
    fields = {"args": ", ".join(args + keywords), "options": ", ".join(keywords)}
    return template.format(*args, index=", ".join(index) or "()", **fields, **options)


def _remove_redundant_parentheses(code: str) -> str:
    return ast.unparse(ast.parse(code))


def compile_function(
    parameters: list[str], body: list[str], scope: dict[str, Any]
) -> Callable[..., Any]:
    """Return a Python function with the statements in `body`, and `scope` as its globals."""
    exec("\n    ".join([f"def f({', '.join(parameters)}):", *body]), scope)
    function: Callable[..., Any] = scope.pop("f")  # in its own globals, it would form a cycle
    return function


def get_forward_function(instruction: Instruction) -> Callable[..., Any]:
    """Return the function that generated code calls for an opaque op."""
    assert instruction.op
    if instruction.op.source is Source.COPY:
        return instruction.op.forward
    return partial(instruction.op.forward, **instruction.options)


class _NameAllocator:
    """Allocates distinct, valid identifiers that are close to the preferred names."""

    def __init__(self) -> None:
        self.used_names = set(_RESERVED_NAMES)
        self.suffix_counts: Counter[str] = Counter()

    def allocate_name(self, preferred_name: str, is_numbered: bool = False) -> str:
        characters = unicodedata.normalize("NFKC", preferred_name)
        stem = "".join(char if f"_{char}".isidentifier() else "_" for char in characters)
        stem = re.sub("_+", "_", stem)
        name = stem = stem if stem.isidentifier() else f"v{stem}"
        while name in self.used_names or (is_numbered and name == stem):
            self.suffix_counts[stem] += 1
            name = f"{stem}{'' if is_numbered else '_'}{self.suffix_counts[stem]}"
        self.used_names.add(name)
        return name


@dataclass(frozen=True)
class GeneratedModule:
    text: str
    function_name: str
    scope: dict[str, Any]  # the forwards of the opaque ops that it calls, by name


class _SourceWriter:
    """Assigns each instruction to a variable, or inlines it at its use."""

    def __init__(self, trace: Trace, function_name: str) -> None:
        self.names = _NameAllocator()
        self.helper_sources = {
            op: inspect.getsource(op.forward)
            for instruction in trace.instructions
            if (op := instruction.op) and op.source is Source.COPY
        }
        self.names.used_names |= {op.forward.__name__ for op in self.helper_sources}
        self.function_name = self.names.allocate_name(function_name)
        self.expressions = {
            argument: self.names.allocate_name(argument.name or "x") for argument in trace.arguments
        }
        self.variables = dict(self.expressions)
        self.use_counts = Counter(
            source for instruction in trace.instructions for source in instruction.inputs
        )
        self.results = set(trace.results)
        self.scope: dict[str, Any] = {}
        self.constants: list[str] = []
        self.body: list[str] = []
        self.section: str | None = None

    def add_constant(self, constant: Instruction) -> None:
        name = self.names.allocate_name(constant.name or "c", is_numbered=not constant.name)
        self.expressions[constant] = name
        self.constants.append(f"{name} = {format_literal(constant.value)}")

    def add_op(self, instruction: Instruction) -> None:
        code = format_expression(instruction, self.format_operand, self.bind_forward(instruction))
        code = _remove_redundant_parentheses(code)
        name = instruction.name or self.find_gradient_name(instruction)
        is_transpose = code.endswith(".T") and instruction.args[0] in self.variables
        is_short = self.use_counts[instruction] == 1 and len(code) <= _MAX_INLINE_LENGTH
        if not name and instruction not in self.results and (is_transpose or is_short):
            self.expressions[instruction] = code
            return
        variable = self.names.allocate_name(name or "t", is_numbered=not name)
        self.expressions[instruction] = self.variables[instruction] = variable
        section = "# backward" if instruction.is_backward else "# forward"
        if section != self.section:
            self.body += ["", section] if self.body else [section]
            self.section = section
        self.body.append(f"{variable} = {code}")

    def format_operand(self, arg: Any) -> str:
        return self.expressions[arg] if isinstance(arg, Instruction) else format_literal(arg)

    def bind_forward(self, instruction: Instruction) -> str:
        """Return the name by which to call the op's forward, or "" for a NumPy expression."""
        op = instruction.op
        assert op
        if op in self.helper_sources:
            return op.forward.__name__
        if isinstance(op.source, str):
            return ""
        self.scope[name := self.names.allocate_name(op.name)] = get_forward_function(instruction)
        return name

    def find_gradient_name(self, instruction: Instruction) -> str | None:
        primal = instruction.gradient_of
        primal_name = primal and (self.variables.get(primal) or primal.name)
        return f"grad_{primal_name}" if primal_name else None

    def format_imports(self) -> str:
        imports = ["import numpy as np"]
        if any("scipy.special." in code for code in self.body):
            imports.append("import scipy.special")
        if any("math." in source for source in self.helper_sources.values()):
            imports.insert(0, "import math")
        if self.helper_sources:  # their annotations name types that the module does not import
            imports.insert(0, "from __future__ import annotations")
        return "\n".join(imports)


def generate_module(
    trace: Trace, function_name: str, format_result: Callable[[list[str]], str]
) -> GeneratedModule:
    """Return a module with one function, which returns `format_result(result_variables)`."""
    writer = _SourceWriter(trace, function_name)
    for instruction in trace.instructions:
        if instruction.op:
            writer.add_op(instruction)
        else:
            writer.add_constant(instruction)
    result = format_result([writer.expressions[result] for result in trace.results])
    body = textwrap.indent("\n".join([*writer.body, f"return {result}"]), "    ")
    parameters = ", ".join(writer.expressions[argument] for argument in trace.arguments)
    blocks = [
        writer.format_imports(),
        "\n".join(writer.constants),
        *writer.helper_sources.values(),
        f"def {writer.function_name}({parameters}):\n{body}",
    ]
    text = "\n\n\n".join(block.strip() for block in blocks if block) + "\n"
    return GeneratedModule(text, writer.function_name, writer.scope)

"""A builder for textual LLVM IR. Arithmetic on a `Vector` emits an instruction in its function."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...ops.op import Array

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
LLVM_TYPES = {BOOL: "i1", INT32: "i32", INT64: "i64", FLOAT32: "float", FLOAT64: "double"}
Dtype = np.dtype[Any]
IntOperand = int | str  # a compile-time constant, or the name of an i64


def round_up_lane_count(count: int) -> int:
    """Round `count` up to a power of two. A vector of any other length is many times slower."""
    return 1 << (count - 1).bit_length()


class Pointer(NamedTuple):
    """The IR of an i8*, plus a constant offset in bytes."""

    base: str
    offset: int = 0

    @classmethod
    def from_array(cls, array: Array) -> Pointer:
        return cls(f"inttoptr (i64 {array.ctypes.data} to i8*)")

    def add_offset(self, byte_count: int) -> Pointer:
        return Pointer(self.base, self.offset + byte_count)


class ModuleBuilder:
    def __init__(self, vector_bytes: int, register_count: int) -> None:
        self.vector_bytes, self.register_count = vector_bytes, register_count
        self.declarations: set[str] = set()
        self.functions: list[FunctionBuilder] = []
        self.shared_functions: dict[Any, str] = {}  # names of those that several tasks call

    def add_function(
        self, parameters: str = "", name: str = "", return_type: str = "void"
    ) -> FunctionBuilder:
        name = name or f"part{len(self.functions)}"
        self.functions.append(FunctionBuilder(self, name, f"{return_type} @{name}({parameters})"))
        return self.functions[-1]

    def to_ir(self) -> str:
        definitions = (function.to_ir() for function in self.functions)
        return "\n".join([*sorted(self.declarations), *definitions])


class FunctionBuilder:
    def __init__(self, module: ModuleBuilder, name: str, signature: str) -> None:
        self.module, self.name, self.signature = module, name, signature
        self.lines, self.current_block = ["entry:"], "entry"

    def to_ir(self) -> str:
        # Without this, LLVM splits the widest vectors on CPUs whose tuning prefers narrower ones.
        attribute = f'"min-legal-vector-width"="{8 * self.module.vector_bytes}"'
        return "\n".join([f"define {self.signature} nounwind {attribute} {{", *self.lines, "}"])

    def emit(self, instruction: str) -> None:
        self.lines.append(instruction)

    def emit_value(self, instruction: str) -> str:
        """Emit `instruction`, and return the name of its result."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def make_label(self) -> str:
        self.lines.append("")
        return f"block{len(self.lines)}"

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.current_block = label

    def emit_if(self, condition: str, emit_body: Callable[[], None]) -> None:
        """Emit a conditional block. `emit_body` must end it with a `ret`."""
        true_label, false_label = self.make_label(), self.make_label()
        self.emit(f"br i1 {condition}, label %{true_label}, label %{false_label}")
        self.start_block(true_label)
        emit_body()
        self.start_block(false_label)

    def emit_return_if(self, condition: str, typed_result: str) -> None:
        self.emit_if(condition, lambda: self.emit(f"ret {typed_result}"))

    def emit_checked_call(self, kernel_name: str, failure_result: IntOperand) -> None:
        """Emit a call of a kernel, and a return of `failure_result` if the kernel returns 0."""
        status = self.emit_value(f"call i64 @{kernel_name}()")
        self.emit_return_if(self.emit_value(f"icmp eq i64 {status}, 0"), f"i64 {failure_result}")

    def emit_do_while(self, emit_body: Callable[[], str]) -> None:
        """Emit a loop that repeats while the i1 that `emit_body` returns is true."""
        header, exit_label = self.make_label(), self.make_label()
        self.emit(f"br label %{header}")
        self.start_block(header)
        self.emit(f"br i1 {emit_body()}, label %{header}, label %{exit_label}")
        self.start_block(exit_label)

    def emit_loop(
        self,
        count: IntOperand,
        emit_body: Callable[[IntOperand, list[Vector]], Any],
        initial_values: Sequence[Vector] = (),
    ) -> list[Vector]:
        """Emit `values = emit_body(i, values)` for each i. A run-time `count` must be positive."""
        if count in (0, 1):
            return list(emit_body(0, list(initial_values)) or ()) if count else list(initial_values)
        preheader, header, exit_label = self.current_block, self.make_label(), self.make_label()
        self.emit(f"br label %{header}")
        self.start_block(header)
        phi_index = len(self.lines)
        i = self.emit_value("")  # each phi is completed once the body has been emitted
        carried_values = [value.emit_derived("") for value in initial_values]
        results = list(emit_body(i, carried_values) or ())
        next_i, latch = self.emit_value(f"add nuw nsw i64 {i}, 1"), self.current_block
        self.lines[phi_index] += f"phi i64 [0, %{preheader}], [{next_i}, %{latch}]"
        for k, (initial, result) in enumerate(zip(initial_values, results, strict=True), 1):
            incoming = f"[{initial.text}, %{preheader}], [{result.text}, %{latch}]"
            self.lines[phi_index + k] += f"phi {initial.type} {incoming}"
        has_next = self.emit_value(f"icmp ult i64 {next_i}, {count}")
        self.emit(f"br i1 {has_next}, label %{header}, label %{exit_label}")
        self.start_block(exit_label)
        return results

    def advance_pointer(self, pointer: Pointer, index: IntOperand, stride: int) -> Pointer:
        """Return `pointer` plus `index * stride` bytes."""
        if isinstance(index, int) or not stride:
            return pointer.add_offset(index * stride if isinstance(index, int) else 0)
        offset = self.emit_value(f"mul nsw i64 {index}, {stride}")
        base = self.emit_value(f"getelementptr i8, i8* {pointer.base}, i64 {offset}")
        return Pointer(base, pointer.offset)

    def emit_address(self, pointer: Pointer, element_type: str = "i8") -> str:
        """Return `pointer` as a typed operand."""
        address = pointer.base
        if pointer.offset:
            address = self.emit_value(f"getelementptr i8, i8* {address}, i64 {pointer.offset}")
        if element_type != "i8":
            address = self.emit_value(f"bitcast i8* {address} to {element_type}*")
        return f"{element_type}* {address}"

    def make_constant(self, value: Any, dtype: Dtype, lane_count: int) -> Vector:
        """`value` is a scalar to broadcast, or a sequence with one element for each lane."""
        with np.errstate(all="ignore"):
            elements = np.asarray(value).astype(dtype).ravel().tolist()
        literals = [
            f"{LLVM_TYPES[dtype]} 0x{struct.pack('>d', element).hex()}"
            if dtype.kind == "f"
            else f"{LLVM_TYPES[dtype]} {int(element)}"
            for element in elements
        ]
        text = f"<{', '.join(literals * (lane_count // len(literals)))}>"
        return Vector(self, text, dtype, lane_count)

    def load(
        self, pointer: Pointer, dtype: Dtype, count: int = 1, stride: int | None = None
    ) -> Vector:
        """Load exactly `count` elements. Any further lanes of the result are undefined."""
        lane_count = round_up_lane_count(count)
        if stride == 0:
            return self.load(pointer, dtype).shuffle([0] * lane_count)
        if stride not in (None, dtype.itemsize) and count > 1:
            vector = self.make_constant(0, dtype, lane_count)
            for lane in range(count):
                element = self.load(pointer.add_offset(lane * stride), dtype).extract_scalar()
                vector = vector.emit_derived(
                    f"insertelement {vector}, {LLVM_TYPES[dtype]} {element}, i32 {lane}"
                )
            return vector
        memory_type = f"<{count} x {'i8' if dtype == BOOL else LLVM_TYPES[dtype]}>"
        address = self.emit_address(pointer, memory_type)
        name = self.emit_value(f"load {memory_type}, {address}, align 1")
        if dtype == BOOL:
            name = self.emit_value(f"icmp ne {memory_type} {name}, zeroinitializer")
        padding = [None] * (lane_count - count)
        return Vector(self, name, dtype, count).shuffle([*range(count), *padding])

    def store(
        self, pointer: Pointer, vector: Vector, count: int = 1, stride: int | None = None
    ) -> None:
        """Store the first `count` lanes of `vector`, contiguously unless `stride` is given."""
        if stride not in (None, vector.dtype.itemsize) and count > 1:
            for lane in range(count):
                self.store(pointer.add_offset(lane * stride), vector.shuffle([lane]))
            return
        vector = vector.shuffle(list(range(count)))
        memory_type, name = vector.type, vector.text
        if vector.dtype == BOOL:
            memory_type = f"<{count} x i8>"
            name = self.emit_value(f"zext {vector} to {memory_type}")
        self.emit(f"store {memory_type} {name}, {self.emit_address(pointer, memory_type)}, align 1")


@dataclass(frozen=True, eq=False)
class Vector:
    """A SIMD value in the IR. `text` is the name of a register, or a constant."""

    builder: FunctionBuilder
    text: str
    dtype: Dtype
    lane_count: int

    @property
    def type(self) -> str:
        return f"<{self.lane_count} x {LLVM_TYPES[self.dtype]}>"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def emit_derived(self, instruction: str, dtype: Dtype | None = None) -> Vector:
        """Emit an instruction whose result has this lane count, and by default this dtype."""
        name = self.builder.emit_value(instruction)
        return Vector(self.builder, name, self.dtype if dtype is None else dtype, self.lane_count)

    def as_operand(self, value: Vector | float) -> Vector:
        """Broadcast a Python number to this vector's type. A vector is returned unchanged."""
        if isinstance(value, Vector):
            return value
        return self.builder.make_constant(value, self.dtype, self.lane_count)

    def extract_scalar(self) -> str:
        """Return the name of a scalar that holds lane 0."""
        return self.builder.emit_value(f"extractelement {self}, i32 0")

    def shuffle(self, lane_indices: Sequence[int | None]) -> Vector:
        """Return a vector of these lanes. None gives an undefined lane."""
        if list(lane_indices) == list(range(self.lane_count)):
            return self
        mask = ", ".join(f"i32 {'undef' if lane is None else lane}" for lane in lane_indices)
        name = self.builder.emit_value(
            f"shufflevector {self}, {self.type} undef, <{len(lane_indices)} x i32> <{mask}>"
        )
        return Vector(self.builder, name, self.dtype, len(lane_indices))

    def pad_lanes(self, count: int, lane_count: int, fill_value: Any) -> Vector:
        """Return the first `count` lanes, followed by `fill_value` up to `lane_count` lanes."""
        if count == lane_count:
            return self
        is_padding = self.builder.make_constant(np.arange(lane_count) >= count, BOOL, lane_count)
        widened = self.shuffle([*range(count), *[0] * (lane_count - count)])
        return widened.replace_where(is_padding, fill_value)

    def reduce_lanes(self, combine: Callable[[Vector, Vector], Vector]) -> Vector:
        """Return the combination of all lanes as one lane, by repeated halving."""
        total = self
        while (half := total.lane_count // 2) > 0:
            total = combine(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
        return total

    def apply_binary(
        self, opcode: str, other: Vector | float, dtype: Dtype | None = None
    ) -> Vector:
        return self.emit_derived(f"{opcode} {self}, {self.as_operand(other).text}", dtype)

    def _apply_arithmetic(self, opcode: str, other: Vector | float) -> Vector:
        return self.apply_binary(f"f{opcode}" if self.dtype.kind == "f" else opcode, other)

    def __add__(self, other: Vector | float) -> Vector:
        return self._apply_arithmetic("add", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._apply_arithmetic("sub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._apply_arithmetic("mul", other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._apply_arithmetic("div", other)

    def __neg__(self) -> Vector:
        return self.emit_derived(f"fneg {self}")

    def __and__(self, other: Vector | int) -> Vector:
        return self.apply_binary("and", other)

    def __or__(self, other: Vector | int) -> Vector:
        return self.apply_binary("or", other)

    def __invert__(self) -> Vector:
        return self.apply_binary("xor", 1)

    def compare(self, predicate: str, other: Vector | float) -> Vector:
        """`predicate` is "lt", "le", "gt", "ge", "eq" or "ne". Only "ne" is true for a NaN."""
        if self.dtype.kind == "f":
            ordering = "u" if predicate == "ne" else "o"
            return self.apply_binary(f"fcmp {ordering}{predicate}", other, BOOL)
        signedness = "" if predicate in ("eq", "ne") else "u" if self.dtype == BOOL else "s"
        return self.apply_binary(f"icmp {signedness}{predicate}", other, BOOL)

    def replace_where(self, condition: Vector, replacement: Vector | float) -> Vector:
        return self.emit_derived(f"select {condition}, {self.as_operand(replacement)}, {self}")

    def call_intrinsic(self, name: str, *others: Vector | float) -> Vector:
        operands = [self, *map(self.as_operand, others)]
        callee = f"{self.type} @llvm.{name}.v{self.lane_count}f{8 * self.dtype.itemsize}"
        parameter_types = ", ".join(operand.type for operand in operands)
        self.builder.module.declarations.add(f"declare {callee}({parameter_types})")
        return self.emit_derived(f"call {callee}({', '.join(map(str, operands))})")

    def multiply_add(self, factor: Vector | float, term: Vector | float) -> Vector:
        """Return `self * factor + term`, fused if the CPU has FMA. Nothing else is reordered."""
        return self.call_intrinsic("fmuladd", factor, term)

    def cast(self, dtype: Dtype) -> Vector:
        """Convert to `dtype`. A float that is cast to an integer must be known to be in range."""
        if dtype in (self.dtype, BOOL):
            return self if dtype == self.dtype else self.compare("ne", 0)
        if self.dtype.kind == "f":
            opcode = "fptosi" if dtype.kind == "i" else "fpext" if dtype == FLOAT64 else "fptrunc"
        elif dtype.kind == "f":
            opcode = "uitofp" if self.dtype == BOOL else "sitofp"
        else:
            opcode = "zext" if self.dtype == BOOL else "sext" if dtype == INT64 else "trunc"
        return self._emit_conversion(opcode, dtype)

    def bitcast(self) -> Vector:
        """Reinterpret a float as the integer of the same size, or an integer as the float."""
        dtype = np.dtype(f"{'i' if self.dtype.kind == 'f' else 'f'}{self.dtype.itemsize}")
        return self._emit_conversion("bitcast", dtype)

    def _emit_conversion(self, opcode: str, dtype: Dtype) -> Vector:
        result_type = f"<{self.lane_count} x {LLVM_TYPES[dtype]}>"
        return self.emit_derived(f"{opcode} {self} to {result_type}", dtype)

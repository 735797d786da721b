"""Stage 6, print LLVM IR. The entry point takes the pointer table, which ends in the arena, the team and the plans."""

import itertools
import struct
from collections.abc import Sequence
from typing import Any

from pocketautograd.compiler.codegen.code import Address, For, Kernel, Let, Register, Set, Statement, Store
from pocketautograd.compiler.codegen.loops import Call, Lowered
from pocketautograd.compiler.codegen.regions import Region
from pocketautograd.compiler.passes.steps import Buffer, Constant, Control, Positions, View
from pocketautograd.dtypes import DType

_FLOAT = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rem": "frem"}
_FLOAT |= {"lt": "fcmp olt", "le": "fcmp ole", "eq": "fcmp oeq", "ne": "fcmp une"}
_INTEGER = {op: op for op in ("add", "sub", "mul", "and", "or", "xor", "shl")} | {"eq": "icmp eq", "ne": "icmp ne"}
_SIGNED = _INTEGER | {"div": "sdiv", "rem": "srem", "shr": "ashr", "lt": "icmp slt", "le": "icmp sle"}
_UNSIGNED = _INTEGER | {"div": "udiv", "rem": "urem", "shr": "lshr", "lt": "icmp ult", "le": "icmp ule"}
_INSTRUCTIONS = {"f": _FLOAT, "i": _SIGNED, "u": _UNSIGNED, "b": _UNSIGNED}
_MOST_CALLS = 48  # in a row in one function, since LLVM's time grows faster than a function's length
_INTRINSICS = {"fma": "fmuladd", "abs": "fabs"}


def _element(dtype: DType, *, in_memory: bool = False) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" and not in_memory else f"i{dtype.itemsize * 8}"


def _vector(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _type(x: Register) -> str:
    return _vector(_element(x.dtype), x.lanes)


def _suffix(dtype: DType, lanes: int) -> str:
    return f"{f'v{lanes}' if lanes > 1 else ''}{'f' if dtype.kind == 'f' else 'i'}{dtype.itemsize * 8}"


def _number(value: Any, dtype: DType) -> str:
    return "0x" + struct.pack(">d", value).hex() if dtype.kind == "f" else str(int(value))


def _value(x: Register) -> str:
    if x.name:
        return "%" + x.name
    return _number(x.value, x.dtype) if x.lanes == 1 else f"splat ({_element(x.dtype)} {_number(x.value, x.dtype)})"


def _typed(x: Register) -> str:
    return f"{_type(x)} {_value(x)}"


def _list(element: str, values: Sequence[object]) -> str:
    return "<" + ", ".join(f"{element} {value}" for value in values) + ">"


def _conversion(old: DType, new: DType) -> str:
    if old.kind == new.kind == "f":
        return "fpext" if new.itemsize > old.itemsize else "fptrunc"
    if "f" in (old.kind, new.kind):
        return "fptosi" if old.kind == "f" else "sitofp" if old.kind == "i" else "uitofp"
    if old.kind == "b" or new.itemsize > old.itemsize:
        return "sext" if old.kind == "i" else "zext"
    return "trunc" if new.itemsize < old.itemsize else "bitcast"


class _Printer:
    def __init__(self, arena_slot: int) -> None:
        self.arena_slot = arena_slot
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.batches: dict[str, list[Call]] = {}
        self.count = 0
        self.label = ""
        self.parameters: list[DType] = []

    def name(self) -> str:
        self.count += 1
        return f"n{self.count}"

    def let(self, expression: str, name: str = "") -> str:
        name = name or self.name()
        self.lines.append(f"  %{name} = {expression}")
        return "%" + name

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def call(self, result: str, function: str, *args: str) -> str:
        types = [arg[: arg.index(">") + 1] if arg[0] == "<" else arg.split()[0] for arg in args]
        self.declarations.add(f"declare {result} @{function}({', '.join(types)})")
        return f"call {result} @{function}({', '.join(args)})"

    # Kernels

    def kernel(self, kernel: Kernel) -> None:
        self.parameters = kernel.parameters
        parameters = ", ".join(f"ptr noalias %p{i}" for i in range(len(kernel.parameters)))
        parameters += ", i64 %begin, i64 %end" * bool(kernel.extent)
        self.lines.append(f"define dso_local void @{kernel.name}({parameters}) #0 {{")
        self.start("start")
        for cell in kernel.cells:
            self.let(f"alloca {_type(cell)}", cell.name)
        self.statements(kernel.body)
        self.lines += ["  ret void", "}"]

    def statements(self, body: list[Statement]) -> None:
        for statement in body:
            if isinstance(statement, Let):
                self.let(self.expression(statement), statement.result.name)
            elif isinstance(statement, Store):
                self.store(*statement)
            elif isinstance(statement, Set):
                self.lines.append(f"  store {_typed(statement.value)}, ptr %{statement.cell.name}")
            else:
                self.loop(statement)

    def loop(self, loop: For) -> None:
        name, before, start, stop = loop.counter.name, self.label, str(loop.start), str(loop.stop)
        if loop.divided:
            start = self.let(self.call("i64", "llvm.smax.i64", "i64 %begin", f"i64 {start}"))
            stop = self.let(self.call("i64", "llvm.smin.i64", "i64 %end", f"i64 {stop}"))
            some = self.let(f"icmp slt i64 {start}, {stop}")
            self.lines.append(f"  br i1 {some}, label %{name}.body, label %{name}.done")
        else:
            self.lines.append(f"  br label %{name}.body")
        self.start(f"{name}.body")
        self.let(f"phi i64 [{start}, %{before}], [%{name}.next, %{name}.latch]", name)
        self.statements(loop.body)
        self.lines.append(f"  br label %{name}.latch")
        self.start(f"{name}.latch")
        self.let(f"add nuw nsw i64 %{name}, {loop.step}", f"{name}.next")
        done = self.let(f"icmp {'sge' if loop.divided else 'eq'} i64 %{name}.next, {stop}")
        self.lines.append(f"  br i1 {done}, label %{name}.done, label %{name}.body")
        self.start(f"{name}.done")

    def pointer(self, address: Address, lanes: int) -> tuple[str, bool]:
        """The typed pointer to the lanes at `address`, and whether it is a vector of pointers."""
        element = _element(self.parameters[address.parameter], in_memory=True)
        pointer, base = f"%p{address.parameter}", address.base
        if base is not None and base.lanes == 1:
            pointer = self.let(f"getelementptr {element}, ptr {pointer}, {_typed(base)}")
        if address.offset:
            pointer = self.let(f"getelementptr {element}, ptr {pointer}, i64 {address.offset}")
        if lanes == 1 or address.stride == 1:
            return f"ptr {pointer}", False
        steps = f"<{lanes} x i64> {_list('i64', [lane * address.stride for lane in range(lanes)])}"
        offsets = _typed(base) if base is not None and base.lanes > 1 else steps
        return f"<{lanes} x ptr> " + self.let(f"getelementptr {element}, ptr {pointer}, {offsets}"), True

    def load(self, address: Address, result: Register) -> str:
        dtype, lanes = result.dtype, result.lanes
        stored = _vector(_element(dtype, in_memory=True), lanes)
        pointer, apart = self.pointer(address, lanes)
        if apart:
            function = f"llvm.masked.gather.{_suffix(dtype, lanes)}.v{lanes}p0"
            load = self.call(stored, function, pointer, "i32 1", f"<{lanes} x i1> splat (i1 1)", f"{stored} poison")
        else:
            load = f"load {stored}, {pointer}, align {dtype.itemsize}"
        return f"icmp ne {stored} {self.let(load)}, zeroinitializer" if dtype.kind == "b" else load

    def store(self, address: Address, x: Register) -> None:
        stored, value = _vector(_element(x.dtype, in_memory=True), x.lanes), _value(x)
        if x.dtype.kind == "b":
            value = self.let(f"zext {_typed(x)} to {stored}")
        pointer, apart = self.pointer(address, x.lanes)
        if apart:
            function = f"llvm.masked.scatter.{_suffix(x.dtype, x.lanes)}.v{x.lanes}p0"
            every = f"<{x.lanes} x i1> splat (i1 1)"
            self.lines.append("  " + self.call("void", function, f"{stored} {value}", pointer, "i32 1", every))
        else:
            self.lines.append(f"  store {stored} {value}, {pointer}, align {x.dtype.itemsize}")

    def as_vector(self, x: Register) -> str:
        if x.lanes > 1:
            return _typed(x)
        single = f"<1 x {_type(x)}>"
        return f"{single} " + self.let(f"insertelement {single} poison, {_typed(x)}, i32 0")

    def expression(self, let: Let) -> str:
        result, op, args, detail = let
        match op:
            case "load":
                return self.load(detail, result)
            case "get":
                return f"load {_type(result)}, ptr %{args[0].name}"
            case "ramp":
                return f"add {_type(result)} {_list('i64', detail)}, zeroinitializer"
            case "splat" | "shuffle":
                a = self.as_vector(args[0])
                b = self.as_vector(args[1]) if op == "shuffle" else a
                if result.lanes == 1:
                    side, lane = divmod(detail[0], args[0].lanes)
                    return f"extractelement {(a, b)[side]}, i32 {lane}"
                return f"shufflevector {a}, {b}, <{result.lanes} x i32> " + (
                    _list("i32", detail) if detail else "zeroinitializer"
                )
            case "select":
                return "select " + ", ".join(map(_typed, args))
            case "neg":
                return f"fneg {_typed(args[0])}"
            case "cast" | "bitcast":
                instruction = _conversion(args[0].dtype, result.dtype) if op == "cast" else op
                return f"{instruction} {_typed(args[0])} to {_type(result)}"
            case "unless":
                return self.unless(detail, *args)
            case "log1p":
                return self.lane_by_lane("log1pf" if result.dtype.itemsize == 4 else "log1p", args[0])
        if instruction := _INSTRUCTIONS[args[0].dtype.kind].get(op, ""):
            return f"{instruction} {_typed(args[0])}, {_value(args[1])}"
        function = f"llvm.{_INTRINSICS.get(op, op)}.{_suffix(result.dtype, result.lanes)}"
        return self.call(_type(result), function, *map(_typed, args))

    def unless(self, op: str, rare: Register, x: Register, usual: Register) -> str:
        name, before, bits = self.name(), self.label, f"i{rare.lanes}"
        some = self.let(f"icmp ne {bits} {self.let(f'bitcast {_typed(rare)} to {bits}')}, 0")
        self.lines.append(
            f'  br i1 {some}, label %{name}.rare, label %{name}.done, !prof !{{!"branch_weights", i32 1, i32 9999}}'
        )
        self.start(f"{name}.rare")
        exact = self.let(self.expression(Let(usual, op, (x,))))
        mixed = self.let(f"select {_typed(rare)}, {_type(x)} {exact}, {_typed(usual)}")
        self.lines.append(f"  br label %{name}.done")
        self.start(f"{name}.done")
        return f"phi {_type(x)} [{_value(usual)}, %{before}], [{mixed}, %{name}.rare]"

    def lane_by_lane(self, function: str, x: Register) -> str:
        element, whole = _element(x.dtype), "poison"
        if x.lanes == 1:
            return self.call(element, function, _typed(x))
        for lane in range(x.lanes):
            part = self.let(f"extractelement {_typed(x)}, i32 {lane}")
            part = self.let(self.call(element, function, f"{element} {part}"))
            whole = self.let(f"insertelement {_type(x)} {whole}, {element} {part}, i32 {lane}")
        return f"freeze {_type(x)} {whole}"

    # The entry point

    def buffer(self, buffer: Buffer) -> str:
        if buffer.slot is None:
            return self.let(f"getelementptr i8, ptr %arena, i64 {buffer.offset}")
        return self.slot(buffer.slot)

    def slot(self, number: int, name: str = "") -> str:
        return self.let("load ptr, ptr " + self.let(f"getelementptr ptr, ptr %table, i64 {number}"), name)

    def scalar(self, view: View) -> str:
        if isinstance(view.source, Constant | Positions):
            return str(int(view.source.value) if isinstance(view.source, Constant) else view.offset)
        stored = _element(view.dtype, in_memory=True)
        pointer = self.let(f"getelementptr {stored}, ptr {self.buffer(view.source)}, i64 {view.offset}")
        value = self.let(f"load {stored}, ptr {pointer}")
        return self.let(f"icmp ne i8 {value}, 0") if view.dtype.kind == "b" else value

    def items(self, items: list[Call | Control], exit_label: str = "") -> None:
        for is_call, run in itertools.groupby(items, lambda item: isinstance(item, Call)):
            group: list[Any] = list(run)
            if not is_call:
                for control in group:
                    self.region(control) if isinstance(control, Region) else self.control(control, exit_label)
            elif len(group) <= _MOST_CALLS:
                self.calls(group)
            else:
                for start in range(0, len(group), _MOST_CALLS):
                    name = self.name()
                    self.batches[name] = group[start : start + _MOST_CALLS]
                    self.lines.append(f"  call fastcc void @{name}(ptr %table, ptr %arena)")

    def calls(self, calls: list[Call]) -> None:
        for call in calls:
            pointers = ", ".join(f"ptr {self.buffer(buffer)}" for buffer in call.buffers)
            pointers += f", i64 0, i64 {call.kernel.extent}" * bool(call.kernel.extent)
            self.lines.append(f"  call void @{call.kernel.name}({pointers})")

    def region(self, region: Region) -> None:
        """Hand it to its plan, if the table has one. A plan's first word is the function for that."""
        name, plan = self.name(), self.slot(self.arena_slot + 2 + region.number)
        absent = self.let(f"icmp eq ptr {plan}, null")
        self.lines.append(f"  br i1 {absent}, label %{name}.plain, label %{name}.planned")
        self.start(f"{name}.planned")
        function, team = self.let(f"load ptr, ptr {plan}"), self.slot(self.arena_slot + 1)
        code = self.let(f"call i32 {function}(ptr {team}, ptr {plan})")
        self.lines.append(f"  br i1 {self.let(f'icmp eq i32 {code}, 0')}, label %{name}.done, label %{name}.failed")
        self.start(f"{name}.failed")
        self.lines.append(f"  ret i32 {code}")
        self.start(f"{name}.plain")
        self.items(region.items)
        self.lines.append(f"  br label %{name}.done")
        self.start(f"{name}.done")

    def control(self, item: Control, exit_label: str) -> None:
        operand, name, before = self.scalar(item.operand), self.name(), self.label
        if item.counter is not None:
            self.lines.append(f"  br label %{name}.test")
            self.start(f"{name}.test")
            self.let(f"phi i64 [0, %{before}], [%{name}.next, %{name}.latch]", name)
            operand = self.let(f"icmp slt i64 %{name}, {operand}")
        self.lines.append(f"  br i1 {operand}, label %{name}.yes, label %{name}.no")
        self.start(f"{name}.yes")
        if item.counter is not None:
            self.lines.append(f"  store i64 %{name}, ptr {self.buffer(item.counter)}")
            self.items(item.bodies[0], f"{name}.done")
            self.lines.append(f"  br label %{name}.latch")
            self.start(f"{name}.latch")
            self.let(f"add i64 %{name}, 1", f"{name}.next")
            self.lines.append(f"  br label %{name}.test")
        elif item.op == "when":
            self.items(item.bodies[0])
            self.lines.append(f"  br label %{name}.done")
        else:
            self.lines.append(f"  ret i32 {item.error}" if item.op == "fail" else f"  br label %{exit_label}")
        self.start(f"{name}.no")
        self.items(item.bodies[1] if len(item.bodies) > 1 else [])
        self.lines.append(f"  br label %{name}.done")
        self.start(f"{name}.done")


def print_llvm(program: Lowered, arena_slot: int, vector_bits: int) -> str:
    """A module that defines `i32 @run(ptr table)`, which returns 0 or an error code."""
    printer = _Printer(arena_slot)
    for kernel in program.kernels:
        printer.kernel(kernel)
    printer.lines.append("define i32 @run(ptr %table) #0 {")
    printer.start("start")
    printer.slot(arena_slot, "arena")
    printer.items(program.body)
    printer.lines += ["  ret i32 0", "}"]
    for name, calls in printer.batches.items():
        printer.lines.append(f"define internal fastcc void @{name}(ptr %table, ptr %arena) #0 {{")
        printer.calls(calls)
        printer.lines += ["  ret void", "}"]
    # Without the width, LLVM splits 512-bit vectors on processors that prefer 256.
    width = f'"min-legal-vector-width"="{vector_bits}" "prefer-vector-width"="{vector_bits}"'
    attributes = f'attributes #0 = {{ noinline nounwind "no-builtins" {width} }}'
    return "\n".join([*printer.lines, *sorted(printer.declarations), attributes, ""])

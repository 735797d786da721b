"""Stage 6, print C99: the same loops, one lane wide."""

import math
import re
from collections.abc import Callable, Container
from typing import Any, NamedTuple

from pocketautograd.compiler.codegen.code import Address, For, Kernel, Let, Register, Set, Statement, Store
from pocketautograd.compiler.codegen.cost import LIBM
from pocketautograd.compiler.codegen.loops import Call, Lowered
from pocketautograd.compiler.passes.steps import Buffer, Constant, Control, Positions, View
from pocketautograd.dtypes import DType

HEADERS = """\
#include <math.h>
#include <stdint.h>
#include <string.h>

/* On a Cortex-M, libm's sqrtf sets errno, which costs a kilobyte of RAM. */
#ifndef POCKET_SQRTF
#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP)
#define POCKET_SQRTF(x) __extension__({ float root; __asm__("vsqrt.f32 %0, %1" : "=t"(root) : "t"(x)); root; })
#else
#define POCKET_SQRTF(x) sqrtf(x)
#endif
#endif

/* Whether x is below infinity. It reads the bits, out of the optimiser's sight, so that fast math can't assume so. */
#ifndef POCKET_BELOW_INFINITY
#define POCKET_BELOW_INFINITY(type, whole, infinity) static inline int pocket_below_infinity_##type(type x) { \\
    const volatile type stored = x; const type value = stored; whole bits; volatile whole seen; \\
    memcpy(&bits, &value, sizeof bits); seen = bits; bits = seen; \\
    return bits < infinity || (whole)(bits - ~(~(whole)0 >> 1)) <= infinity; }
POCKET_BELOW_INFINITY(float, uint32_t, UINT32_C(0x7F800000))
POCKET_BELOW_INFINITY(double, uint64_t, UINT64_C(0x7FF0000000000000))
#endif
"""

_BETWEEN_PAUSES = 256  # statements
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
_OPERATORS |= {"shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_FUNCTIONS = {"abs": "fabs", "rem": "fmod"}


class Checksum(NamedTuple):
    """A uint64_t `total` that every write to the variables in `slots` keeps equal to the sum of their elements' terms.

    `term` names a C function that says by how much a write changes the sum, so a call pays only for what it changes.
    It takes the pointer `origin`, where places count from; pointers to the element and to its new value; and its size.
    """

    slots: Container[int]
    total: str
    term: str
    origin: str


def c_type(dtype: DType) -> str:
    """The C type of one element."""
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return f"{'' if dtype.kind == 'i' else 'u'}int{dtype.itemsize * 8}_t"


def c_number(value: Any, dtype: DType) -> str:
    """A literal that reads back exactly."""
    if dtype.kind == "f":
        if not math.isfinite(value):
            return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return f"{dtype.type(value)!s}{'f' if dtype.itemsize == 4 else ''}"
    number, bits = int(value), dtype.itemsize * 8
    if number == -(2 ** (bits - 1)):
        return f"INT{bits}_MIN"
    return (
        f"{'U' if dtype.kind == 'u' else ''}INT64_C({number})" if bits == 64 else f"{number}{'u' * (number >= 2**31)}"
    )


def _value(x: Register) -> str:
    text = x.name or c_number(x.value, x.dtype)
    return f"({text})" if text[0] == "-" else text


def _position(address: Address) -> str:
    terms = [_value(address.base)] if address.base is not None else []
    return " + ".join([*terms, *[str(address.offset)] * (address.offset != 0 or not terms)])


def _element(address: Address) -> str:
    return f"p{address.parameter}[{_position(address)}]"


def _expression(let: Let) -> str:
    result, op, args, detail = let
    values, dtype = [_value(arg) for arg in args], args[0].dtype if args else result.dtype
    match op:
        case "load":
            return _element(detail) + " != 0" * (dtype.kind == "b")
        case "get":
            return values[0]
        case "select":
            return f"{values[0]} ? {values[1]} : {values[2]}"
        case "neg":
            return f"-{values[0]}"
        case "sqrt" if dtype.itemsize == 4:
            return f"POCKET_SQRTF({values[0]})"
        case "lt" if args[1].value == math.inf:
            return f"pocket_below_infinity_{c_type(dtype)}({values[0]})"
        case "fma":
            return f"{values[0]} * {values[1]} + {values[2]}"
        case "cast":
            return f"({c_type(result.dtype)}){values[0]}"
        case "add" | "sub" | "mul" | "shl" if dtype.kind != "f":  # unsigned, since signed overflow is undefined
            unsigned = "uint64_t" if dtype.itemsize == 8 else "uint32_t"
            return f"({c_type(dtype)})(({unsigned}){values[0]} {_OPERATORS[op]} ({unsigned}){values[1]})"
    if op in _OPERATORS and (op != "rem" or dtype.kind != "f"):
        return f"{values[0]} {_OPERATORS[op]} {values[1]}"
    return f"{_FUNCTIONS.get(op, op)}{'f' * (dtype.itemsize == 4)}({', '.join(values)})"


def _work(body: list[Statement]) -> int:
    calls = sum(isinstance(x, Let) and x.op in LIBM for x in body)
    return (
        sum(x.stop // x.step * _work(x.body) if isinstance(x, For) else 1 for x in body) + calls * _BETWEEN_PAUSES // 2
    )


def _pausing(loop: For, pause: str) -> list[str]:
    """The last line of a long loop, unless a loop inside it is long too."""
    if not pause or _work([loop]) < _BETWEEN_PAUSES or any(_work([x]) >= _BETWEEN_PAUSES for x in loop.body):
        return []
    turns = 1 << max((_BETWEEN_PAUSES // _work(loop.body)).bit_length() - 1, 0)
    return [f"if ({loop.counter.name} / {loop.step} % {turns} == 0) {pause}"]


def _statements(body: list[Statement], summed: tuple[int, ...], term: str, pause: str) -> list[str]:
    lines = []
    for statement in body:
        if isinstance(statement, For):
            i = statement.counter.name
            lines.append(
                f"for ({c_type(statement.counter.dtype)} {i} = 0; {i} < {statement.stop}; {i} += {statement.step}) {{"
            )
            lines += [*_indented(_statements(statement.body, summed, term, pause) + _pausing(statement, pause)), "}"]
        elif isinstance(statement, Store):
            element, value = _element(statement.address), _value(statement.value)
            store = f"{element} = {value};"
            if statement.address.parameter in summed:
                change = f"change += {term}(origin, &{element}, &next, sizeof next);"
                store = f"{{ const {c_type(statement.value.dtype)} next = {value}; {change} {element} = next; }}"
            lines.append(store)
        elif isinstance(statement, Set):
            lines.append(f"{statement.cell.name} = {_value(statement.value)};")
        elif statement.op == "bitcast":
            name, source = statement.result.name, statement.args[0]
            copy = f"{{ const {c_type(source.dtype)} bits = {_value(source)}; memcpy(&{name}, &bits, sizeof bits); }}"
            lines.append(f"{c_type(statement.result.dtype)} {name}; {copy}")
        else:
            lines.append(f"const {c_type(statement.result.dtype)} {statement.result.name} = {_expression(statement)};")
    return lines


def _indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]


def _kernel(kernel: Kernel, name: str, summed: tuple[int, ...], term: str, pause: str) -> list[str]:
    """A function that, if any parameters are `summed`, returns the change that it made to their checksum."""
    parameters = [
        f"{'' if i in kernel.written else 'const '}{c_type(dtype)} *__restrict p{i}"
        for i, dtype in enumerate(kernel.parameters)
    ]
    cells = [f"{c_type(cell.dtype)} {cell.name};" for cell in kernel.cells]
    statements = _statements(kernel.body, summed, term, pause) + [pause] * bool(pause)
    if summed:
        statements = ["uint64_t change = 0;", *statements, "return change;"]
    text = "".join(statements)
    unused = [f"(void)p{i};" for i in range(len(parameters)) if f"p{i}[" not in text]
    body = _indented([*unused, *cells, *statements])
    head = f"uint64_t {name}(const void *origin, " if summed else f"void {name}("
    return [f"static {head}{', '.join(parameters)}) {{", *body, "}", ""]


def scratch_arrays(program: Lowered) -> dict[str, tuple[DType, int]]:
    """The dtype and length, by name, of the arrays that hold `program`'s temporary values."""
    arenas = {dtype: size for dtype, size in program.arenas.items() if dtype is not None}
    return {f"{dtype.name}s": (dtype, max(size // dtype.itemsize, 1)) for dtype, size in arenas.items()}


def print_c(
    program: Lowered,
    name: str,
    parameters: str,
    locate: Callable[[int], str],
    scratch: str = "",
    checksum: Checksum = Checksum((), "", "", ""),  # noqa: B008
    pause: str = "",
) -> str:
    """`static int name(parameters)` and its kernels, for a program lowered for SCALAR. It returns 0 or an error code.

    `locate(slot)` is a C expression for the pointer to a variable, and is asked only of those in use.
    The `scratch_arrays` go on the stack, unless `scratch` is a prefix that reaches them, such as "state->".
    The statement `pause` runs once in every few hundred.
    """
    names: dict[tuple[str, tuple[int, ...]], str] = {}
    kernels: list[str] = []

    def pointer(buffer: Buffer) -> str:
        if buffer.slot is not None:
            return locate(buffer.slot)
        return f"{scratch}{buffer.dtype.name}s + {buffer.offset // buffer.dtype.itemsize}"

    def scalar(view: View) -> str:
        if isinstance(view.source, Constant | Positions):
            return str(int(view.source.value) if isinstance(view.source, Constant) else view.offset)
        return f"((const {c_type(view.dtype)} *)({pointer(view.source)}))[{view.offset}]"

    def call(kernel: Kernel, buffers: list[Buffer]) -> str:
        summed = tuple(i for i in sorted(kernel.written) if buffers[i].slot in checksum.slots)
        if (key := (kernel.name, summed)) not in names:
            names[key] = f"{name}_kernel{len(names)}"
            kernels.extend(_kernel(kernel, names[key], summed, checksum.term, pause))
        head = f"{checksum.total} += {names[key]}({checksum.origin}, " if summed else f"{names[key]}("
        return f"{head}{', '.join(map(pointer, buffers))});"

    def items(body: list[Call | Control], depth: int) -> list[str]:
        lines = []
        for item in body:
            if isinstance(item, Call):
                lines.append(call(*item))
                continue
            operand, inner = scalar(item.operand), [_indented(items(part, depth + 1)) for part in item.bodies]
            if item.counter is not None:
                lines.append(f"for (int64_t i{depth} = 0, n{depth} = {operand}; i{depth} < n{depth}; i{depth}++) {{")
                lines += [f"    *({pointer(item.counter)}) = i{depth};", *inner[0], "}"]
            elif item.op == "when":
                lines += [f"if ({operand}) {{", *inner[0], *(["} else {", *inner[1]] if len(inner) > 1 else []), "}"]
            else:
                lines.append(f"if ({operand}) {f'return {item.error}' if item.op == 'fail' else 'break'};")
        return lines

    arrays = [f"{c_type(dtype)} {array}[{length}];" for array, (dtype, length) in scratch_arrays(program).items()]
    lines = [*([] if scratch else arrays), *items(program.body, 0), "return 0;"]
    words = set(re.findall(r"\w+", "\n".join(lines)))
    unused = [f"(void){word};" for word in re.findall(r"(\w+)(?:,|$)", parameters) if word not in words]
    unused += ["(void)pocket_below_infinity_float;", "(void)pocket_below_infinity_double;"]
    main = [f"static int {name}({parameters}) {{", *_indented([*unused, *lines]), "}", ""]
    return "\n".join([*kernels, *main])

"""The language of kernels, which both printers read: counted loops over scalar and vector registers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pocketautograd.dtypes import BOOL, DType
from pocketautograd.elementwise import COMPARISONS


class Register(NamedTuple):
    """A value of one or more lanes. With no `name` it is the literal `value` in every lane."""

    name: str
    dtype: DType
    lanes: int = 1
    value: Any = None


class Address(NamedTuple):
    """Lane i is element `base + offset + i * stride` of a parameter; or `base[i] + offset`, if `base` has lanes."""

    parameter: int
    base: Register | None
    offset: int
    stride: int


class Let(NamedTuple):
    """`result = op(*args)`. `detail` is a load's address, a shuffle's lanes, a ramp's values or the op of an unless."""

    result: Register
    op: str
    args: tuple[Register, ...]
    detail: Any = None


class Store(NamedTuple):
    address: Address
    value: Register


class Set(NamedTuple):
    """Write an accumulator, which the op "get" reads."""

    cell: Register
    value: Register


class For(NamedTuple):
    """Counts from `start` to `stop`, which are multiples of `step`. If `divided`, only within the caller's range."""

    counter: Register
    stop: int
    step: int
    body: list[Statement]
    divided: bool = False
    start: int = 0  # 0 unless it is divided


type Statement = Let | Store | Set | For


class Index(NamedTuple):
    """A position along one axis: a loop's counter, if any, plus a constant."""

    counter: Register | None = None
    offset: int = 0

    def plus(self, offset: int) -> Index:
        return Index(self.counter, self.offset + offset)


@dataclass
class Kernel:
    """A function of pointers that never overlap.

    With an `extent`, it also takes a range below that, cut at multiples of `grain`, and makes only that part of its
    results. Threads can do different parts at once, each with its own parameter number `scratch`.
    """

    name: str
    parameters: list[DType]
    written: set[int] = field(default_factory=set)
    cells: list[Register] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)
    extent: int = 0
    grain: int = 1
    scratch: int = -1
    positions: int = 1  # of its loop nest
    indexed: bool = False  # whether it takes addresses from its data

    def prune(self) -> None:
        """Drop the statements whose results nothing uses."""
        used: set[str] = set()

        def sweep(body: list[Statement]) -> None:
            kept: list[Statement] = []
            for statement in reversed(body):
                operands: list[Register | None] = []
                if isinstance(statement, For):
                    sweep(statement.body)
                elif not isinstance(statement, Let):
                    operands = [statement.value, statement.address.base if isinstance(statement, Store) else None]
                elif statement.result.name in used:
                    operands = [*statement.args, statement.detail.base if statement.op == "load" else None]
                else:
                    continue
                used.update(operand.name for operand in operands if operand is not None)
                kept.append(statement)
            body[:] = reversed(kept)

        sweep(self.body)


def _foregone(op: str, a: Register, b: Register) -> bool | None:
    """The result of an integer comparison that can go only one way, which C compilers would warn of."""
    if a == b:
        return op in ("le", "eq")
    low, high = (0, 1) if a.dtype == BOOL else (np.iinfo(a.dtype).min, np.iinfo(a.dtype).max)
    if op == "le" and (a.value == low or b.value == high):
        return True
    return False if op == "lt" and (a.value == high or b.value == low) else None


class Builder:
    """Appends statements to a kernel. Numbers may stand for literals, and scalars for vectors."""

    def __init__(self, kernel: Kernel, index_dtype: DType, *, vectors: bool = False, divisible: bool = False) -> None:
        self.kernel, self.index_dtype, self.vectors, self._divisible = kernel, index_dtype, vectors, divisible
        self._body = kernel.body
        self._known: dict[Any, Register] = {}
        self._count = 0

    def _fresh(self, dtype: DType, lanes: int) -> Register:
        self._count += 1
        return Register(f"v{self._count}", dtype, lanes)

    def _let(self, op: str, args: Sequence[Register], dtype: DType, lanes: int, detail: Any = None) -> Register:
        key = (op, tuple(arg.name or repr(arg.value) for arg in args), dtype, lanes, detail)
        if op in ("load", "get") or key not in self._known:
            self._known[key] = self._fresh(dtype, lanes)
            self._body.append(Let(self._known[key], op, tuple(args), detail))
        return self._known[key]

    def literal(self, value: Any, dtype: DType, lanes: int = 1) -> Register:
        return Register("", dtype, lanes, dtype.type(value).item())

    def splat(self, x: Register, lanes: int) -> Register:
        if x.lanes == lanes or not x.name:
            return x._replace(lanes=lanes)
        return self._let("splat", [x], x.dtype, lanes)

    def op(self, op: str, *args: Any, dtype: DType | None = None) -> Register:
        """One instruction. Numbers take the dtype of the last register among `args`."""
        registers = [arg for arg in args if isinstance(arg, Register)]
        common, lanes = registers[-1].dtype, max(register.lanes for register in registers)
        operands = [self.splat(arg if isinstance(arg, Register) else self.literal(arg, common), lanes) for arg in args]
        if op in COMPARISONS and common.kind != "f" and (answer := _foregone(op, *operands)) is not None:
            return self.literal(answer, BOOL, lanes)
        return self._let(op, operands, dtype or (BOOL if op in COMPARISONS else common), lanes)

    def unless(self, rare: Register, op: str, x: Register, usual: Register) -> Register:
        """`usual`, but `op(x)` in the lanes that are `rare`. If there are none, that isn't computed."""
        return self._let("unless", [rare, x, usual], x.dtype, x.lanes, op)

    def cast(self, x: Register, dtype: DType) -> Register:
        return x if x.dtype == dtype else self.op("cast", x, dtype=dtype)

    def shuffle(self, a: Register, b: Register, lanes: Sequence[int]) -> Register:
        """The chosen lanes of `a` and `b` laid end to end."""
        if list(lanes) == list(range(a.lanes)):
            return a
        if a.lanes == 1 and not any(lanes):
            return self.splat(a, len(lanes))
        return self._let("shuffle", [a, b], a.dtype, len(lanes), tuple(lanes))

    def ramp(self, stride: int, lanes: int) -> Register:
        """0, stride, 2 * stride and so on."""
        return self._let("ramp", [], self.index_dtype, lanes, tuple(i * stride for i in range(lanes)))

    def locate(self, point: Sequence[Index], strides: Sequence[int]) -> tuple[Register | None, int]:
        """`sum(point * strides)`, as a register and a constant."""
        base, offset = None, 0
        for index, stride in zip(point, strides, strict=True):
            offset += index.offset * stride
            if index.counter is not None and stride:
                term = index.counter if stride == 1 else self.op("mul", index.counter, stride)
                base = term if base is None else self.op("add", base, term)
        return base, offset

    def load(self, address: Address, lanes: int) -> Register:
        """The lanes at `address`; a scalar, if they are all one element."""
        if address.stride == 0:
            lanes = 1 if address.base is None else address.base.lanes
        return self._let("load", [], self.kernel.parameters[address.parameter], lanes, address)

    def store(self, address: Address, value: Register, lanes: int) -> None:
        self.kernel.written.add(address.parameter)
        self._body.append(Store(address, self.splat(value, lanes)))

    def cell(self, value: Any, dtype: DType, lanes: int) -> Register:
        """A new accumulator that holds `value`."""
        cell = self._fresh(dtype, lanes)
        self.kernel.cells.append(cell)
        self.set(cell, self.literal(value, dtype))
        return cell

    def get(self, cell: Register) -> Register:
        return self._let("get", [cell], cell.dtype, cell.lanes)

    def set(self, cell: Register, value: Register) -> None:
        self._body.append(Set(cell, self.splat(value, cell.lanes)))

    @contextmanager
    def loop(self, stop: int, step: int = 1) -> Iterator[Index]:
        """Statements made inside are repeated."""
        if stop == step:
            yield Index()
            return
        with self._inside(loop := For(self._fresh(self.index_dtype, 1), stop, step, [])):
            yield Index(loop.counter)

    @contextmanager
    def _inside(self, loop: For) -> Iterator[None]:
        outer = self._body, self._known
        self._body.append(loop)
        self._body, self._known = loop.body, dict(self._known)
        yield
        self._body, self._known = outer

    def chunks(self, extent: int, size: int, divide: bool = False) -> Iterator[tuple[Index, int]]:
        """Cover `extent` by a loop over whole chunks and then the remainder: yields each one's start and length.

        To `divide` the kernel here, all its results must be written inside, and no two chunks may write the same.
        """
        whole = extent - extent % size
        if divide and self._divisible and extent > size:
            self.kernel.extent, self.kernel.grain = extent, size
            with self._inside(loop := For(self._fresh(self.index_dtype, 1), whole, size, [], True)):
                yield Index(loop.counter), size
            if whole < extent:
                with self._inside(For(self._fresh(self.index_dtype, 1), whole + size, size, [], True, whole)):
                    yield Index(None, whole), extent - whole
            return
        if whole:
            with self.loop(whole, size) as index:
                yield index, size
        if whole < extent:
            yield Index(None, whole), extent - whole

    def nest(
        self, point: list[Index], shape: Sequence[int], axes: Sequence[int], divided: int | None = None
    ) -> Iterator[None]:
        """Loop over `axes`, keeping their counters in `point`. Yields once, in the innermost loop."""
        if not axes:
            yield
            return
        for index, _ in self.chunks(shape[axes[0]], 1, axes[0] == divided):
            point[axes[0]] = index
            yield from self.nest(point, shape, axes[1:], divided)


def axis_to_divide(pieces: dict[int, int]) -> int | None:
    """Given the pieces of each axis that could be divided, outermost first: the first with enough for many threads."""
    return max(pieces, key=lambda axis: min(pieces[axis], 16), default=None)

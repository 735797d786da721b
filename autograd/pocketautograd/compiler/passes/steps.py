"""The form between the trace and the loops: steps that read and write strided views of buffers."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pocketautograd.dtypes import INT64, DType, Shape

_numbers = itertools.count()


@dataclass(eq=False, repr=False)
class Buffer:
    """Flat memory: the caller's, at `slot` of the pointer table, or ours, at `offset` bytes into the arena."""

    size: int
    dtype: DType
    mutable: bool = False  # otherwise each element is written once
    slot: int | None = None
    offset: int = 0
    name: str = field(default_factory=lambda: f"t{next(_numbers)}")

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class Constant:
    """One value at every position. Compared by its text, so that 0.0 and -0.0 differ and NaN equals itself."""

    value: Any = field(compare=False)
    dtype: DType
    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Positions:
    """At each position, the position itself."""

    dtype: DType = INT64


class View(NamedTuple):
    """The element at `index` is `source[offset + sum(index * strides)]`."""

    source: Buffer | Constant | Positions
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def dtype(self) -> DType:
        return self.source.dtype

    def broadcast(self, shape: Shape) -> View:
        """This view, repeated to fill `shape`."""
        if shape == self.shape and 1 not in shape:
            return self
        kept = tuple(stride if size != 1 else 0 for size, stride in zip(self.shape, self.strides, strict=True))
        return View(self.source, shape, (0,) * (len(shape) - len(kept)) + kept, self.offset)

    def permuted(self, axes: Sequence[int]) -> View:
        """This view's `axes`, in that order. An axis that is left out stays at its first position."""
        source, shape, strides, offset = self
        return View(source, tuple([shape[i] for i in axes]), tuple([strides[i] for i in axes]), offset)

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements as `shape`, if strides can express that."""
        old = [(size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if size != 1]
        strides, left, stride = [], 1, 0
        for size in reversed(shape):
            while size != 1 and 0 not in shape and left % size:
                next_size, next_stride = old.pop()
                if left == 1:
                    stride = next_stride
                elif next_stride != stride * left:
                    return None
                left *= next_size
            strides.append(stride if size != 1 else 0)
            left, stride = left // max(size, 1), stride * size
        return View(self.source, shape, tuple(reversed(strides)), self.offset)

    def __repr__(self) -> str:
        return (
            repr(self.source) if isinstance(self.source, Constant) else f"{self.source}[{self.offset}+{self.strides}]"
        )


def dense(source: Buffer, shape: Shape) -> View:
    """All of `source`, row by row."""
    return View(source, shape, tuple(math.prod(shape[i + 1 :]) * (shape[i] != 1) for i in range(len(shape))))


def constant(value: Any, dtype: DType, shape: Shape = ()) -> View:
    """`value` throughout `shape`."""
    number = dtype.type(value).item()
    return View(Constant(number, dtype, repr(number)), shape, (0,) * len(shape))


class Product(NamedTuple):
    """A matmul step's summed axis, and which of its axes the vector lanes and the tile's other side run along."""

    depth: int
    depth_strides: tuple[int, int]
    lane_axis: int | None  # None for an axis of length 1
    row_axis: int | None
    dot: bool  # sum along the vectors, rather than keep a tile of outputs in them
    outer: tuple[tuple[int, int, int], ...] = ()  # a convolution's other summed axes: the length, and both strides

    @property
    def terms(self) -> int:
        """Of each sum."""
        return self.depth * math.prod(axis[0] for axis in self.outer)


REDUCTIONS = frozenset({"sum", "max", "min", "argmax"})


@dataclass(eq=False)
class Step:
    """`out = op(*inputs)` at every position of their common shape, which has no axis of length 1.

    A reduction's `out` has stride 0 along the axes it reduces. For gather, scatter and scatter_add the last
    input is added to the position in the first input, or in `out`.
    """

    op: str
    out: View
    inputs: tuple[View, ...]
    detail: Any = None  # the axis of a cumsum, or the `Product` of a matmul

    def accesses(self) -> Iterator[tuple[View, bool, bool]]:
        """Each view of a buffer, whether it is written, and whether it is touched at the current position only."""
        for i, view in enumerate(self.inputs):
            if isinstance(view.source, Buffer):
                yield view, False, self.op != "matmul" and (self.op != "gather" or i > 0)
        yield self.out, True, self.op not in REDUCTIONS and not self.op.startswith("scatter")

    def __str__(self) -> str:
        return f"{self.out} = {self.op}({', '.join(map(str, self.inputs))}) over {list(self.out.shape)}"


@dataclass(eq=False)
class Control:
    """Control flow on a scalar `operand`: a loop's count, or what makes a branch run, a loop stop or the call fail."""

    op: Literal["loop", "when", "break", "fail"]
    operand: View
    bodies: tuple[list[Any], ...] = ()  # of steps at first, and of groups of them once fused
    counter: Buffer | None = None
    error: int = 0


def walk(items: Sequence[Any]) -> Iterator[Any]:
    """Every item in program order, those inside controls too."""
    for item in items:
        yield item
        if isinstance(item, Control):
            for body in item.bodies:
                yield from walk(body)


def show(items: Sequence[Any], indent: str = "") -> str:
    """Steps, groups or calls as text."""
    lines = []
    for item in items:
        if isinstance(item, Control):
            lines.append(f"{indent}{item.op} {item.operand}" + (f" with error {item.error}" if item.error else ""))
            lines.append(f"\n{indent}otherwise\n".join(show(body, indent + "  ") for body in item.bodies))
        else:
            lines.extend(indent + line for line in str(item).splitlines())
    return "\n".join(line for line in lines if line)

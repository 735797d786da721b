"""Stage 5, loops: build one kernel for each distinct group, vectorised for the target."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pocketautograd.compiler.codegen.arithmetic import compute
from pocketautograd.compiler.codegen.body import Frame, Position, transpose
from pocketautograd.compiler.codegen.code import Builder, Index, Kernel, Register, axis_to_divide
from pocketautograd.compiler.codegen.matmul import build_product
from pocketautograd.compiler.frontend.graph import Graph
from pocketautograd.compiler.passes.fuse import Group, fuse
from pocketautograd.compiler.passes.plan import Plan, plan
from pocketautograd.compiler.passes.simplify import simplify
from pocketautograd.compiler.passes.steps import REDUCTIONS, Buffer, Control, Step, View
from pocketautograd.compiler.target import Target
from pocketautograd.dtypes import FLOAT32, FLOAT64, INT64, DType

_LONG_SUM = 2**15  # terms: beyond this, float32 would lose digits that NumPy's pairwise sum keeps
LEAST_DIVISIBLE = 4096  # steps times positions
_COMBINE = {"sum": "add", "cumsum": "add", "max": "maximum", "min": "minimum"}


class Call(NamedTuple):
    kernel: Kernel
    buffers: list[Buffer]

    def __str__(self) -> str:
        return f"{self.kernel.name}({', '.join(map(str, self.buffers))})"


@dataclass
class Lowered:
    """What the printers print: calls of kernels under control flow, and the bytes of arena that they need."""

    kernels: list[Kernel]
    body: list[Call | Control]
    arenas: dict[DType | None, int]


def lower(graph: Graph, target: Target) -> Lowered:
    """Take a trace through every stage."""
    groups = fuse(simplify(graph, target))
    return build(groups, plan(groups, target), target)


def build(groups: list[Group | Control], memory: Plan, target: Target) -> Lowered:
    """Turn each group into a call. Groups that differ only in their buffers share a kernel."""
    kernels: dict[Any, Kernel] = {}

    def call(item: Group | Control) -> Call | Control:
        if isinstance(item, Control):
            return replace(item, bodies=tuple([call(inner) for inner in body] for body in item.bodies))
        sources: list[Any] = [view.source for step in item.steps for view in (step.out, *step.inputs)]
        numbers = {source: i for i, source in enumerate(dict.fromkeys([*sources, item.scratch]))}
        buffers = [source for source in numbers if isinstance(source, Buffer) and source in memory.stored]

        def describe(view: View) -> Any:
            if isinstance(view.source, Buffer):
                return numbers[view.source], view.dtype, view.source in memory.stored, view[1:]
            return view

        key = tuple((step.op, step.detail, *map(describe, (step.out, *step.inputs))) for step in item.steps)
        if key not in kernels:
            kernels[key] = _kernel(f"kernel{len(kernels)}", item, buffers, target)
        return Call(kernels[key], buffers)

    body = [call(item) for item in groups]
    return Lowered(list(kernels.values()), body, memory.arenas)


def _kernel(name: str, group: Group, buffers: list[Buffer], target: Target) -> Kernel:
    kernel, first = Kernel(name, [buffer.dtype for buffer in buffers]), group.steps[0]
    kernel.positions = math.prod(group.shape) * (first.detail.terms if first.op == "matmul" else 1)
    kernel.indexed = any(step.op.startswith(("gather", "scatter")) for step in group.steps)
    kernel.scratch = -1 if group.scratch is None else buffers.index(group.scratch)
    divisible = target.lanes > 1 and kernel.positions * len(group.steps) >= LEAST_DIVISIBLE
    code = Builder(kernel, target.index_dtype, vectors=target.lanes > 1, divisible=divisible)
    _build_group(Frame(code, {buffer: i for i, buffer in enumerate(buffers)}), group, target)
    kernel.prune()
    return kernel


def _build_group(frame: Frame, group: Group, target: Target) -> None:
    steps, last = group.steps, group.steps[-1]
    if steps[0].op != "matmul" and 2 * sum(step.out.dtype == FLOAT64 for step in steps) > len(steps) > 8:
        target = target._replace(lanes=target.width(FLOAT64))  # two registers for each value would soon run out
    if steps[0].op == "matmul":
        build_product(frame, steps, group.scratch, target)
    elif last.op == "cumsum":
        _scan(frame, steps, target)
    elif last.op in REDUCTIONS:
        _reduce(frame, _merge_axes(steps), target)
    else:
        _map(frame, _merge_axes(steps), target)


def _merge_axes(steps: list[Step]) -> list[Step]:
    """`steps` over fewer, longer axes, in the order of their memory, where every view allows it."""
    views = [view for step in steps for view in (step.out, *step.inputs)]
    shape, order = list(views[0].shape), list(range(len(views[0].shape)))
    if not any(step.op.startswith("scatter") for step in steps):  # where the last write wins, order matters
        lead = steps[-1].inputs[0] if steps[-1].op in REDUCTIONS else steps[-1].out
        order.sort(key=lambda axis: -abs(lead.strides[axis]))
    kept: list[int] = []
    for axis in reversed(order):
        if kept and all(view.strides[axis] == view.strides[kept[0]] * shape[kept[0]] for view in views):
            shape[kept[0]] *= shape[axis]
        else:
            kept.insert(0, axis)

    def merged(view: View) -> View:
        return view._replace(shape=tuple(shape)).permuted(kept)

    return [replace(step, out=merged(step.out), inputs=tuple(map(merged, step.inputs))) for step in steps]


def _collides(steps: Sequence[Step], axis: int) -> bool:
    """Whether two positions along `axis` might write one element."""
    scatters = [step for step in steps if step.op.startswith("scatter")]
    return any(step.inputs[1].strides[axis] or not step.out.strides[axis] for step in scatters)


def _vector_axis(frame: Frame, steps: Sequence[Step], axes: Sequence[int], lanes: int) -> int | None:
    """The one of `axes` that is cheapest to run the lanes along, or None if scalar code is as good."""
    shape = steps[0].out.shape
    views = {view for step in steps for view, _, _ in step.accesses() if view.source in frame.parameters}
    costs: dict[int | None, float] = {None: len(steps) + len(views)}
    for axis in reversed(axes):
        if _collides(steps, axis):
            continue
        apart = {view for view in views if view.strides[axis] not in (0, 1)}
        apart |= {step.inputs[0] for step in steps if step.op == "gather" and step.inputs[1].strides[axis]}
        work: float = len(steps) + len(views)
        if steps[-1].op in REDUCTIONS and not steps[-1].out.strides[axis]:
            work += 8 / math.ceil(shape[axis] / lanes)  # folding the lanes together
        costs[axis] = work * math.ceil(shape[axis] / lanes) / shape[axis] + 2 * len(apart)
    return min(costs, key=costs.__getitem__)


def _sweep(
    frame: Frame, steps: Sequence[Step], point: list[Index], axes: Sequence[int], axis: int | None, lanes: int
) -> Iterator[int]:
    """Loop over independent `axes`, with the vector `axis` innermost, and yield the width of each piece."""
    shape, outer = steps[0].out.shape, [i for i in axes if i != axis]
    divided = axis_to_divide({i: shape[i] // (lanes if i == axis else 1) for i in axes if not _collides(steps, i)})
    for _ in frame.code.nest(point, shape, outer, divided):
        yield from _positions(frame, point, shape, axis, lanes, divided == axis)


def _positions(
    frame: Frame, point: list[Index], shape: Sequence[int], axis: int | None, lanes: int, divide: bool = False
) -> Iterator[int]:
    """Loop along the vector axis, if there is one, and yield the width of each piece."""
    if axis is None:
        yield 1
        return
    for index, count in frame.code.chunks(shape[axis], lanes, divide):
        point[axis] = index
        yield count


def _map(frame: Frame, steps: list[Step], target: Target) -> None:
    out, shape = steps[0].out, steps[0].out.shape
    point = [Index()] * len(shape)
    source = steps[0].inputs[0]
    plain_copy = len(steps) == 1 and steps[0].op == "copy" and isinstance(source.source, Buffer)
    if (
        plain_copy
        and len(shape) >= 2
        and out.strides[-1] == source.strides[-2] == 1
        and min(target.lanes, *shape[-2:]) >= 4
    ):
        for _ in frame.code.nest(point, shape, range(len(shape) - 2), 0):
            corner = Position(frame, point, None, 1)
            read = corner.address(source)._replace(stride=source.strides[-1])
            write = corner.address(out)._replace(stride=out.strides[-2])
            transpose(frame.code, read, write, shape[-1], shape[-2], target.width(out.dtype))
        return
    axis = _vector_axis(frame, steps, range(len(shape)), target.lanes)
    for lanes in _sweep(frame, steps, point, range(len(shape)), axis, target.lanes):
        Position(frame, point, axis, lanes).run(steps)


def _neutral(op: str, dtype: DType) -> Any:
    if op == "sum":
        return 0
    if dtype.kind == "b":
        return op == "min"
    low, high = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return high if op == "min" else low


def _fold_lanes(code: Builder, op: str, x: Register) -> Register:
    """Combine the lanes of `x`, by halves."""
    if x.lanes == 1:
        return x
    half = 1 << (x.lanes - 1).bit_length() - 1
    low, high = code.shuffle(x, x, range(half)), code.shuffle(x, x, range(half, x.lanes))
    if high.lanes != half:
        low, high = _fold_lanes(code, op, low), _fold_lanes(code, op, high)
    return _fold_lanes(code, op, compute(code, op, [low, high], x.dtype))


def _reduce(frame: Frame, steps: list[Step], target: Target) -> None:
    code, last = frame.code, steps[-1]
    shape, dtype = last.out.shape, last.inputs[0].dtype
    reduced = [axis for axis, stride in enumerate(last.out.strides) if not stride]
    if last.op == "sum" and dtype == FLOAT32 and math.prod(shape[axis] for axis in reduced) > _LONG_SUM:
        dtype = FLOAT64
    kept = [axis for axis in range(len(shape)) if axis not in reduced]
    axis = _vector_axis(frame, steps, kept if last.op == "argmax" else range(len(shape)), target.lanes)
    # Several registers at once hide the latency of the additions.
    wide = (
        4 if len(steps) <= 6 and target.lanes > 1 and axis is not None and shape[axis] % (4 * target.lanes) == 0 else 1
    )
    point = [Index()] * len(shape)

    def accumulate(cell: Register, best: Register | None) -> None:
        position = Position(frame, point, axis, cell.lanes)
        position.run(steps[:-1])
        value, so_far = code.cast(position.read(last.inputs[0]), dtype), code.get(cell)
        if best is None:
            code.set(cell, compute(code, _COMBINE[last.op], [so_far, value], dtype))
            return
        # NumPy's argmax takes the first NaN, or else the first of the largest.
        wins = code.op("and", code.op("eq", so_far, so_far), code.op("xor", code.op("le", value, so_far), True))
        here = point[reduced[0]].counter
        assert here is not None
        code.set(cell, code.op("select", wins, value, so_far))
        code.set(best, code.op("select", wins, code.cast(here, INT64), code.get(best)))

    size = target.lanes * wide
    for width in _sweep(frame, steps, point, kept, axis if axis in kept else None, size):
        if axis is None or axis in kept:
            cell = code.cell(_neutral(last.op, dtype), dtype, width)
            best = code.cell(0, INT64, width) if last.op == "argmax" else None
            for _ in code.nest(point, shape, reduced):
                accumulate(cell, best)
            Position(frame, point, axis, width).write(last.out, code.cast(code.get(best or cell), last.out.dtype))
            continue
        widths = [lanes for lanes in (size * (shape[axis] >= size), shape[axis] % size) if lanes]
        cells = {lanes: code.cell(_neutral(last.op, dtype), dtype, lanes) for lanes in widths}
        for _ in code.nest(point, shape, [i for i in reduced if i != axis]):
            for lanes in _positions(frame, point, shape, axis, size):
                accumulate(cells[lanes], None)
        parts = [_fold_lanes(code, _COMBINE[last.op], code.get(cell)) for cell in cells.values()]
        total = parts[0] if len(parts) == 1 else compute(code, _COMBINE[last.op], parts, dtype)
        Position(frame, point, None, 1).write(last.out, code.cast(total, last.out.dtype))


def _scan(frame: Frame, steps: list[Step], target: Target) -> None:
    code, last = frame.code, steps[-1]
    shape, dtype = last.out.shape, last.out.dtype
    others = [axis for axis in range(len(shape)) if axis != last.detail]
    axis, point = _vector_axis(frame, steps, others, target.lanes), [Index()] * len(shape)
    for lanes in _sweep(frame, steps, point, others, axis, target.lanes):
        cell = code.cell(0, dtype, lanes)
        for _ in code.nest(point, shape, [last.detail]):
            position = Position(frame, point, axis, lanes)
            position.run(steps[:-1])
            total = code.op("add", code.get(cell), position.read(last.inputs[0]))
            code.set(cell, total)
            position.write(last.out, total)

"""Stage 2, simplify: drop dead and repeated work, fold constants, and turn shape operations into strides."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from pocketautograd.compiler.frontend.graph import EFFECTS, Block, Graph, Node, Variable
from pocketautograd.compiler.passes.steps import (
    REDUCTIONS,
    Buffer,
    Constant,
    Control,
    Positions,
    Step,
    View,
    constant,
    dense,
)
from pocketautograd.compiler.passes.tiling import plan_convolution, plan_product
from pocketautograd.compiler.target import Target
from pocketautograd.dtypes import BOOL, INT64, DType, Shape
from pocketautograd.elementwise import COMPARISONS
from pocketautograd.primitives import CAST, OPS, Spans, broadcast_shapes


def simplify(graph: Graph, target: Target) -> list[Step | Control]:
    """The steps that compute `graph`."""
    return _Simplifier(graph, target).block(graph.body)


def _sources(graph: Graph) -> dict[Node, Node]:
    """For each load of a local that is written only once, the value that it holds."""
    writes = [node for node in graph.body.walk() if node.op == "write" and node.params["variable"].role == "local"]
    counts = Counter(node.params["variable"] for node in writes)
    held = {node.params["variable"]: node.args[0] for node in writes if counts[node.params["variable"]] == 1}
    sources: dict[Node, Node] = {}
    for node in graph.body.walk():
        if node.op == "load" and (value := held.get(node.params["variable"])) is not None:
            sources[node] = sources.get(value, value)
    return sources


def _needed(nodes: list[Node], sources: dict[Node, Node]) -> set[Node]:
    """The effects, and all that they depend on. A write to a local is needed only if some load of it is."""
    writes: dict[Any, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.op in EFFECTS:
            variable = node.params.get("variable")
            writes[variable if variable is not None and variable.role == "local" else None].append(node)
    needed, pending = set[Node](), writes.pop(None, [])
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            pending += [sources.get(arg, arg) for arg in node.args]
            pending += writes.pop(node.params["variable"], []) if node.op == "load" else []
    return needed


class _Simplifier:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.target = target
        self.sources = _sources(graph)
        nodes = list(graph.body.walk())
        self.position = {node: i for i, node in enumerate(nodes)}
        needed = _needed(nodes, self.sources)
        self.last_use = dict.fromkeys(needed, -1)
        for node in filter(needed.__contains__, nodes):
            for arg in node.args:
                self.last_use[self.sources.get(arg, arg)] = self.position[node]
        self.items: list[Step | Control] = []
        self.views: dict[Node, View] = {}
        self.buffers: dict[Variable, Buffer] = {}
        self.readers: dict[Any, list[Node]] = defaultdict(list)  # nodes that are views of each mutable buffer
        self.versions: Counter[Any] = Counter()
        self.known: dict[Any, View] = {}

    def block(self, block: Block) -> list[Step | Control]:
        outer = self.items, self.known
        self.items, self.known = [], dict(self.known)
        for node in block.nodes:
            if node not in self.last_use:
                continue
            if node.op in EFFECTS and node.op != "index":
                self.effect(node)
                continue
            view = self.value(node, *self.args(node)) if 0 not in node.shape else constant(0, node.dtype, node.shape)
            self.views[node] = view = view.broadcast(view.shape)
            if isinstance(view.source, Buffer) and view.source.mutable:
                self.readers[view.source].append(node)
        items, (self.items, self.known) = self.items, outer
        return items

    def args(self, node: Node) -> list[View]:
        return [self.views[self.sources.get(arg, arg)] for arg in node.args]

    def variable(self, variable: Variable) -> View:
        if variable not in self.buffers:
            size, slot = math.prod(variable.shape), None if variable.role == "local" else variable.slot
            self.buffers[variable] = Buffer(size, variable.dtype, True, slot, name=variable.name)
        return dense(self.buffers[variable], variable.shape)

    # Making steps

    def temporary(self, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> View:
        """New memory, with its axes laid out in `order`."""
        if order is None:
            order = list(range(len(shape)))
            # Short rows (two logits, say) are stored column by column, so that vectors run along the batch.
            long = [axis for axis in order if shape[axis] > 1]
            if long and shape[long[-1]] * 2 < self.target.lanes <= math.prod(shape[: long[-1]]):
                order.insert(0, order.pop(long[-1]))
        view = dense(Buffer(math.prod(shape), dtype), tuple(shape[axis] for axis in order))
        return view.permuted(sorted(range(len(shape)), key=order.__getitem__))

    def emit(self, op: str, out: View, *inputs: View, detail: Any = None) -> View:
        if 0 not in out.shape:
            axes = [axis for axis, size in enumerate(out.shape) if size != 1]
            views = tuple(view.broadcast(out.shape).permuted(axes) for view in inputs)
            self.items.append(Step(op, out.permuted(axes), views, detail))
        return out

    def key(self, op: str, detail: Any, *inputs: View) -> Any:
        return op, detail, inputs, tuple(self.versions[view.source] for view in inputs)

    def copy(self, view: View, order: Sequence[int] | None = None) -> View:
        key = self.key("copy", order and tuple(order), view)
        if key not in self.known:
            self.known[key] = self.emit("copy", self.temporary(view.shape, view.dtype, order), view)
        return self.known[key]

    def map(self, op: str, *inputs: View, dtype: DType | None = None) -> View:
        """An elementwise result. It is computed once along any axis on which no input varies."""
        dtype = dtype or (BOOL if op in COMPARISONS else inputs[-1].dtype)
        shape = broadcast_shapes(*[view.shape for view in inputs])
        views = [view.broadcast(shape) for view in inputs]
        if (folded := _fold(op, views, dtype)) is not None:
            return folded
        needed = tuple(shape[i] if any(view.strides[i] for view in views) else 1 for i in range(len(shape)))
        order = _memory_order(views, needed)
        views = [View(view.source, needed, view.strides, view.offset).permuted(order) for view in views]
        if order != sorted(order) and self.target.lanes > 1:  # a transposition by blocks beats a load for each lane
            views = [
                self.copy(view) if view.strides[2] == 1 < view.strides[3] and view.strides[0] else view
                for view in views
            ]
        key = self.key(op, dtype, *views)
        if key not in self.known:
            self.known[key] = self.emit(op, self.temporary(views[0].shape, dtype), *views)
        return self.known[key].permuted(sorted(range(len(shape)), key=order.__getitem__)).broadcast(shape)

    def reduce(self, op: str, x: View, shape: Shape) -> View:
        dtype = INT64 if op == "argmax" else x.dtype
        if 0 in x.shape or (x.shape == shape and op == "argmax"):
            return constant(0, dtype, shape)
        if x.shape == shape:
            return x
        key = self.key(op, shape, x)
        if key not in self.known:
            self.known[key] = self.temporary(shape, dtype)
            self.emit(op, self.known[key].broadcast(x.shape), x)
        return self.known[key]

    def fail_if(self, wrong: View, error: int) -> None:
        wrong = self.reduce("sum", wrong, (1,) * len(wrong.shape)).permuted(())
        key = self.key("fail", None, wrong)
        if key not in self.known and wrong != constant(False, BOOL):
            self.known[key] = wrong
            self.items.append(Control("fail", wrong, error=error))

    def select(self, view: View, spans: Spans, indices: Sequence[View], error: int) -> tuple[View, View | None]:
        """The part of `view` that an index expression means, and the checked offsets still to add to it."""
        chosen = np.broadcast_shapes(*(index.shape for index in indices))
        start, shape, strides = view.offset, list(chosen), [0] * len(chosen)
        offsets, remaining = None, iter(indices)
        for span, size, stride in zip(spans, view.shape, view.strides, strict=True):
            if isinstance(span, int):
                start += span * stride
            elif isinstance(span, range):
                start += span.start * stride
                shape.append(len(span))
                strides.append(span.step * stride)
            elif _within(index := next(remaining).broadcast(chosen), size):
                start += (index.source.value if isinstance(index.source, Constant) else index.offset) * stride
                strides[: len(chosen)] = [a + b * stride for a, b in zip(strides, index.strides, strict=False)]
            elif 0 not in chosen:
                negative = self.map("lt", index, constant(0, INT64))
                index = self.map("where", negative, self.map("add", index, constant(size, INT64)), index)
                unsigned = self.map("cast", index, dtype=np.dtype(np.uint64))
                self.fail_if(self.map("le", constant(size, unsigned.dtype), unsigned), error)
                term = self.map("mul", index, constant(stride, INT64))
                offsets = term if offsets is None else self.map("add", offsets, term)
        if offsets is not None:
            offsets = offsets._replace(shape=tuple(shape), strides=offsets.strides + (0,) * (len(shape) - len(chosen)))
        return View(view.source, tuple(shape), tuple(strides), start), offsets

    def scatter(self, op: str, part: View, value: View, offsets: View | None) -> None:
        """Write `value` into `part`: by a plain copy, if no element can be hit twice."""
        if offsets is None and all(stride or size == 1 for size, stride in zip(part.shape, part.strides, strict=True)):
            self.emit("copy", part, value)
        else:
            self.emit(op, part, value, offsets or constant(0, INT64))

    # Nodes

    def value(self, node: Node, *args: View) -> View:
        params, shape = node.params, node.shape
        match node.op:
            case "const":
                return constant(params["value"], node.dtype, shape)
            case "arange":
                return View(Positions(), shape, (1,))
            case "index":
                return self.temporary((), INT64)
            case "load":
                return self.variable(params["variable"])
            case "broadcast":
                return args[0].broadcast(shape)
            case "transpose":
                return args[0].permuted(params["axes"])
            case "reshape":
                return args[0].reshaped(shape) or dense(self.row_major(args[0]), shape)
            case "take":
                part, offsets = self.select(args[0], params["spans"], args[1:], params.get("error", 0))
                if offsets is None or isinstance(part.source, Constant):
                    return part
                return self.emit("gather", self.temporary(shape, node.dtype), part, offsets)
            case "spread":
                total = self.temporary(shape, node.dtype)
                assert isinstance(total.source, Buffer)
                total.source.mutable = True
                self.emit("copy", total, constant(0, node.dtype))
                part, offsets = self.select(total, params["spans"], args[1:], params.get("error", 0))
                self.scatter("scatter_add", part, args[0], offsets)
                return total
            case "concatenate":
                whole, axis, start = self.temporary(shape, node.dtype), params["axis"], 0
                for view in args:
                    self.emit("copy", whole._replace(shape=view.shape, offset=start * whole.strides[axis]), view)
                    start += view.shape[axis]
                return whole
            case "cumsum":
                if shape[params["axis"]] == 1:
                    return args[0]
                axis = sum(size != 1 for size in shape[: params["axis"]])
                return self.emit("cumsum", self.temporary(shape, node.dtype), args[0], detail=axis)
            case "matmul":
                return self.matmul(args[0], args[1], shape, params["flips"])
            case "convolve":
                return self.convolve(args[0], args[1], shape, params["stride"], params["dilation"])
            case op if op in REDUCTIONS:
                return self.reduce(op, args[0], shape)
        return self.map(node.op, *args, dtype=node.dtype)

    def row_major(self, view: View) -> Buffer:
        source = self.copy(view, range(len(view.shape))).source
        assert isinstance(source, Buffer)
        return source

    def matmul(self, a: View, b: View, shape: Shape, flips: tuple[bool, bool]) -> View:
        # From here on, both operands have the summed axis last.
        a, b = (_swap_last(view) if flip else view for view, flip in ((a, flips[0]), (b, not flips[1])))
        if a.shape[-1] == 0:
            return constant(0, a.dtype, shape)
        if a.shape[-1] == 1:  # nothing is summed, and so it can join the loops of its neighbours
            return self.map("mul", a, _swap_last(b)).broadcast(shape)
        a, b = (view if isinstance(view.source, Buffer) else self.copy(view) for view in (a, b))
        key = self.key("matmul", None, a, b)
        if key not in self.known:
            self.known[key] = out = self.temporary(shape, a.dtype)
            inputs, product = plan_product(a, b, out, self.target, self.copy)
            self.emit("matmul", out, *inputs, detail=product)
        return self.known[key]

    def convolve(self, x: View, kernel: View, shape: Shape, stride: Shape, dilation: Shape) -> View:
        """A matmul whose left operand is a view of the overlapping windows of `x`, and which sums over three axes."""
        if 0 in kernel.shape:
            return constant(0, x.dtype, shape)
        x = x if isinstance(x.source, Buffer) else self.copy(x)
        if not isinstance(kernel.source, Buffer) or (self.target.lanes > 1 < shape[3] and kernel.strides[3] != 1):
            kernel = self.copy(kernel, range(4))
        batch, down, across, channel = x.strides
        windows = x._replace(shape=shape, strides=(batch, down * stride[0], across * stride[1], 0))
        depths = list(
            zip(kernel.shape, (down * dilation[0], across * dilation[1], channel), kernel.strides, strict=False)
        )
        order = sorted(range(3), key=lambda axis: -abs(windows.strides[axis]))
        out = self.temporary(shape, x.dtype, [*order, 3])
        views = [out, windows, kernel._replace(shape=shape, strides=(0, 0, 0, kernel.strides[3]))]
        if order != [0, 1, 2]:  # a kernel's gradient, whose axes are short unless they are merged
            a, b, c = (shape[axis] for axis in order)
            merged: list[Any] = [view.permuted([*order, 3]).reshaped((a, b * c, shape[3])) for view in views]
            views = views if None in merged else merged
        self.emit("matmul", *views, detail=plan_convolution(views[0].shape, depths, self.target, x.dtype))
        return out

    def effect(self, node: Node) -> None:
        inner = [node, *(child for body in node.bodies for child in body.walk())]
        variables = [child.params["variable"] for child in inner if child.op == "write" and child in self.last_use]
        changed = [self.variable(variable).source for variable in variables]
        for buffer in changed:
            # A value that was read before this write, and is needed during or after it, is copied out first.
            for reader in self.readers.pop(buffer, ()):
                if self.last_use[reader] >= self.position[node]:
                    self.views[reader] = self.copy(self.views[reader])
        operand, *indices = self.args(node)
        if node.op == "write":
            self.write(node, operand, indices)
        elif node.op == "check":
            self.fail_if(self.map("invert", operand), node.params["error"])
        else:
            self.versions.update(changed if node.op == "loop" else ())
            bodies = tuple(self.block(body) for body in node.bodies)
            counter: Any = self.views[node.bodies[0].nodes[0]].source if node.op == "loop" else None
            self.items.append(Control(node.op, operand, bodies, counter))  # type: ignore[arg-type]
        self.versions.update(changed)

    def write(self, node: Node, value: View, indices: Sequence[View]) -> None:
        variable, spans, source = node.params["variable"], node.params["spans"], value.source
        if variable.role == "output" and isinstance(source, Buffer) and source.slot is None and not source.mutable:
            whole = source.size == math.prod(variable.shape)
            if whole and value == dense(source, variable.shape):
                source.slot = variable.slot  # compute it where the caller wants it
                return
        part, offsets = self.variable(variable), None
        if spans:
            part, offsets = self.select(part, spans, indices, node.params.get("error", 0))
        self.scatter("scatter", part, value, offsets)


def _memory_order(views: list[View], shape: Shape) -> list[int]:
    """The axes of an elementwise result, outermost first. Images keep their channels last, whatever the shape."""
    for view in views if len(shape) == 4 and min(shape[1:]) > 1 else ():
        if view.strides[1] == 1 and 0 < view.strides[3] < view.strides[2]:
            return [0, 2, 3, 1]
    return list(range(len(shape)))


def _swap_last(view: View) -> View:
    rank = len(view.shape)
    return view.permuted([*range(rank - 2), rank - 1, rank - 2])


def _within(index: View, size: int) -> bool:
    """Whether `index` is a constant or an even run of positions, all inside an axis of `size`."""
    if isinstance(index.source, Constant):
        return bool(0 <= index.source.value < size)
    ends = [(length - 1) * stride for length, stride in zip(index.shape, index.strides, strict=True)]
    return isinstance(index.source, Positions) and index.offset + sum(max(end, 0) for end in ends) < size


def _fold(op: str, views: list[View], dtype: DType) -> View | None:
    """The result of an elementwise operation, if it takes no computing at run time."""
    values = [view.source.value if isinstance(view.source, Constant) else None for view in views]
    if op == "where":
        return None if values[0] is None else views[1 if values[0] else 2]
    if op == "cast" and views[0].dtype == dtype:
        return views[0]
    if None not in values:
        arrays = [np.array(value, view.dtype) for value, view in zip(values, views, strict=True)]
        with np.errstate(all="ignore"):
            result = CAST.forward(arrays[0], dtype=dtype) if op == "cast" else OPS[op].forward(*arrays)
        return constant(result, dtype, views[0].shape)
    neutral = {"mul": 1, "div": 1, "add": 0, "sub": 0}.get(op)
    if neutral is not None and values[1] == neutral:
        return views[0]
    return views[1] if op in ("mul", "add") and values[0] == neutral else None

"""Matrix products: choose how to vectorise one, and build its register-tiled loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from pocketautograd.compiler.codegen.arithmetic import compute
from pocketautograd.compiler.codegen.body import Frame, Position, transpose
from pocketautograd.compiler.codegen.code import Address, Builder, Index, Register, axis_to_divide
from pocketautograd.compiler.codegen.target import Target
from pocketautograd.compiler.passes.steps import Buffer, Product, Step, View
from pocketautograd.dtypes import DType, Shape

_LEVEL_1 = 32 * 1024  # bytes of cache
_UNROLL, _LARGE = 4, 2**17  # terms in each turn of the loop, from so many multiply-adds in all
_LARGE_ROW = 2**12  # the same, for one row on a small core
_TRANSPOSE_COST = 6  # of moving one vector, in multiply-adds


def plan_product(
    a: View, b: View, out: View, target: Target, copy: Callable[[View, Sequence[int]], View]
) -> tuple[tuple[View, View], Product]:
    """The cheapest way to compute `out[..., i, j] = sum(a[..., i, :] * b[..., j, :])`.

    Returns the operands over `out`'s shape: first the one that varies along the rows, then the one along the lanes.
    """
    width, depth, rank = target.width(out.dtype), a.shape[-1], len(out.shape)

    def cost(choice: tuple[View, View, int, bool]) -> float:
        across, along, lane_axis, dot = choice
        rows, columns = across.shape[-2], along.shape[-2]
        work = rows * columns * 2.0 * (columns > 1 and out.strides[lane_axis] != 1 and width > 1)
        if dot:
            if depth < width or width == 1:
                return math.inf
            moved = sum(view.shape[-2] for view in (across, along) if view.strides[-1] != 1)
            return (
                work + (rows * columns * 1.5 + moved * _TRANSPOSE_COST) * math.ceil(depth / width) + rows * columns * 3
            )
        moved = _TRANSPOSE_COST * (columns > 1 and along.strides[-2] != 1 and width > 1)
        return work + (rows + moved) * math.ceil(columns / width) * depth

    choices = [(*pair, dot) for dot in (False, True) for pair in ((a, b, rank - 1), (b, a, rank - 2))]
    across, along, lane_axis, dot = min(choices, key=cost)
    # Reading down the columns of a large operand, once for every panel, would miss the cache at each element.
    far_apart = across.shape[-2] * depth * out.dtype.itemsize > 8 * _LEVEL_1 and along.shape[-2] > 8 * width > 8
    if across.strides[-1] != 1 and (dot or far_apart):
        across = copy(across, range(len(across.shape)))
    if along.strides[-1] != 1 and dot:
        along = copy(along, range(len(along.shape)))
    row_axis = 2 * rank - 3 - lane_axis

    def over_output(view: View, axis: int) -> View:
        shape, strides = [*view.shape[:-2], 1, 1], [*view.strides[:-2], 0, 0]
        shape[axis - rank], strides[axis - rank] = view.shape[-2], view.strides[-2]
        return View(view.source, tuple(shape), tuple(strides), view.offset)

    def squeezed(axis: int) -> int | None:
        return None if out.shape[axis] == 1 else sum(size != 1 for size in out.shape[:axis])

    product = Product(depth, (across.strides[-1], along.strides[-1]), squeezed(lane_axis), squeezed(row_axis), dot)
    return (over_output(across, row_axis), over_output(along, lane_axis)), product


def plan_convolution(shape: Shape, depths: Sequence[tuple[int, int, int]], target: Target, dtype: DType) -> Product:
    """A product over `shape` with lanes along its last axis. Each of `depths` is a length and both strides."""
    summed: list[tuple[int, int, int]] = []  # innermost first
    for size, a, b in sorted((depth for depth in depths if depth[0] > 1), key=lambda depth: abs(depth[1])):
        if summed and (a, b) == (summed[-1][0] * summed[-1][1], summed[-1][0] * summed[-1][2]):
            summed[-1] = (size * summed[-1][0], *summed[-1][1:])
        else:
            summed.append((size, a, b))
    (depth, a, b), *outer = summed or [(1, 0, 0)]
    sizes, most = [size for size in shape[:-1] if size > 1], _most_rows(_vectors(shape[-1], target, dtype), target)

    def tiles_per_row(axis: int) -> float:  # near rows share their cache lines, so a later axis wins a close call
        return math.ceil(sizes[axis] / most) / sizes[axis] * 0.9**axis

    row_axis = min(range(len(sizes)), key=tiles_per_row, default=None)
    return Product(depth, (a, b), len(sizes) if shape[-1] > 1 else None, row_axis, False, tuple(outer[::-1]))


def _vectors(columns: int, target: Target, dtype: DType) -> int:
    width = target.width(dtype)
    return min(target.scalar_columns if width == 1 else 4 if target.registers >= 32 else 2, math.ceil(columns / width))


def _most_rows(vectors: int, target: Target) -> int:
    return max(min((target.registers - vectors - 1) // vectors, 8), 1)


def _extent(step: Step, axis: int | None) -> int:
    return 1 if axis is None else step.out.shape[axis]


def _tile(step: Step, target: Target) -> tuple[int, int]:
    """The rows and columns of outputs that are kept in registers."""
    width = target.width(step.out.dtype)
    rows, columns = _extent(step, step.detail.row_axis), _extent(step, step.detail.lane_axis)
    vectors = _vectors(columns, target, step.out.dtype)
    if rows <= 2:
        # Enough sums to hide the latency of a multiply-add or, on a small core, the loop's own instructions.
        vectors = min((8 if width > 1 else max(16, 2 * target.scalar_columns)) // rows, math.ceil(columns / width))
    most = _most_rows(vectors, target)
    if step.detail.outer:
        most = math.ceil(rows / math.ceil(rows / most))
    # An even split spares the code for a last, shorter tile.
    even = [count for count in range(most, 0, -1) if rows % count == 0 and count * vectors >= 16]
    return min(rows, even[0] if even and step.detail.depth <= 256 else most), min(columns, vectors * width)


def scratch_for(step: Step, target: Target) -> Buffer | None:
    """Room for a contiguous copy of one panel of the lane operand, if the product gains by it."""
    if (
        step.op != "matmul"
        or step.detail.dot
        or step.detail.outer
        or step.detail.lane_axis is None
        or target.lanes == 1
    ):
        return None
    product, dtype = step.detail, step.out.dtype
    tile_rows, panel = _tile(step, target)
    spread_out = product.depth * product.depth_strides[1] * dtype.itemsize > _LEVEL_1
    reused = _extent(step, product.row_axis) > 3 * tile_rows and product.depth_strides[1] > panel
    if step.inputs[1].strides[product.lane_axis] != 1 or (spread_out and reused):
        return Buffer(product.depth * (panel + -panel % target.width(dtype)), dtype)
    return None


def _multiply_add(code: Builder, cell: Register, a: Register, b: Register) -> None:
    if cell.dtype.kind == "f":
        code.set(cell, code.op("fma", a, b, code.get(cell)))
    else:
        code.set(cell, compute(code, "add", [compute(code, "mul", [a, b], a.dtype), code.get(cell)], a.dtype))


class _Nest:
    """The loops of one product, and the steps that follow it."""

    def __init__(self, frame: Frame, steps: Sequence[Step], scratch: Buffer | None, target: Target) -> None:
        self.frame, self.code, self.scratch, self.target = frame, frame.code, scratch, target
        self.step, self.after = steps[0], steps[1:]
        self.product: Product = self.step.detail
        self.width = target.width(self.step.out.dtype)
        self.rows, self.columns = _extent(self.step, self.product.row_axis), _extent(self.step, self.product.lane_axis)
        self.batch, self.outer = [Index()] * len(self.step.out.shape), [Index()] * len(self.product.outer)
        self.tile = (1, self.width) if self.product.dot else _tile(self.step, target)
        sides = self.product.row_axis, self.product.lane_axis
        self.axes = [axis for axis in range(len(self.batch)) if axis not in sides]
        # Every thread reads all of the operand along the side that isn't divided, so that should be the shorter.
        side = self.columns > self.rows
        pieces = {axis: self.step.out.shape[axis] for axis in self.axes}
        if (axis := sides[side]) is not None:
            pieces[axis] = self.step.out.shape[axis] // self.tile[side]
        self.divided = axis_to_divide(pieces)

    def blocks(self, side: int) -> Iterator[tuple[Index, int]]:
        """Loop over the tiles along the rows (0) or the columns (1)."""
        axis = (self.product.row_axis, self.product.lane_axis)[side]
        return self.code.chunks((self.rows, self.columns)[side], self.tile[side], axis == self.divided)

    def point(self, row: Index, column: Index) -> list[Index]:
        named = {self.product.row_axis: row, self.product.lane_axis: column}
        return [named.get(axis, index) for axis, index in enumerate(self.batch)]

    def operand(self, which: int, row: Index, column: Index, k: Index, stride: int) -> Address:
        view = self.step.inputs[which]
        strides = [*view.strides, *(axis[1 + which] for axis in self.product.outer), self.product.depth_strides[which]]
        base, offset = self.code.locate([*self.point(row, column), *self.outer, k], strides)
        return Address(self.frame.parameters[view.source], base, offset + view.offset, stride)

    def finish(self, row: Index, column: Index, total: Register) -> None:
        position = Position(self.frame, self.point(row, column), self.product.lane_axis, total.lanes)
        position.write(self.step.out, total)
        position.run(self.after)

    def panel(self, column: Index, count: int) -> Callable[[Index, int], Address]:
        """How to address `count` columns of the lane operand by depth and column; copied together first, if planned."""
        code, product = self.code, self.product
        stride = 0 if product.lane_axis is None else self.step.inputs[1].strides[product.lane_axis]

        def original(k: Index, j: int) -> Address:
            return self.operand(1, Index(), column.plus(j), k, stride)

        if self.scratch is None:
            return original
        parameter, pitch = self.frame.parameters[self.scratch], count + -count % self.width

        def packed(k: Index, j: int) -> Address:
            return Address(parameter, *code.locate([k, Index(None, j)], [pitch, 1]), 1)

        if stride != 1 and product.depth_strides[1] == 1 and min(count, product.depth) >= 4:
            transpose(code, original(Index(), 0), Address(parameter, None, 0, pitch), count, product.depth, self.width)
        else:
            with code.loop(product.depth) as k:
                for j, lanes in self.vectors(count):
                    code.store(packed(k, j), code.load(original(k, j), lanes), lanes)
        return packed

    def vectors(self, count: int) -> list[tuple[int, int]]:
        return [(start, min(self.width, count - start)) for start in range(0, count, self.width)]

    def depths(self, unroll: int) -> Iterator[Index]:
        """Loop over every summed axis, and yield the place along the innermost."""
        for _ in self.code.nest(self.outer, [axis[0] for axis in self.product.outer], range(len(self.outer))):
            for k, count in self.code.chunks(self.product.depth, unroll):
                yield from map(k.plus, range(count))

    def tiles(self) -> None:
        """Keep a tile of outputs in registers, and add one outer product to it for each k."""
        code, dtype = self.code, self.step.out.dtype
        large = code.kernel.positions >= (_LARGE if self.width > 1 else _LARGE_ROW if self.rows == 1 else math.inf)
        for column, columns in self.blocks(1):
            panel, vectors = self.panel(column, columns), self.vectors(columns)
            for row, rows in self.blocks(0):
                tile = [[code.cell(0, dtype, lanes) for _, lanes in vectors] for _ in range(rows)]
                for k in self.depths(_UNROLL if large and (rows, columns) == self.tile else 1):
                    along = [code.load(panel(k, j), lanes) for j, lanes in vectors]
                    for i, cells in enumerate(tile):
                        across = code.load(self.operand(0, row.plus(i), column, k, 0), 1)
                        for cell, vector in zip(cells, along, strict=True):
                            _multiply_add(code, cell, across, vector)
                for i, cells in enumerate(tile):
                    for cell, (j, _) in zip(cells, vectors, strict=True):
                        self.finish(row.plus(i), column.plus(j), code.get(cell))

    def dots(self) -> None:
        """Keep one dot product per register, then fold a vector's worth of them into one vector of outputs."""
        code, dtype, width = self.code, self.step.out.dtype, self.width
        for column, columns in self.blocks(1):
            for row, _ in self.blocks(0):
                cells = [code.cell(0, dtype, width) for _ in range(columns)]
                for k, lanes in code.chunks(self.product.depth, width):
                    across = self.padded(self.operand(0, row, column, k, 1), lanes)
                    for j, cell in enumerate(cells):
                        _multiply_add(
                            code, cell, across, self.padded(self.operand(1, row, column.plus(j), k, 1), lanes)
                        )
                sums = [code.get(cell) for cell in cells]
                for _ in range(width.bit_length() - 1):
                    pairs = zip(sums[::2], [*sums[1::2], sums[-1]], strict=False)
                    span = sums[0].lanes * (2 if len(sums) > 1 else 1)
                    halves = [[code.shuffle(*pair, range(odd, span, 2)) for odd in (0, 1)] for pair in pairs]
                    sums = [compute(code, "add", half, dtype) for half in halves]
                self.finish(row, column, code.shuffle(sums[0], sums[0], range(columns)))

    def padded(self, address: Address, lanes: int) -> Register:
        """A whole vector: `lanes` elements, then zeros."""
        part = self.code.load(address, lanes)
        zeros = self.code.literal(0, part.dtype, lanes)
        return self.code.shuffle(part, zeros, [min(lane, lanes) for lane in range(self.width)])


def build_product(frame: Frame, steps: Sequence[Step], scratch: Buffer | None, target: Target) -> None:
    """The loops of a group that starts with a matmul."""
    nest = _Nest(frame, steps, scratch, target)
    for _ in frame.code.nest(nest.batch, nest.step.out.shape, nest.axes, nest.divided):
        nest.dots() if nest.product.dot else nest.tiles()

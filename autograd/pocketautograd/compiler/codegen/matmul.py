"""The register-tiled loops of a matrix product, as `passes/tiling.py` planned them."""

import math
from collections.abc import Callable, Iterator, Sequence

from pocketautograd.compiler.codegen.arithmetic import compute
from pocketautograd.compiler.codegen.body import Frame, Position, transpose
from pocketautograd.compiler.codegen.code import Address, Builder, Index, Register, axis_to_divide
from pocketautograd.compiler.passes.steps import Buffer, Product, Step
from pocketautograd.compiler.passes.tiling import extent, tile_shape
from pocketautograd.compiler.target import Target

_UNROLL, _LARGE = 4, 2**17  # terms in each turn of the loop, from so many multiply-adds in all
_LARGE_ROW = 2**12  # the same, for one row on a small core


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
        self.rows, self.columns = extent(self.step, self.product.row_axis), extent(self.step, self.product.lane_axis)
        self.batch, self.outer = [Index()] * len(self.step.out.shape), [Index()] * len(self.product.outer)
        self.tile = (1, self.width) if self.product.dot else tile_shape(self.step, target)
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

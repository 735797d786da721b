"""The work of a group's steps at one position of its loop."""

from collections.abc import Sequence
from typing import NamedTuple

from pocketautograd.compiler.codegen.arithmetic import compute
from pocketautograd.compiler.codegen.code import Address, Builder, Index, Register
from pocketautograd.compiler.passes.steps import Constant, Positions, Step, View
from pocketautograd.dtypes import INT64


class Frame(NamedTuple):
    """A kernel under construction, and the parameter that holds each stored buffer."""

    code: Builder
    parameters: dict[object, int]


class Position:
    """The elements at `point`, and at the `lanes` - 1 positions after it along `axis`."""

    def __init__(self, frame: Frame, point: Sequence[Index], axis: int | None, lanes: int) -> None:
        self.code, self.parameters = frame
        self.point, self.axis, self.lanes = point, axis, lanes
        self.values: dict[View, Register] = {}

    def _place(self, view: View, offsets: Register | None) -> tuple[Register | None, int, int]:
        code = self.code
        base, offset = code.locate(self.point, view.strides)
        stride = view.strides[self.axis] if self.axis is not None and self.lanes > 1 else 0
        if offsets is not None:
            offsets = code.cast(offsets, code.index_dtype)
            base = offsets if base is None else code.op("add", base, offsets)
            if base.lanes > 1 and stride:
                base, stride = code.op("add", base, code.ramp(stride, self.lanes)), 0
        return base, offset + view.offset, stride

    def address(self, view: View, offsets: Register | None = None) -> Address:
        return Address(self.parameters[view.source], *self._place(view, offsets))

    def read(self, view: View, offsets: Register | None = None) -> Register:
        code = self.code
        if isinstance(view.source, Constant):
            return code.literal(view.source.value, view.dtype)
        if isinstance(view.source, Positions):
            base, offset, stride = self._place(view, offsets)
            first = code.literal(offset, code.index_dtype) if base is None else code.op("add", base, offset)
            return code.cast(code.op("add", first, code.ramp(stride, self.lanes)) if stride else first, INT64)
        if offsets is not None:
            return code.load(self.address(view, offsets), self.lanes)
        if view not in self.values:
            self.values[view] = code.load(self.address(view), self.lanes)
        return self.values[view]

    def write(self, view: View, value: Register) -> None:
        if view.source in self.parameters:
            self.code.store(self.address(view), value, self.lanes)
        self.values[view] = value

    def run(self, steps: Sequence[Step]) -> None:
        """Do elementwise steps, gathers and scatters."""
        for step in steps:
            if step.op == "gather":
                self.write(step.out, self.read(step.inputs[0], self.read(step.inputs[1])))
            elif step.op.startswith("scatter"):
                value, offsets = map(self.read, step.inputs)
                if step.op == "scatter_add":
                    value = compute(self.code, "add", [self.read(step.out, offsets), value], value.dtype)
                self.code.store(self.address(step.out, offsets), value, self.lanes)
                self.values = {view: x for view, x in self.values.items() if view.source is not step.out.source}
            else:
                self.write(step.out, compute(self.code, step.op, [*map(self.read, step.inputs)], step.out.dtype))


def transpose(code: Builder, source: Address, destination: Address, rows: int, columns: int, lanes: int) -> None:
    """Copy a matrix into its transpose, by square blocks in registers. Each address's `stride` is that of its rows."""
    side = 1 << min(rows, columns, lanes).bit_length() - 1

    def start(index: Index, extent: int) -> Index:
        if index.counter is None or extent % side == 0:
            return index
        last = extent - side  # the last block overlaps the one before it
        return Index(code.op("select", code.op("lt", index.counter, last), index.counter, last))

    def at(matrix: Address, row: Index, column: Index) -> Address:
        base, offset = code.locate([Index(matrix.base, matrix.offset), row, column], [1, matrix.stride, 1])
        return Address(matrix.parameter, base, offset, 1)

    with code.loop(rows + -rows % side, side) as i, code.loop(columns + -columns % side, side) as j:
        row, column = start(i, rows), start(j, columns)
        block = [code.load(at(source, row.plus(k), column), side) for k in range(side)]
        for bit in (1 << stage for stage in range(side.bit_length() - 1)):
            low = [side + lane - bit if lane & bit else lane for lane in range(side)]
            high = [side + lane if lane & bit else lane + bit for lane in range(side)]
            block = [code.shuffle(block[k & ~bit], block[k | bit], high if k & bit else low) for k in range(side)]
        for k, vector in enumerate(block):
            code.store(at(destination, column.plus(k), row), vector, side)

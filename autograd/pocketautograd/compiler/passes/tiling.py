"""How a matrix product is vectorised: along which axis, in tiles of what size, and with what copies."""

import math
from collections.abc import Callable, Sequence

from pocketautograd.compiler.passes.steps import Buffer, Product, Step, View
from pocketautograd.compiler.target import Target
from pocketautograd.dtypes import DType, Shape

_LEVEL_1 = 32 * 1024  # bytes of cache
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


def extent(step: Step, axis: int | None) -> int:
    """The length of an axis of the product; None stands for one of length 1."""
    return 1 if axis is None else step.out.shape[axis]


def tile_shape(step: Step, target: Target) -> tuple[int, int]:
    """The rows and columns of outputs that are kept in registers."""
    width = target.width(step.out.dtype)
    rows, columns = extent(step, step.detail.row_axis), extent(step, step.detail.lane_axis)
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
    tile_rows, panel = tile_shape(step, target)
    spread_out = product.depth * product.depth_strides[1] * dtype.itemsize > _LEVEL_1
    reused = extent(step, product.row_axis) > 3 * tile_rows and product.depth_strides[1] > panel
    if step.inputs[1].strides[product.lane_axis] != 1 or (spread_out and reused):
        return Buffer(product.depth * (panel + -panel % target.width(dtype)), dtype)
    return None

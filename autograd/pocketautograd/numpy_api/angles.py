"""Angles and lengths in the plane."""

import math
from typing import Any

import numpy as np

from pocketautograd.custom import Context, Function
from pocketautograd.dtypes import FLOAT32
from pocketautograd.functions import where
from pocketautograd.numpy_api.arithmetic import isinf, signbit
from pocketautograd.numpy_api.operands import ufunc
from pocketautograd.tensor import Tensor

ufunc(np.deg2rad, np.radians, floats=True)(lambda x: x * (math.pi / 180))
ufunc(np.rad2deg, np.degrees, floats=True)(lambda x: x * (180 / math.pi))


@ufunc(np.hypot, floats=True)
def hypot(x: Tensor, y: Tensor) -> Tensor:
    """Operands whose squares would leave the dtype's range are scaled by a power of two, which rounds nothing."""
    larger, bits = abs(x.detach()).maximum(abs(y.detach())), int(np.finfo(x.dtype).maxexp)
    bound, factor = 2.0 ** (bits * 2 // 5), 2.0 ** (bits * 7 // 10)
    scale = where(larger > bound, 1 / factor, where(larger < 1 / bound, factor, x._like(1)))
    length = ((x * scale).square() + (y * scale).square())._length() / scale
    return where(isinf(x) | isinf(y), math.inf, length)


def _first_octant(slope: Tensor) -> Tensor:
    """arctan from 0 to 1, by Taylor's series about the nearer end."""
    upper = slope > math.tan(math.pi / 8)
    t = where(upper, (slope - 1) / (slope + 1), slope)
    square, series = t * t, t._like(0)
    for k in range(8 if t.dtype == FLOAT32 else 20, 0, -1):
        series = (series + (-1) ** k / (2 * k + 1)) * square
    angle = t + t * series
    return where(upper, angle + math.pi / 4, angle)


class Arctan2(Function):
    """The angle is found in the first octant, and mirrored into its own."""

    @staticmethod
    def forward(ctx: Context, y: Tensor, x: Tensor) -> Tensor:
        ctx.save_for_backward(y, x)
        rise, run = abs(y), abs(x)
        smaller, larger = rise.minimum(run), rise.maximum(run)
        diagonal = rise == run  # both may be zero, or infinite
        angle = _first_octant(where(diagonal, larger.sign(), smaller) / where(diagonal, 1, larger))
        angle = where(rise > run, math.pi / 2 - angle, angle)
        angle = where(signbit(x), math.pi - angle, angle)
        return where(signbit(y), -angle, angle)

    @staticmethod
    def backward(ctx: Context, g: Tensor) -> tuple[Tensor, Tensor]:
        y, x = ctx.saved_tensors
        length = hypot(y, x)
        flat = (length == 0) | isinf(length)
        length = where(flat, 1, length)
        return g * (where(flat, 0, x) / length / length), -g * (where(flat, 0, y) / length / length)


def _other_side(x: Tensor) -> Tensor:
    """Of a right triangle whose hypotenuse is 1."""
    return ((1 - x) * (1 + x)).sqrt()


arctan2: Any = ufunc(np.arctan2, floats=True)(lambda y, x: Arctan2.apply(y, x))
ufunc(np.arctan, floats=True)(lambda x: arctan2(x, 1))
ufunc(np.arcsin, floats=True)(lambda x: arctan2(x, _other_side(x)))
ufunc(np.arccos, floats=True)(lambda x: arctan2(_other_side(x), x))

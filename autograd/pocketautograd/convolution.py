"""The convolution primitive, on images [n, height, width, channels] and kernels [height, width, channels, outputs].

Both of its gradients are convolutions too. Along each axis, either the stride or the dilation is 1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pocketautograd.dtypes import Array, DType, Shape
from pocketautograd.primitives import SPREAD, Primitive
from pocketautograd.tensor import Tensor

type Pair = tuple[int, int]

_UNFOLDED = 2**19  # elements that NumPy may copy at a time


def convolve(x: Tensor, kernel: Tensor, stride: Pair = (1, 1), dilation: Pair = (1, 1)) -> Tensor:
    """The product of `kernel` with each window that lies wholly inside `x`: [n, rows, columns, outputs]."""
    x, kernel = x._pair(kernel)
    return x._apply(CONVOLVE, kernel, stride=stride, dilation=dilation)


def framed(x: Tensor, before: Sequence[int], shape: Shape) -> Tensor:
    """`x` inside zeros of `shape`, `before` so many of them on each axis. What doesn't fit is cut off."""
    if any(start + size > room for start, size, room in zip(before, x.shape, shape, strict=True)):
        x = x[tuple(slice(room - start) for start, room in zip(before, shape, strict=True))]
    spans = tuple(range(start, start + size) for start, size in zip(before, x.shape, strict=True))
    return x if x.shape == shape else x._apply(SPREAD, spans=spans, shape=shape)


def _reach(kernel: Any, dilation: Pair) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(kernel.shape, dilation, strict=False)]


def _result(x: Any, kernel: Any, stride: Pair, dilation: Pair) -> tuple[Shape, DType]:
    sides = zip(x.shape[1:3], _reach(kernel, dilation), stride, strict=True)
    return (x.shape[0], *((size - reach) // step + 1 for size, reach, step in sides), kernel.shape[3]), x.dtype


def _forward(x: Array, kernel: Array, stride: Pair, dilation: Pair) -> Array:
    windows = np.moveaxis(sliding_window_view(x, tuple(_reach(kernel, dilation)), (1, 2)), 3, 5)
    windows = windows[:, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    result, kernel = np.empty(*_result(x, kernel, stride, dilation)), np.ascontiguousarray(kernel)
    batch = max(_UNFOLDED // max(windows[:1].size, 1), 1)
    for start in range(0, len(x), batch):
        result[start : start + batch] = np.tensordot(windows[start : start + batch], kernel, 3)
    return result


def _image_rule(g: Tensor, y: Tensor, x: Tensor, kernel: Tensor, stride: Pair, dilation: Pair) -> Tensor:
    """Each place within a stride becomes a channel of its own, so that no zeros are put between the rows of `g`."""
    (height, width, channels, outputs), (down, across), n = kernel.shape, stride, len(g)
    rows, columns = -(-height // down), -(-width // across)
    phases = framed(kernel, (0,) * 4, (rows * down, columns * across, channels, outputs))
    phases = phases.reshape(rows, down, columns, across, channels, outputs)[::-1, :, ::-1].transpose(0, 2, 5, 1, 3, 4)
    top, left = (rows - 1) * dilation[0], (columns - 1) * dilation[1]
    g = framed(g, (0, top, left, 0), (n, g.shape[1] + 2 * top, g.shape[2] + 2 * left, outputs))
    packed = convolve(g, phases.reshape(rows, columns, outputs, -1), dilation=dilation)
    _, rows, columns, _ = packed.shape
    spread = packed.reshape(n, rows, columns, down, across, channels).transpose(0, 1, 3, 2, 4, 5)
    return framed(spread.reshape(n, rows * down, columns * across, channels), (0,) * 4, x.shape)


def _kernel_rule(g: Tensor, y: Tensor, x: Tensor, kernel: Tensor, stride: Pair, dilation: Pair) -> Tensor:
    """The channels are the batch, the batch is summed over, and `g` is the kernel."""
    height, width = ((g.shape[i + 1] - 1) * stride[i] + reach for i, reach in enumerate(_reach(kernel, dilation)))
    seen = x[:, :height, :width].transpose(3, 1, 2, 0)
    return convolve(seen, g.transpose(1, 2, 0, 3), dilation, stride).transpose(1, 2, 0, 3)


CONVOLVE = Primitive("convolve", _forward, _result, (_image_rule, _kernel_rule).__getitem__)

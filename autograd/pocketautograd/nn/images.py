"""Layers for images: [n, channels, height, width] as in PyTorch, or one image with no batch axis."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pocketautograd.convolution import Pair, convolve, framed
from pocketautograd.functions import arange, where
from pocketautograd.nn.init import require_sizes, uniform
from pocketautograd.nn.module import Module, Parameter
from pocketautograd.seeding import Seed, source
from pocketautograd.tensor import Tensor


class Conv2d(Module):
    """A convolution whose weight is [out_channels, in_channels, height, width]. `padding` may be "same" or "valid"."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] | str = 0,
        *,
        bias: bool = True,
        seed: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        require_sizes(in_channels=in_channels, out_channels=out_channels)
        self.kernel_size, self.stride = _pair("kernel_size", kernel_size), _pair("stride", stride)
        if padding == "same" and self.stride != (1, 1):
            raise ValueError(f"padding='same' needs a stride of 1, not {stride}")
        self.padding = "same" if padding == "same" else _pair("padding", 0 if padding == "valid" else padding, 0)
        """Rows and columns of zeros on each side, or "same"."""
        weight, offset = uniform(source(seed), in_channels * math.prod(self.kernel_size), out_channels)
        self.weight = Parameter(np.ascontiguousarray(weight.T, dtype).reshape(out_channels, -1, *self.kernel_size))
        """[out_channels, in_channels, kernel height, kernel width]."""
        self.bias = Parameter(offset.astype(dtype)) if bias else None
        """[out_channels], or None."""

    def forward(self, x: Tensor) -> Tensor:
        """From [n, in_channels, height, width] to [n, out_channels, rows, columns]; n may be left out."""
        if x.ndim not in (3, 4) or x.shape[-3] != self.weight.shape[1]:
            raise ValueError(f"{self!r} needs [n, {self.weight.shape[1]}, height, width], not {list(x.shape)}")
        if x.ndim == 3:
            return self(x.unsqueeze(0)).squeeze(0)
        extra = [size - 1 for size in self.kernel_size] if self.padding == "same" else [2 * p for p in self.padding]
        n, channels, height, width = x.shape
        sides = _sides(self, (height + int(extra[0]), width + int(extra[1])))
        x = framed(x.transpose(0, 2, 3, 1), (0, *(int(size) // 2 for size in extra), 0), (n, *sides, channels))
        y = convolve(x, self.weight.transpose(2, 3, 1, 0), self.stride)
        return (y if self.bias is None else y + self.bias).transpose(0, 3, 1, 2)

    def __repr__(self) -> str:
        outputs, inputs, *_ = self.weight.shape
        return f"Conv2d({inputs}, {outputs}, {self.kernel_size}, stride={self.stride}, padding={self.padding!r})"


class _Pool(Module):
    def __init__(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
    ) -> None:
        self.kernel_size, self.padding = _pair("kernel_size", kernel_size), _pair("padding", padding, 0)
        self.stride = self.kernel_size if stride is None else _pair("stride", stride)
        """Rows and columns from one window to the next."""
        if any(2 * margin > size for margin, size in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(f"the padding {padding} is more than half of the kernel_size {kernel_size}")

    def _windows(self, x: Tensor, fill: float) -> Tensor:
        """[n, rows, kernel height, columns, kernel width, channels], with `fill` as the padding."""
        if x.ndim not in (3, 4) or x.dtype.kind != "f":
            raise ValueError(f"{self!r} needs floats [n, channels, height, width], not {x.dtype} {list(x.shape)}")
        x, (top, left) = x.reshape(-1, *x.shape[-3:]).transpose(0, 2, 3, 1), self.padding
        n, height, width, channels = x.shape
        sides = _sides(self, (height + 2 * top, width + 2 * left))
        if top or left:
            inside = np.pad(np.ones((height, width, 1), bool), [(top, top), (left, left), (0, 0)])
            x = where(inside, framed(x, (0, top, left, 0), (n, *sides, channels)), fill)
        rows, columns = (
            np.arange(0, side - size + 1, step)[:, None] + np.arange(size)
            for side, size, step in zip(sides, self.kernel_size, self.stride, strict=True)
        )
        if self.stride == self.kernel_size:
            return x[:, : rows.size, : columns.size].reshape(n, *rows.shape, *columns.shape, channels)
        return x[:, rows][:, :, :, columns]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.kernel_size}, stride={self.stride}, padding={self.padding})"


class MaxPool2d(_Pool):
    """The largest value in each window. Of equal ones, the first gets the gradient."""

    def forward(self, x: Tensor) -> Tensor:
        """From [n, channels, height, width] to [n, channels, rows, columns]; n may be left out."""
        windows, (height, width) = self._windows(x, -math.inf), self.kernel_size
        places = arange(height * width, dtype=np.float32).reshape(height, 1, width, 1)
        values = windows.detach()
        beaten = (values != values.max((2, 4), keepdims=True)) & (values == values)
        first = where(beaten, math.inf, places).min((2, 4), keepdims=True)
        return _channels_first(where(places == first, windows, 0).sum((2, 4)), x)


class AvgPool2d(_Pool):
    """The mean of each window, in which padding counts as zeros."""

    def forward(self, x: Tensor) -> Tensor:
        """From [n, channels, height, width] to [n, channels, rows, columns]; n may be left out."""
        return _channels_first(self._windows(x, 0).mean((2, 4)), x)


def _channels_first(y: Tensor, like: Tensor) -> Tensor:
    return y.transpose(0, 3, 1, 2).reshape(*like.shape[:-2], *y.shape[1:3])


def _sides(layer: Conv2d | _Pool, sides: Pair) -> Pair:
    if any(side < size for side, size in zip(sides, layer.kernel_size, strict=True)):
        raise ValueError(f"{layer!r} doesn't fit into an image of {sides[0]} by {sides[1]}, padding included")
    return sides


def _pair(name: str, value: object, low: int = 1) -> Pair:
    sizes: list[Any] = list(value) if isinstance(value, tuple | list) else [value] * 2
    if len(sizes) != 2 or not all(isinstance(size, int | np.integer) and size >= low for size in sizes):
        raise ValueError(f"{name} must be one or two whole numbers, at least {low}; got {value!r}")
    return int(sizes[0]), int(sizes[1])

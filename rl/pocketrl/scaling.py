"""Running statistics, so that one set of defaults serves observations and rewards of any size."""

import numpy as np

from pocketautograd import Tensor, maximum, nn, ones, where, zeros
from pocketrl.state import Part


class Scaling(nn.Module):
    """`(x - shift) * scale` for `x` of shape [n, *shape]. It starts as the identity."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shift = zeros(shape)
        self.scale = ones(shape)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.shift) * self.scale

    def undo(self, x: Tensor) -> Tensor:
        """The inverse."""
        return x / self.scale + self.shift


class Moments(Part):
    """The mean and variance of everything seen so far, by Welford's method, in float64."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count = zeros((), np.float64)
        self.mean = zeros(shape, np.float64)
        self.squares = zeros(shape, np.float64)

    def add(self, values: Tensor, valid: Tensor | None = None) -> None:
        """Take in the rows of `values` [n, *shape] for which `valid` [n] is true, or all of them."""
        x = values.astype(np.float64)
        self.count += len(x) if valid is None else valid.sum()
        deviation = x - self.mean
        if valid is not None:
            deviation = where(valid.reshape(-1, *[1] * (x.ndim - 1)), deviation, 0)
        self.mean += deviation.sum(axis=0) / maximum(self.count, 1)
        self.squares += (deviation * (x - self.mean)).sum(axis=0)

    def variance(self) -> Tensor:
        """Of each entry; 0 before any is seen."""
        return maximum(self.squares, 0) / maximum(self.count, 1)

    def standardise(self, scaling: Scaling) -> None:
        """Set `scaling` to give mean 0 and variance 1."""
        rounding = 1e-6 * self.mean.abs() + 1e-12  # differences below this are float32's noise, not the world's
        scaling.shift.assign(self.mean)
        scaling.scale.assign(1 / (self.variance().sqrt() + rounding))

    def magnitude(self) -> Tensor:
        """The root mean square; 1 before any is seen."""
        return where(self.count > 0, (self.variance() + self.mean * self.mean).sqrt(), 1)

"""An MLP in 32-bit integer arithmetic, with weights of one byte and activations of up to 14 bits.

Each number stands for itself times a scale. Only the inputs, the outputs and each LayerNorm's root are floats.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pocketautograd import Tensor, maximum, nn
from pocketautograd.dtypes import Array
from pocketautograd.primitives import SUM

HEADROOM = 2.0  # times the largest value that calibration saw
SEGMENTS = 64  # straight pieces, of an activation other than ReLU
DAMPING = 0.01  # of the inputs' mean variance
MOST_COMPENSATED = 2048  # inputs of a layer; compensating takes time with their cube

Stage = Callable[[Tensor], Tensor]


class IntegerMLP(nn.Module):
    """`layers`, with `norms` and `activation` between them, rounded to suit the inputs `x` [n, inputs]."""

    def __init__(self, layers: list[nn.Linear], norms: list[nn.LayerNorm], activation: Stage, x: Array) -> None:
        widest = max(len(layer.weight) for layer in layers)
        self.limit = 2 ** min(13, int(math.log2(2**31 / (255 * widest))))  # of every activation, so no sum overflows
        self.outputs, self.stages = layers[-1].weight.shape[1], list[Stage]()
        scale: Any = HEADROOM * np.maximum(abs(x).max(axis=0), 1) / self.limit
        inverse, self._exact, self._rounded = Tensor(np.float32(1 / scale)), Tensor(x), Tensor(x)
        self._add(lambda x: self._held(x * inverse).astype(np.int32))
        for place, layer in enumerate(layers):
            self._exact = layer(self._exact)
            units, offsets = self._product(layer.weight.numpy() * np.reshape(scale, (-1, 1)))
            if place == len(layers) - 1:
                self._finish(Tensor(np.float32(units)), Tensor(np.float32(offsets)))
                break
            if norms:
                self._rescale(units, offsets, scale := self._scale(math.inf, units))
                units, offsets = self._normalise(norms[place], scale)
            self._rescale(units, offsets, scale := self._scale(_flat_from(activation), units))
            scale = self._activate(activation, scale)
        del self._exact, self._rounded

    def forward(self, x: Tensor) -> Tensor:
        y = x.reshape(-1, x.shape[-1])
        for stage in self.stages:
            y = stage(y)
        return y.reshape(*x.shape[:-1], self.outputs)

    def _add(self, stage: Stage) -> None:
        self.stages.append(stage)
        chunks = [stage(self._rounded[start : start + 64]).numpy() for start in range(0, len(self._rounded), 64)]
        self._rounded = Tensor(np.concatenate(chunks))

    def _held(self, x: Tensor) -> Tensor:
        return x.clip(-self.limit, self.limit - 1)

    def _scale(self, most: float, units: Array) -> float:
        """Of the next activations. It is coarser than that of the sums which they come from."""
        reach = min(HEADROOM * float(abs(self._exact.numpy()).max()), most)
        return max(reach / self.limit, 1.001 * float(abs(units).max()), 1e-30)

    def _product(self, weight: Array) -> tuple[Array, Array]:
        """Add the sums. Returns what each stands for: so many units, plus an offset that makes its mean right."""
        units = np.maximum(abs(weight).max(axis=0), 1e-30) / 127
        whole = _compensated(weight / units, self._rounded.numpy().astype(np.float64))
        # Bytes without a sign, a few in each turn of the loop, take the fewest instructions on a small core.
        group = math.gcd(len(weight), 8)
        stored = Tensor(np.ascontiguousarray(whole.T + 128, np.uint8).reshape(len(units), -1, group))

        def product(x: Tensor) -> Tensor:
            parts = x.reshape(len(x), 1, -1, group)
            first, *rest = (stored[..., i].astype(np.int32) * parts[..., i] for i in range(group))
            return _sum(sum(rest, first))[..., 0] - 128 * _sum(x)

        self._add(product)
        return units, (self._exact.numpy() - units * self._rounded.numpy()).mean(axis=0)

    def _rescale(self, units: Array, offsets: Array, scale: float) -> None:
        shift = min(int(-math.log2(max(abs(units).max() / scale, 1e-9))), 15)
        factor = _narrow(np.clip(units / scale * 2 ** (15 + shift), -32767, 32767))
        offset = _narrow(np.clip(offsets / scale + 0.5, -(2**29), 2**29))

        def rescale(x: Tensor) -> Tensor:  # in two halves, whose products fit in 32 bits
            wide = factor.astype(np.int32)
            return self._held((((x >> 15) * wide + ((x & 32767) * wide >> 15)) >> shift) + offset.astype(np.int32))

        self._add(rescale)

    def _normalise(self, norm: nn.LayerNorm, scale: float) -> tuple[Array, Array]:
        size, self._exact = len(norm.weight), norm(self._exact)
        shift, point = max((size - 1).bit_length() - 2, 0), 2 ** (30 - math.ceil(math.log2(size) / 2))
        least = norm.eps / scale**2 + 2**shift  # the shift drops up to that much of each square

        def normalise(x: Tensor) -> Any:
            centred = x - _sum(x) // size
            variance = _sum(centred * centred >> shift).astype(np.float32) * (2**shift / size) + least
            return centred * (point / variance.sqrt()).astype(np.int32)

        self._add(normalise)
        return norm.weight.numpy().astype(np.float64) / point, norm.bias.numpy()

    def _activate(self, activation: Stage, scale: float) -> float:
        self._exact = activation(self._exact)
        if activation is nn.ACTIVATIONS["relu"]:
            self._add(lambda x: maximum(x, 0))
            return scale
        knots = activation(Tensor(np.linspace(-self.limit, self.limit, SEGMENTS + 1, dtype=np.float32) * scale)).numpy()
        unit, bits = (
            max(float(abs(knots).max()), 1e-30) / (self.limit - 1),
            (2 * self.limit // SEGMENTS).bit_length() - 1,
        )
        table = _narrow(knots / unit)

        def interpolate(x: Tensor) -> Any:
            piece = (x + self.limit) >> bits
            left, right = (side[piece].astype(np.int32) for side in (table[:-1], table[1:]))
            return left + ((right - left) * (x & 2**bits - 1) >> bits)

        self._add(interpolate)
        return float(unit)

    def _finish(self, units: Tensor, offsets: Tensor) -> None:
        self.stages.append(lambda x: x.astype(np.float32) * units + offsets)


def _sum(x: Tensor) -> Tensor:
    """Along the last axis, which stays, and in 32 bits."""
    return x._reduce(SUM, -1, True)


def _narrow(values: Array) -> Tensor:
    return Tensor(np.round(values).astype(np.int16 if abs(values).max() <= 32767 else np.int32))


def _flat_from(activation: Stage) -> float:
    """How far from 0 the function stops changing on both sides, if it does."""
    sizes = 1.1 ** np.arange(60, dtype=np.float32)
    values = activation(Tensor(np.stack([sizes, -sizes]))).numpy()
    flat: Any = (abs(values - values[:, -1:]) < 1e-3).all(axis=0)
    return float(sizes[flat.argmax()]) if flat[:50].any() else math.inf


def _compensated(weight: Array, x: Array) -> Array:
    """`weight` [inputs, outputs] in whole numbers up to 127. Each row's error moves the later rows, so that products
    with `x` [n, inputs] change least (OPTQ; Frantar et al., 2023).
    """
    weight = weight.astype(np.float64)
    if len(weight) > MOST_COMPENSATED:
        return np.round(weight)
    covariance = np.atleast_2d(np.cov(x, rowvar=False, bias=True))
    covariance += np.eye(len(weight)) * (DAMPING * covariance.diagonal().mean() + 1)
    for i, row in enumerate(np.linalg.cholesky(np.linalg.inv(covariance)).T):
        whole = np.clip(np.round(weight[i]), -127, 127)
        weight[i + 1 :] -= np.outer(row[i + 1 :], (weight[i] - whole) / row[i])
        weight[i] = whole
    return weight

"""Random numbers from a counter hash, so that every back end draws the same bits."""

import math
import operator
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from pocketautograd.control import loop
from pocketautograd.dtypes import FLOAT32, INT64
from pocketautograd.functions import arange, as_shape, where
from pocketautograd.modes import is_tracing
from pocketautograd.tensor import Tensor, as_tensor
from pocketautograd.tree import Stateful

_GOLDEN = 0x9E3779B97F4A7C15  # SplitMix64's increment and multipliers (Steele, Lea and Flood, 2014)
_WORD = 2**64


def _mix(z: Tensor) -> Tensor:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


class Generator(Stateful):
    """A stream of random numbers. All of its state is `state`, one uint64.

    Each pair of `seed` and `stream` starts at its own hashed point of a cycle of 2**64 draws.
    With no seed, the operating system picks one.
    """

    def __init__(self, seed: int | None = None, stream: int = 0) -> None:
        self.state = Tensor(np.uint64(0))
        """The position in the stream, a uint64 scalar."""
        self.seed(seed, stream)

    def seed(self, seed: int | None = None, stream: int = 0) -> None:
        """Start again from `seed`, in place, so that compiled code follows."""
        if seed is None and is_tracing():
            raise RuntimeError("under jit one seed would be drawn for ever; make the Generator outside the function")
        number = secrets.randbits(64) if seed is None else operator.index(seed)
        start = _mix(Tensor(np.uint64(number % _WORD)) + _GOLDEN)
        self.state.assign(_mix(start + (operator.index(stream) + 1) * _GOLDEN % _WORD))

    def bits(self, shape: int | Sequence[int] = ()) -> Tensor:
        """Uniform uint64 values."""
        sizes = as_shape(shape)
        count = math.prod(sizes)
        counters = self.state + arange(count, dtype=np.uint64).reshape(sizes) * _GOLDEN
        self.state.assign(self.state + count * _GOLDEN % _WORD)
        return _mix(counters)

    def uniform(self, shape: int | Sequence[int] = (), low: Any = 0.0, high: Any = 1.0) -> Tensor:
        """float32 values from `low` up to `high`; by default in [0, 1)."""
        unit = _unit(self.bits(shape) >> 40)
        if isinstance(low, float) and isinstance(high, float) and (low, high) == (0.0, 1.0):
            return unit
        values: Tensor = unit * (high - low) + low
        return values

    def normal(self, shape: int | Sequence[int] = (), mean: Any = 0.0, std: Any = 1.0) -> Tensor:
        """Gaussian float32 values, by the Box-Muller transform."""
        bits = self.bits(shape)
        radius = (-2 * (1 - _unit(bits >> 40)).log()).sqrt()
        values: Tensor = radius * (2 * math.pi * _unit(bits & 0xFFFFFF)).cos() * std + mean
        return values

    def integers(self, high: Any, shape: int | Sequence[int] = ()) -> Tensor:
        """int64 values from 0 to `high` - 1. `high` may be a tensor, and is at most 2**32."""
        if not isinstance(high, Tensor) and not np.all((np.asarray(high) > 0) & (np.asarray(high) <= 2**32)):
            raise ValueError(f"high must be between 1 and 2**32, not {high}")
        bits, bound = self.bits(shape), as_tensor(high).astype(np.uint64)
        # The top word of bits * bound: no division, and a bias below 2**-32.
        return (((bits >> 32) * bound + ((bits & 0xFFFFFFFF) * bound >> 32)) >> 32).astype(INT64)

    def categorical(self, logits: Tensor) -> Tensor:
        """An index drawn from `softmax(logits)`: shape (..., n) gives (...)."""
        # Gumbel noise is finite here, so a masked logit never wins.
        unit = ((self.bits(logits.shape) >> 41).astype(np.int32).astype(FLOAT32) + 0.5) * 2.0**-23
        return (logits.detach() - (-unit.log()).log()).argmax(-1)

    def choice(self, mask: Tensor) -> Tensor:
        """The index of a true entry, each as likely: shape (..., n) gives (...). A row with none gives 0."""
        return where(mask, (self.bits(mask.shape) >> 33).astype(np.int32), -1).argmax(-1)

    def permutation(self, n: int) -> Tensor:
        """0 to n - 1 in random order, by the Fisher-Yates shuffle."""
        order = arange(n)
        partners = self.integers(arange(n) + 1, n)

        def swap(i: Tensor) -> None:
            j = partners[i]
            order[i] = order[j]
            order[j] = i

        loop(n, swap)
        return order


def _unit(bits: Tensor) -> Tensor:
    """24 random bits as a float32 in [0, 1)."""
    return bits.astype(np.int32).astype(FLOAT32) * 2.0**-24

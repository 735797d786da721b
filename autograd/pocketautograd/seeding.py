"""Random starting values, for weights and experiments. Compiled code draws from a `Generator` instead."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from pocketautograd import shapes
from pocketautograd.dtypes import FLOAT32
from pocketautograd.modes import is_tracing
from pocketautograd.tensor import Tensor

type Seed = int | np.integer | np.random.Generator | None


@cache
def _shared() -> np.random.Generator:
    return np.random.default_rng()


def manual_seed(seed: int) -> None:
    """Make `rand`, `randn` and layers built without a `seed` repeatable from here on."""
    _shared().bit_generator.state = np.random.default_rng(seed).bit_generator.state


def source(seed: Seed) -> np.random.Generator:
    """The random numbers that `seed` stands for."""
    if seed is None and is_tracing():
        raise RuntimeError("under jit one draw would be repeated for ever; use a Generator made outside the function")
    return _shared() if seed is None else np.random.default_rng(seed)


def randn(
    *shape: int | Sequence[int], requires_grad: bool = False, dtype: DTypeLike = FLOAT32, seed: Seed = None
) -> Tensor:
    """Standard normal values."""
    return Tensor(source(seed).normal(size=shapes.sizes(shape)), requires_grad, dtype=dtype)


def rand(
    *shape: int | Sequence[int], requires_grad: bool = False, dtype: DTypeLike = FLOAT32, seed: Seed = None
) -> Tensor:
    """Uniform values in [0, 1)."""
    return Tensor(source(seed).random(shapes.sizes(shape), np.float32), requires_grad, dtype=dtype)

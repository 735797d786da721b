"""Arithmetic on shapes. Programs ask the same few questions over and over, so the answers are cached."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from pocketautograd.dtypes import Shape

type Axes = int | Sequence[int] | None


def sizes(given: tuple[Any, ...]) -> Shape:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    packed = len(given) == 1 and (isinstance(given[0], (tuple, list)) or getattr(given[0], "ndim", 0) == 1)
    return tuple(map(operator.index, given[0] if packed else given))


@lru_cache(maxsize=1024)
def resolved(shape: Shape, wanted: Shape) -> Shape:
    """`wanted` with its -1 worked out, if `shape` can be reshaped into it."""
    result, size = wanted, math.prod(shape)
    if wanted.count(-1) == 1 and (known := -math.prod(wanted)) > 0:
        result = tuple(size // known if n == -1 else n for n in wanted)
    if math.prod(result) != size or min(result, default=0) < 0:
        raise ValueError(f"can't reshape {shape} into {wanted}")
    return result


@lru_cache(maxsize=1024)
def broadcasts(shape: Shape, target: Shape) -> bool:
    """Whether repeating `shape` can fill `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and min(target, default=0) >= 0 and all(n in (1, room) for n, room in pairs)


@lru_cache(maxsize=1024)
def repeated_axes(shape: Shape, target: Shape) -> Shape:
    """The axes of `target` along which broadcasting repeats `shape`."""
    extra = len(target) - len(shape)
    return tuple(axis for axis in range(len(target)) if axis < extra or shape[axis - extra] == 1)


@lru_cache(maxsize=1024)
def reduction(shape: Shape, axis: Axes) -> tuple[Shape, Shape]:
    """The axes to reduce, and the shape left without them."""
    axes = tuple(range(len(shape))) if axis is None else normalize_axis_tuple(axis, len(shape))
    return axes, tuple(size for i, size in enumerate(shape) if i not in axes)

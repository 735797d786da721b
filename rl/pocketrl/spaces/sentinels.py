"""Finds the values, such as -9999, that stand for "no reading", and the range of the real ones.

A sentinel is an input's lowest or highest value, far from all its others. Each input's `extremes` [2, 2, width] are
its lowest reading and its second lowest, each beside the same of its negated readings.
"""

import numpy as np

from pocketautograd import Tensor, concatenate, full, stack, where
from pocketautograd.dtypes import Array

GAP = 4.0  # times the range of the other readings, at least, between them and a sentinel
_FARTHEST, _UNSEEN = 1e150, 1e300


def no_extremes(width: int) -> Tensor:
    """Those of no readings."""
    return full((2, 2, width), _UNSEEN, np.float64)


def assumed_extremes(mean: Array, variance: Array) -> Array:
    """Those of readings that have these moments, and no sentinel."""
    extremes: Array = np.stack([mean, -mean]) - np.multiply.outer([[2], [1]], np.sqrt(variance))
    return extremes


def widened(extremes: Tensor, readings: Tensor, valid: Tensor | None) -> Tensor:
    """`extremes`, with the `valid` [n] rows of the float64 `readings` [n, width] taken in."""
    signed = _signed(readings)
    seen = concatenate([extremes, signed if valid is None else where(valid.reshape(-1, 1, 1), signed, _UNSEEN)])
    first = seen.min(axis=0)
    return stack([first, where(seen > first, seen, _UNSEEN).min(axis=0)])


def is_extreme(extremes: Tensor, readings: Tensor) -> Tensor:
    """Which of `readings` [n, width] are the lowest or the highest of their input."""
    return (_signed(readings.astype(np.float64)) <= extremes[0]).any(axis=1)


def sentinels(extremes: Tensor) -> Tensor:
    """Whether each input's lowest value is one, and whether its highest is: [2, width]."""
    first, second = extremes[0], extremes[1]
    gap, rest, between = second - first, -(second + first[::-1]), -second.sum(axis=0)
    return ((rest > 0) & (gap > GAP * rest)) | ((between > 0) & (gap.min(axis=0) > GAP * between))


def real_range(extremes: Tensor) -> tuple[Tensor, Tensor]:
    """The middle and the radius [width] of the readings that are no sentinels."""
    ends = where(sentinels(extremes), extremes[1], extremes[0])
    return (ends[0] - ends[1]) / 2, -(ends[0] + ends[1]) / 2


def _signed(readings: Tensor) -> Tensor:
    return stack([readings, -readings], axis=1).clip(-_FARTHEST, _FARTHEST)

"""Finds the values, such as -9999, that stand for "no reading", and the range of the real ones.

A sentinel is an input's lowest or highest value, far from all its others. Each input's `extremes` [3, 2, width] are
its lowest reading and its second lowest, each beside the same of its negated readings; and then its doubt of that
range, beside its latest stray.

Once an input has a sentinel, a reading well outside the range of the real ones is a stray. It widens that range only
while strays are frequent and differ, as after a change of level. So a glitch doesn't, nor does a second sentinel.
"""

import numpy as np

from pocketautograd import Tensor, concatenate, full, maximum, stack, when, where
from pocketautograd.dtypes import Array

GAP = 4.0  # times the range of the other readings, at least, between them and a sentinel
MARGIN = 0.25  # of the range of the real readings: what lies further beyond it is a stray
PATIENCE = 16.0  # the doubt at which strays begin to count. Each new one adds 1 to it,
TRUST = 0.05  # and each real reading takes this much away
_FARTHEST, _UNSEEN = 1e150, 1e300


def no_extremes(width: int) -> Tensor:
    """Those of no readings."""
    return concatenate([full((2, 2, width), _UNSEEN, np.float64), full((1, 2, width), 0, np.float64)])


def assumed_extremes(mean: Array, variance: Array) -> Array:
    """Those of readings that have these moments, and no sentinel."""
    ends = np.stack([mean, -mean]) - np.multiply.outer([[2], [1]], np.sqrt(variance))
    return np.concatenate([ends, np.zeros_like(ends[:1])])


def widen(extremes: Tensor, readings: Tensor, valid: Tensor | None) -> None:
    """Take the `valid` [n] rows of the float64 `readings` [n, width] into `extremes`. Most change nothing."""
    signed = _signed(readings)
    signed = signed if valid is None else where(valid.reshape(-1, 1, 1), signed, _UNSEEN)
    news = ((signed < extremes[1]) & (signed != extremes[0])).any() | (extremes[2, 0] > 0).any()
    when(news, lambda: extremes.assign(_widened(extremes, signed)))


def _widened(extremes: Tensor, signed: Tensor) -> Tensor:
    marked, (doubt, latest) = sentinels(extremes), extremes[2]
    ends = where(marked, extremes[1], extremes[0])
    span = -ends.sum(axis=0)
    outside = marked.any(axis=0) & (signed < ends - MARGIN * span)
    strays = outside & where(marked, signed != extremes[0], signed > ends - GAP * span)  # or else it is a sentinel

    value, stray = signed[:, 0], strays.any(axis=1)
    newest = where(stray.any(axis=0), where(stray, value, _UNSEEN).min(axis=0), latest)
    novel = stray & (value != latest)
    real = (value < _UNSEEN) & ~outside.any(axis=1)
    doubt = doubt + (novel & (value != newest)).sum(axis=0) + (newest != latest) - TRUST * real.sum(axis=0)
    doubt = where(marked.any(axis=0), doubt.clip(0, 2 * PATIENCE), 0)
    believed = where((novel & (doubt > PATIENCE)).unsqueeze(1), maximum(signed, ends - span), _UNSEEN)

    seen = concatenate([extremes[:2], where(strays, believed, signed)])
    first = seen.min(axis=0)
    return stack([first, where(seen > first, seen, _UNSEEN).min(axis=0), stack([doubt, newest])])


def is_extreme(extremes: Tensor, readings: Tensor) -> Tensor:
    """Which of `readings` [n, width] are the lowest or the highest of their input, or else beyond its real ones."""
    signed = _signed(readings.astype(np.float64))
    return where(sentinels(extremes), signed < extremes[1], signed <= extremes[0]).any(axis=1)


def sentinels(extremes: Tensor) -> Tensor:
    """Whether each input's lowest value is one, and whether its highest is: [2, width]."""
    first, second = extremes[0], extremes[1]
    gap, rest, between = second - first, -(second + first[::-1]), -second.sum(axis=0)
    return ((rest > 0) & (gap > GAP * rest)) | ((between > 0) & (gap.min(axis=0) > GAP * between))


def real_range(extremes: Tensor) -> tuple[Tensor, Tensor]:
    """The middle and the radius [width] of the readings that are no sentinels."""
    ends = where(sentinels(extremes), extremes[1], extremes[0])
    return (ends[0] - ends[1]) / 2, -(ends[0] + ends[1]) / 2


def least_radius(extremes: Tensor) -> Tensor:
    """A quick lower bound on that radius."""
    return -0.5 * extremes[1].sum(axis=0)


def _signed(readings: Tensor) -> Tensor:
    return stack([readings, -readings], axis=1).clip(-_FARTHEST, _FARTHEST)

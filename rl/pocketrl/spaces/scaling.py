"""Running statistics, so that one set of defaults serves observations and rewards of any size."""

from typing import Any

import numpy as np

from pocketautograd import Stateful, Tensor, arange, concatenate, full, maximum, minimum, ones, when, where, zeros
from pocketautograd.dtypes import Array, DType
from pocketrl.spaces.sentinels import least_radius, no_extremes, real_range, widen

LINEAR = 5.0  # standard deviations; beyond them a feature grows with the logarithm
OUTLIER = 8.0  # standard deviations; a reading beyond them counts for no more in the statistics
RECENCY = 3  # the i-th reading weighs i ** (RECENCY - 1), so that the first ones are soon forgotten
EPOCH = 1.25  # the factor by which the count of readings grows in one epoch
STALE = 10.0  # a spread this many times the range of a whole epoch comes of readings that no longer occur,
STALE_RECENCY = 30  # and they are forgotten this much sooner
IDLE_FLOOR = 0.01  # of the bounds' radius, or of 1: what an input must move by once it has long stood still
OPENING = 16  # the first steps of an episode, before a poor policy has drifted far
NEAR = 2.0  # an input's spread in those steps, times this, is never less than one unit near them
DRIFT = 100.0  # times that spread: bounds that are narrower leave no room for drift
RESTLESS = 0.75  # the share of steps on which an input changes, below which it is often at rest
DROWNED = 2.0  # times the radius of an input's real readings: only a sentinel gives it a larger spread
FAINT = 0.01  # of the idle floor: real readings in a narrower range are taken for noise
CONFIRMED = 5  # a size of reward counts in full once this many rewards have reached it,
UNCONFIRMED = 100.0  # and until then for at most this many times the largest size that has


class Scaling(Stateful):
    """How the networks see observations [n, width], and the reward that a value of 1 stands for."""

    def __init__(self, width: int, dtype: DType) -> None:
        self.shift, self.scale = zeros(width, dtype), ones(width, dtype)
        self.anchor, self.zoom = zeros(width, dtype), zeros(width, dtype)
        self.tail, self.unit = full((), 1.0), full((), 1.0)
        self.others: dict[str, Scaling] = {}  # of images, sets and the changes between frames

    def __call__(self, obs: Tensor) -> Tensor:
        z = ((obs - self.shift) * self.scale).astype(np.float32)
        excess = self.tail * (z.abs() - (LINEAR - 1)).clip(1, 1e30).log()
        detail = ((obs - self.anchor) * self.zoom).astype(np.float32).clip(-NEAR, NEAR)
        return z.clip(-LINEAR, LINEAR) + where(z < 0, -excess, excess) + detail

    def linear(self, pixels: Tensor) -> Tensor:
        """The same without the logarithm, which is slow, for bytes, which have no far outliers."""
        z = (pixels.astype(np.float32) - self.shift) * self.scale
        return z * (1 / 16) + z.clip(-LINEAR, LINEAR) * (15 / 16)

    def members(self) -> dict[str, Any]:
        linear = {"shift": self.shift, "scale": self.scale, "anchor": self.anchor, "zoom": self.zoom}
        return linear | {"tail": self.tail, "unit": self.unit, "others": self.others}


def _weight(total: Tensor, count: Tensor | int, stale: Tensor | None) -> Tensor:
    """Of each of the latest `count` readings, among a `total` that includes them."""
    if stale is None:
        return 1 / maximum(total, 1)
    return where(stale, *(recency / maximum(total + (recency - 1) * count, 1) for recency in (STALE_RECENCY, RECENCY)))


class Moments(Stateful):
    """A running mean and variance, in float64."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.mean, self.variance = zeros((), np.float64), zeros(shape, np.float64), zeros(shape, np.float64)

    def add(self, deviation: Tensor, count: Tensor | int, stale: Tensor | None = None) -> Tensor:
        """Take in `count` rows' `deviation` from the mean; any other rows are zeros. Returns their joint weight.

        With `stale`, later rows weigh more, and most of all in the columns where it is true.
        """
        self.count += count
        each = _weight(self.count, count, stale)
        step = each * deviation.sum(axis=0)
        spread = (1 - each * count) * self.variance + each * (deviation * deviation).sum(axis=0) - step * step
        self.mean += step
        self.variance.assign(maximum(spread, 0))
        return each * count

    def members(self) -> dict[str, Any]:
        return {"count": self.count, "mean": self.mean, "variance": self.variance}


class ObservationStatistics(Stateful):
    """Each input's mean and spread, which neither a glitch nor a long rest misleads. `radius` is of its bounds."""

    def __init__(self, radius: Array, dtype: DType) -> None:
        self.moments, self.opening, self._radius = Moments(radius.shape), Moments(radius.shape), radius
        self.previous, self.changes, self.jump = (zeros(radius.shape, np.float64) for _ in range(3))
        self.idle = ones(radius.shape, np.float64)  # the weight of the readings from before its first change
        self.low, self.high = zeros(radius.shape, dtype), zeros(radius.shape, dtype)  # in this epoch
        self.reach = zeros(radius.shape, dtype)  # half the range of the epoch before
        self.stale, self.extremes = zeros(radius.shape, bool), no_extremes(len(radius))
        self.epoch_end, self._smallest = zeros((), np.float64), 1e-37 if dtype == np.float32 else 1e-150
        self._floor, self._rounding = IDLE_FLOOR * np.minimum(radius, 1), 4 * float(np.finfo(dtype).eps)

    def add(self, obs: Tensor, age: Tensor, valid: Tensor | None = None, suspect: Tensor | None = None) -> None:
        """Take in the `valid` [n] rows of `obs` [n, width], which come `age` [n] steps into their episodes.

        If they are differences, the `suspect` [n, width] ones may come of a sentinel.
        """
        moments, x = self.moments, obs.astype(np.float64)
        widen(self.extremes, x if suspect is None else where(suspect, 0, x), valid)
        first = x[0 if valid is None else valid.argmax()]
        for tensor in (moments.mean, self.opening.mean, self.previous):
            tensor.assign(where(moments.count == 0, first, tensor))
        limit = where(self.changes > 0, OUTLIER * self.spread(), 1e150)
        deviation, jump = ((x - origin).clip(-limit, limit) for origin in (moments.mean, self.previous))
        if valid is not None:
            deviation, jump = (where(valid.unsqueeze(1), part, 0) for part in (deviation, jump))
        young = age < OPENING if valid is None else valid & (age < OPENING)
        early = where(young.unsqueeze(1), (x - self.opening.mean).clip(-limit, limit), 0)
        stale = self._stale(obs if valid is None else where(valid.unsqueeze(1), obs, self.low))
        when(young.any(), lambda: self.opening.add(early, young.sum(), stale))
        weight = moments.add(deviation, len(x) if valid is None else valid.sum(), stale)
        changed = (jump != 0).astype(np.float64).sum(axis=0)
        self.changes += changed
        recency = where(stale, STALE_RECENCY, RECENCY)
        each = recency / maximum(self.changes + (recency - 1) * changed, 1)
        self.jump += each * ((jump * jump).sum(axis=0) - changed * self.jump)
        awake = (self.idle < 1e-30) | (moments.count <= OPENING * len(x))  # a rest that short says nothing
        self.idle.assign(where(self.changes > 0, where(awake, 0, self.idle * (1 - weight)), 1))
        self.previous.assign(first if valid is None else where(valid.any(), first, self.previous))

    def _stale(self, obs: Tensor) -> Tensor:
        """Which inputs have long kept to a range that is far narrower than their spread, as after a change of level."""

        def next_epoch() -> None:
            self.reach.assign(self.high / 2 - self.low / 2)
            self.epoch_end.assign(EPOCH * self.moments.count + OPENING)
            for bound in (self.low, self.high):
                bound.assign(self.previous)

        when(self.moments.count >= self.epoch_end, next_epoch)
        self.low.assign(minimum(self.low, obs.min(axis=0)))
        self.high.assign(maximum(self.high, obs.max(axis=0)))
        recent = where(self.stale, 1, 2 * STALE) * maximum(self.reach, self.high / 2 - self.low / 2).astype(np.float64)
        self.stale.assign((self.reach > 0) & (maximum(self.moments.variance, self.jump / 4) > recent * recent))
        return self.stale

    def entrench(self, factor: float) -> None:
        """Count the readings so far that many times, so that later ones move the scaling more slowly."""
        for count in (self.moments.count, self.opening.count, self.changes, self.epoch_end):
            count *= factor

    def spread(self) -> Tensor:
        """The standard deviation, but at least half of what the input moves by when it moves, as a rare flag does."""
        return maximum(maximum(self.moments.variance, self.jump / 4).sqrt(), self._least())

    def _least(self) -> Tensor:
        return maximum(self._floor * self.idle * self.idle, self._rounding * self.moments.mean.abs())

    def publish(self, scaling: Scaling) -> None:
        """Set `scaling` to standardise. An input that has never changed has taught nothing, and is left out.

        A poor policy can drift so far that the states where episodes start all look alike, and then never improves.
        So an input with room to drift gets a bounded second term, which keeps those states apart. One that rests
        and then leaps by more than its spread, as a contact force does, isn't drifting, and would only be made louder.

        Beside a frequent sentinel, all the real readings look alike too. The second term then spans their range, and
        the first serves as a flag.
        """
        scaling.shift.assign(self.moments.mean)
        scaling.scale.assign(where(self.changes > 0, 1 / maximum(self.spread(), self._smallest), 0))
        near = NEAR * self.opening.variance.sqrt()
        flickers = (self.changes < RESTLESS * self.moments.count) & (self.jump > self.moments.variance)
        drifts = (near > maximum(self._least(), 1e-30)) & (DRIFT * near < self._radius) & ~flickers
        scaling.anchor.assign(self.opening.mean)
        scaling.zoom.assign(where(drifts, maximum(1 / near - scaling.scale, 0), 0))
        scaling.tail.assign(1)
        when((least_radius(self.extremes) * scaling.scale < 1 / DROWNED).any(), lambda: self._span_real(scaling))

    def _span_real(self, scaling: Scaling) -> None:
        middle, radius = real_range(self.extremes)
        audible = radius > maximum(
            self._floor * maximum(self.idle * self.idle, FAINT), OUTLIER * self._rounding * middle.abs()
        )
        over_range = where(audible, NEAR * (1 / radius - DROWNED * scaling.scale), 0)
        scaling.anchor.assign(where(over_range > scaling.zoom, middle, scaling.anchor))
        scaling.zoom.assign(maximum(over_range, scaling.zoom))

    def members(self) -> dict[str, Any]:
        moves = {"previous": self.previous, "changes": self.changes, "jump": self.jump, "idle": self.idle}
        epoch = {"low": self.low, "high": self.high, "reach": self.reach, "end": self.epoch_end, "stale": self.stale}
        return self.moments.members() | moves | {"epoch": epoch, "opening": self.opening, "extremes": self.extremes}


class RewardStatistics(Stateful):
    """The winsorised root mean square of the rewards that aren't 0. So a rare prize is one unit, however rare."""

    def __init__(self) -> None:
        self.count, self.squares, self.largest = zeros((), np.float64), zeros((), np.float64), zeros(CONFIRMED)

    def add(self, reward: Tensor, valid: Tensor | None = None) -> None:
        """Take in the `valid` entries of `reward` [n]. `squares` sums those that aren't among the `largest`."""
        size = reward.abs() if valid is None else where(valid, reward.abs(), 0)
        top, before = size.max(), self.largest.detach()
        self.count += (size > 0).sum()
        self.largest.assign(maximum(before, minimum(concatenate([top.reshape(1), before[:-1]]), top)))
        rest = where(arange(len(size)) == size.argmax(), before[-1], self.confirmed())  # what the top one pushed out
        rest = minimum(size, rest).astype(np.float64)
        self.squares += (rest * rest).sum()

    def confirmed(self) -> Tensor:
        """The least of the largest rewards; 1 before any."""
        return where(self.count > 0, where(self.largest > 0, self.largest, self.largest[0]).min(), 1)

    def unit(self) -> Tensor:
        """The typical size of a reward."""
        size, held = self.confirmed().astype(np.float64), minimum(self.count, CONFIRMED)
        return where(self.count > 0, ((self.squares + held * size * size) / maximum(self.count, 1)).sqrt(), 1)

    def limited(self, reward: Tensor) -> Tensor:
        """`reward`, held within what has been confirmed."""
        limit = UNCONFIRMED * self.confirmed()
        return reward.clip(-limit, limit)

    def members(self) -> dict[str, Any]:
        return {"count": self.count, "squares": self.squares, "largest": self.largest}

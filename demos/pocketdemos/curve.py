"""A learning curve in bounded memory."""

import numpy as np
from numpy.typing import ArrayLike

BINS = 480
SMOOTHING = 0.06  # of the bins in use


class Curve:
    """Values by training step, gathered in bins that double in width as the steps go by."""

    def __init__(self) -> None:
        self._width = 1
        self._step_sums, self._sums, self._counts, self._samples = np.zeros((4, BINS))

    def __len__(self) -> int:
        return int(self._counts.sum())

    def add(self, steps: ArrayLike, values: ArrayLike) -> None:
        """Record `values` at `steps`, which may both be arrays. Values that aren't finite are left out."""
        steps, values = np.atleast_1d(steps), np.atleast_1d(values)
        steps, values = steps[np.isfinite(values)], values[np.isfinite(values)]
        while len(steps) and steps.max() >= self._width * BINS:
            self._widen()
        bins = (steps // self._width).astype(int)
        np.add.at(self._step_sums, bins, steps)
        np.add.at(self._sums, bins, values)
        np.add.at(self._counts, bins, 1)
        self._samples[bins] = values

    def samples(self) -> np.ndarray:
        """Return (step, value) for one value of each bin in use: (bins, 2)."""
        used = self._counts > 0
        return np.column_stack([self._step_sums[used] / self._counts[used], self._samples[used]])

    def means(self) -> np.ndarray:
        """Return (step, mean of the latest values) for each bin in use: (bins, 2)."""
        used = self._counts > 0
        counts = self._counts[used]
        if not len(counts):
            return np.zeros((0, 2))
        window = np.ones(max(round(SMOOTHING * len(counts)), 4))
        # Each bin weighs alike, or the many short episodes of the past would hold the line back.
        sums, weights = (np.convolve(row, window)[: len(counts)] for row in (self._sums[used] / counts, counts > 0))
        return np.column_stack([self._step_sums[used] / counts, sums / weights])

    def _widen(self) -> None:
        self._width *= 2
        self._samples[: BINS // 2] = np.where(self._counts[1::2] > 0, self._samples[1::2], self._samples[::2])
        for totals in (self._step_sums, self._sums, self._counts):
            totals[: BINS // 2] = totals[::2] + totals[1::2]
            totals[BINS // 2 :] = 0

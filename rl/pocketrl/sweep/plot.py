"""A picture of a sweep: the learning curves beside the scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pocketrl.interval import estimate
from pocketrl.loops.plots import draw_seeds, new_figure, rendered
from pocketrl.sweep.trials import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot(title: str, result: Trial, searched: Sequence[Trial] = ()) -> bytes:
    """A PNG of `result`'s learning curves, with its seeds' scores or else those of the `searched` trials."""
    with new_figure((11, 4.6)) as figure:
        figure.suptitle(title)
        left, right = figure.subplots(1, 2, width_ratios=(8, 5))
        left.set_title("While training: each seed, their mean, its 95% interval")
        draw_seeds(left, [(np.linspace(0, result.runs[0].steps, len(x)), np.array(x)) for x in result.curves], "C0")
        _trials(right, searched) if searched else _seeds(right, result)
        right.locator_params("x", integer=True)
    return rendered(figure)


def _seeds(axes: Axes, trial: Trial) -> None:
    mean, low, high = estimate(trial.scores)
    axes.set(title="Return on fresh episodes", xlabel="seed")
    axes.axhline(mean, lw=2)
    if low is not None and high is not None:
        axes.axhspan(low, high, alpha=0.15, lw=0)
    _mark(axes, [run.seed for run in trial.runs], [outcome.score for outcome in trial.outcomes])


def _trials(axes: Axes, trials: Sequence[Trial]) -> None:
    numbers, means = range(1, len(trials) + 1), [None if x.failures else float(np.mean(x.scores)) for x in trials]
    axes.set(title="Each trial, and the best so far", xlabel="trial")
    axes.step(numbers, np.fmax.accumulate(np.array(means, float)), where="post", lw=2)
    _mark(axes, numbers, means)


def _mark(axes: Axes, places: Sequence[int], scores: Sequence[float | None]) -> None:
    """A dot for each score, and a cross on the axis for each failure."""
    axes.plot(places, np.array(scores, float), "o", color="C1")
    failed = [place for place, score in zip(places, scores, strict=True) if score is None]
    axes.plot(failed, [0.02] * len(failed), "x", color="C3", transform=axes.get_xaxis_transform())

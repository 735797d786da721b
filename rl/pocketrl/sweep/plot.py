"""A picture of a sweep: the learning curves beside the scores."""

import io
import math
from collections.abc import Sequence

import numpy as np

from pocketenvs import colours
from pocketenvs.drawing import Area, Canvas
from pocketrl.sweep.interval import estimate
from pocketrl.sweep.trials import Trial

import pygame  # isort: skip  # after pocketenvs.drawing, which silences its greeting

SIZE, SCALE = (960, 440), 1.5
BAND = colours.mix(colours.PANEL, colours.GREEN, 0.22)


class _Axes:
    """A titled panel with a grid, scaled to hold `xs` and `ys`."""

    def __init__(self, canvas: Canvas, area: Area, title: str, label: str, xs: Sequence[float], ys: Sequence[float]):
        canvas.box(area, colours.PANEL, 10)
        canvas.text(title, (area.x + 16, area.y + 22), 14, colours.INK)
        self._inside = inside = Area(area.x + 62, area.y + 48, area.width - 88, area.height - 100)
        margin = 0.05 * (max(ys) - min(ys)) or 0.1 * abs(ys[0]) or 1
        self._x, self._y = (min(xs), max(xs)), (min(ys) - margin, max(ys) + margin)
        canvas.text(label, (inside.centre[0], area.bottom - 16), 12, colours.MUTED, "center")
        for tick in _ticks(*self._y):
            y = self.at(0, tick)[1]
            canvas.line((inside.x, y), (inside.right, y), colours.RAISED)
            canvas.text(_short(tick), (inside.x - 8, y), 12, colours.MUTED, "midright")
        for tick in (tick for tick in _ticks(*self._x) if tick.is_integer()):
            canvas.text(_short(tick), (self.at(tick, 0)[0], inside.bottom + 14), 12, colours.MUTED, "center")

    def at(self, x: float, y: float) -> tuple[float, float]:
        """Where a value is drawn."""
        across = float(np.interp(x, self._x, (self._inside.x, self._inside.right)))
        return across, float(np.interp(y, self._y, (self._inside.bottom, self._inside.y)))


def plot(title: str, result: Trial, searched: Sequence[Trial] = ()) -> bytes:
    """A PNG of `result`'s learning curves, with its seeds' scores or else those of the `searched` trials."""
    canvas = Canvas(pygame.Surface((round(SIZE[0] * SCALE), round(SIZE[1] * SCALE))), SCALE)
    canvas.box(canvas.area, colours.BACKGROUND)
    canvas.text(title, (20, 28), 17, colours.INK, bold=True)
    left, right = Area(16, 54, 560, 370), Area(592, 54, 352, 370)
    _curves(canvas, left, result)
    if searched:
        _trials(canvas, right, searched)
    else:
        _seeds(canvas, right, result)
    png = io.BytesIO()
    pygame.image.save(canvas.surface, png, "plot.png")
    return png.getvalue()


def _curves(canvas: Canvas, area: Area, trial: Trial) -> None:
    curves = trial.curves
    steps = np.linspace(0, trial.runs[0].steps, len(curves[0]) if curves else 2)
    title = "Return while training: each seed, their mean, its 95% interval"
    axes = _Axes(canvas, area, title, "steps", list(steps), [y for curve in curves for y in curve] or [0])
    means = [(x, estimate(column)) for x, column in zip(steps, zip(*curves, strict=True), strict=False)]
    lows = [axes.at(x, mean.low) for x, mean in means if mean.low is not None]
    highs = [axes.at(x, mean.high) for x, mean in means if mean.high is not None]
    if lows:
        canvas.polygon(lows + highs[::-1], BAND)
    for curve in curves:
        canvas.curve([axes.at(x, y) for x, y in zip(steps, curve, strict=True)], colours.STONE)
    canvas.curve([axes.at(x, mean.mean) for x, mean in means], colours.GREEN, bold=True)


def _seeds(canvas: Canvas, area: Area, trial: Trial) -> None:
    mean, low, high = estimate(trial.scores)
    first, last = trial.runs[0].seed - 0.5, trial.runs[-1].seed + 0.5
    span = (mean, mean) if low is None or high is None else (low, high)
    axes = _Axes(canvas, area, "Return on fresh episodes", "seed", (first, last), [*trial.scores, *span])
    (x, top), (right, bottom) = axes.at(first, span[1]), axes.at(last, span[0])
    canvas.box(Area(x, top, right - x, bottom - top), BAND)
    canvas.curve([axes.at(first, mean), axes.at(last, mean)], colours.GREEN, bold=True)
    for run, outcome in zip(trial.runs, trial.outcomes, strict=True):
        _mark(canvas, axes, run.seed, outcome.score)


def _trials(canvas: Canvas, area: Area, trials: Sequence[Trial]) -> None:
    means = [None if trial.failures else float(np.mean(trial.scores)) for trial in trials]
    known = [(number, mean) for number, mean in enumerate(means, 1) if mean is not None]
    numbers, scores = zip(*known, strict=True)
    axes = _Axes(canvas, area, "Each trial, and the best so far", "trial", (0.5, len(trials) + 0.5), scores)
    best = np.maximum.accumulate(scores)
    stairs = zip(np.repeat([*numbers, len(trials) + 0.5], 2)[1:-1], np.repeat(best, 2), strict=True)
    canvas.curve([axes.at(x, y) for x, y in stairs], colours.GREEN, bold=True)
    for number, mean in enumerate(means, 1):
        _mark(canvas, axes, number, mean)


def _mark(canvas: Canvas, axes: _Axes, x: float, score: float | None) -> None:
    if score is None:
        canvas.text("×", axes.at(x, -math.inf), 18, colours.RED, "center", bold=True)
    else:
        canvas.disc(axes.at(x, score), 4, colours.BLUE)


def _ticks(low: float, high: float) -> list[float]:
    """Up to seven round numbers from `low` to `high`."""
    unit = 10.0 ** math.floor(math.log10((high - low) / 6))
    gap = next(unit * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (unit * factor) <= 6)
    return [gap * multiple for multiple in range(math.ceil(low / gap), math.floor(high / gap) + 1)]


def _short(value: float) -> str:
    size, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e3 else (1, "")
    return f"{value / size:g}{suffix}"

"""The window's panels about training: the learning curve, and the small curves of loss and epsilon."""

import math

import numpy as np

from pocketdemos.captions import brief, figure
from pocketdemos.curve import Curve
from pocketdemos.lesson import Lesson
from pocketdemos.widgets import panel
from pocketenvs import CartPole, GridWorld, Pendulum, Snake
from pocketenvs.colours import AMBER, GREEN, INK, MUTED, PANEL, RAISED, TILE, VIOLET, Colour, mix
from pocketenvs.drawing import Area, Canvas

LEAST_RANGE = {Snake: (-1, 10), GridWorld: (-1, 1), CartPole: (0, 100), Pendulum: (-1500, 0)}
"""Returns that the curve always has room for, so that the noise of the first episodes doesn't fill it."""


def ticks(low: float, high: float, most: int) -> list[float]:
    """Round numbers from `low` to `high`, at most `most` steps apart."""
    rough = (high - low) / most
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def draw_learning(canvas: Canvas, area: Area, lesson: Lesson) -> None:
    """Draw returns against steps: single episodes as dots, their running mean as a line."""
    inside = panel(canvas, area, "Learning curve", lesson.measure)
    dots, means = lesson.returns.samples(), lesson.returns.means()
    figures = [
        ("mean return", figure(lesson.mean_return), GREEN),
        ("steps", brief(lesson.agent.steps), INK),
        ("episodes", brief(len(lesson.returns)), INK),
        ("steps a second", brief(lesson.steps_per_second), INK),
    ]
    for i, (name, value, colour) in enumerate(figures):
        x = inside.x + i * inside.width / len(figures)
        canvas.text(value, (x, inside.y + 12), 22, colour, bold=True)
        canvas.text(name, (x, inside.y + 34), 11, MUTED)

    plot = Area(inside.x + 40, inside.y + 58, inside.width - 48, inside.height - 74)
    levels = np.concatenate([dots[:, 1], means[:, 1], LEAST_RANGE[type(lesson.world)]])
    margin = 0.04 * np.ptp(levels)
    low, high, last = levels.min() - margin, levels.max() + margin, max(lesson.agent.steps, lesson.budget // 20, 10)

    def place(points: np.ndarray) -> np.ndarray:
        return np.asarray((points - (0, low)) * (plot.width / last, plot.height / (low - high)) + (plot.x, plot.bottom))

    for level in ticks(low, high, 5):
        y = place(np.array([0, level]))[1]
        canvas.box(Area(plot.x, y, plot.width, 1 / canvas.scale), TILE)
        canvas.text(f"{level:g}".replace("-", "−"), (plot.x - 8, y), 11, MUTED, "midright")
    for step in ticks(0, last * 0.98, 6):
        canvas.text(brief(step), (plot.x + step / last * plot.width, plot.bottom + 12), 11, MUTED, "center")
    free = math.inf
    for step, what in reversed(lesson.marks):
        x = plot.x + step / last * plot.width
        canvas.box(Area(x, plot.y, 1, plot.height), mix(PANEL, AMBER, 0.6))
        if x < free and x - canvas.measure(what, 11) > plot.x:
            free = x - 12 - canvas.text(what, (x - 5, plot.bottom - 9), 11, AMBER, "midright")
    canvas.dots(place(dots), 1.6, mix(PANEL, GREEN, 0.35))
    canvas.curve(place(means), GREEN, bold=True)
    if len(means):
        canvas.disc(tuple(place(means[-1])), 4, GREEN)


def draw_gauges(canvas: Canvas, area: Area, lesson: Lesson) -> None:
    """Draw the loss and, for an agent that has one, epsilon, side by side."""
    canvas.box(area, PANEL)
    loss, epsilon = lesson.progress.loss, lesson.progress.epsilon
    gauges = [("Loss", "–" if loss is None else f"{loss:.3g}".replace("-", "−"), lesson.losses, VIOLET)]
    if epsilon is not None:
        gauges.append(("Epsilon", f"{epsilon:.3f}", lesson.epsilons, AMBER))
    width = (area.width + 20) / len(gauges)
    for i, (name, value, curve, colour) in enumerate(gauges):
        room = Area(area.x + i * width, area.y, width - 20, area.height)
        canvas.text(name, (room.x, room.y + 8), 12, MUTED)
        canvas.text(value, (room.right, room.y + 8), 12, INK, "midright")
        _sparkline(canvas, Area(room.x, room.y + 22, room.width, room.height - 22).inset(2), curve, colour, lesson)


def _sparkline(canvas: Canvas, area: Area, curve: Curve, colour: Colour, lesson: Lesson) -> None:
    canvas.box(Area(area.x, area.bottom, area.width, 1), RAISED)
    points = curve.means()
    if len(points) > 1:
        low, high = min(points[:, 1].min(), 0), max(points[:, 1].max(), 1e-12)
        scale = area.width / max(lesson.agent.steps, 1), area.height / (low - high)
        canvas.curve((points - (0, low)) * scale + (area.x, area.bottom), colour)

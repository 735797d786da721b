"""The window's panels about one move: how the agent rates each action, and what its network does."""

import math
from functools import cache, lru_cache

import numpy as np
from gymnasium import spaces

from pocketautograd import nn
from pocketdemos.captions import action_names, figure, input_names
from pocketdemos.game import Game, Thought
from pocketdemos.widgets import panel
from pocketenvs import Snake
from pocketenvs.colours import AMBER, BLUE, GREEN, INK, MUTED, PANEL, RAISED, RED, STONE, TILE, Colour, mix
from pocketenvs.drawing import Area, Canvas
from pocketrl.agent import Agent

MOST_BARS = 8
MOST_UNITS = 256  # drawn of one layer
LINKS = 36  # drawn between two layers
SHADES = 12


def draw_move(canvas: Canvas, area: Area, agent: Agent, game: Game, thought: Thought) -> None:
    """Draw a bar for each action: its Q-value or probability or, for a continuous action, its size."""
    scores, names = thought.scores, action_names(game)
    kind = "action" if scores is None else "Q-values" if agent.name == "dqn" else "probabilities"
    inside = panel(canvas, area, "This move", kind)
    accent = GREEN if thought.is_best and "random" not in thought.reason else AMBER
    space = game.env.action_space
    if scores is None:
        values, chosen = thought.numbers, None
        reach = np.abs([space.low, space.high]).max() if isinstance(space, spaces.Box) else math.inf
        high = float(reach if math.isfinite(reach) else max(np.abs(values).max(), 1))
        low = -high
    else:
        values, chosen = scores, int(thought.action - getattr(space, "start", 0))
        legal = scores[np.isfinite(scores)]
        low, high = (legal.min(initial=0), legal.max(initial=1e-6)) if agent.name == "dqn" else (0, 1)

    shown = np.sort(np.argsort(-values)[:MOST_BARS])
    pitch = min((inside.height - 24) / len(shown), 52)
    for row, i in enumerate(shown):
        y, lit = inside.y + row * pitch, chosen in (None, i)
        value = (
            "illegal"
            if values[i] == -math.inf
            else f"{values[i]:.0%}"
            if kind == "probabilities"
            else figure(values[i])
        )
        canvas.text(names[i], (inside.x, y + 10), 13, INK if lit else MUTED, bold=lit)
        canvas.text(value, (inside.right, y + 10), 13, INK if lit else MUTED, "midright")
        track = Area(inside.x, y + 22, inside.width, min(pitch - 24, 12))
        canvas.box(track, TILE, 4)
        if math.isfinite(values[i]):
            left, right = sorted((end - low) / (high - low) * track.width for end in (0, values[i]))
            canvas.box(Area(track.x + left, track.y, max(right - left, 2), track.height), accent if lit else STONE, 4)
    canvas.disc((inside.x + 4, inside.bottom - 6), 4, accent)
    canvas.text(thought.reason, (inside.x + 15, inside.bottom - 6), 12, MUTED)


def draw_network(canvas: Canvas, area: Area, agent: Agent, game: Game, thought: Thought) -> None:
    """Draw each unit lit by its activation, and the links that carry most: blue for positive, red for negative."""
    layers = [np.nan_to_num(layer) for layer in thought.activations]
    inside = panel(canvas, area, "Network", " → ".join(str(len(layer)) for layer in layers))
    inputs, outputs = input_names(game), action_names(game)
    if agent.name == "sac" and len(outputs) == 1:
        outputs = ["mean", "spread"]
    if isinstance(game.world, Snake) and not agent.has_memory:  # Standardised, a flag that is off would glow red.
        layers[0] = layers[0] * (np.ravel(thought.obs) != 0)
    inputs = inputs if len(inputs) == len(layers[0]) else ()
    outputs = outputs if len(outputs) == len(layers[-1]) <= MOST_BARS else []
    size = min(11, inside.height / max(len(inputs), 1) - 1.5)
    left = inside.x + 24 + max((canvas.measure(name, size) - 10 for name in inputs), default=0)
    right = inside.right - 12 - max((canvas.measure(name, 11) + 4 for name in outputs), default=0)
    columns = np.linspace(left, right, len(layers)).tolist()
    places = [_places(min(len(layer), MOST_UNITS), x, inside) for layer, x in zip(layers, columns, strict=True)]

    if isinstance(agent.network, nn.MLP) and len(agent.network.layers) == len(layers) - 1:
        for i, linear in enumerate(agent.network.layers):
            (starts, _), (ends, _) = places[i], places[i + 1]
            flow = layers[i][: len(starts), None] * linear.weight.data[: len(starts), : len(ends)]
            flow = np.nan_to_num(flow * (layers[i + 1][: len(ends)] != 0)).ravel()
            strongest = np.argpartition(np.abs(flow), -min(LINKS, len(flow)))[-LINKS:]
            strongest = strongest[np.argsort(np.abs(flow[strongest]))]
            for link, share in zip(strongest.tolist(), _shares(flow[strongest]).tolist(), strict=True):
                if share:
                    colour = mix(PANEL, BLUE if share > 0 else RED, 0.1 + 0.5 * abs(share))
                    canvas.line(starts[link // len(ends)], ends[link % len(ends)], colour)
    for layer, (points, radius) in zip(layers, places, strict=True):
        for point, share in zip(points, _shares(layer[: len(points)]).tolist(), strict=True):
            canvas.disc(point, radius, _shade(share))
    for name, (x, y) in zip(inputs, places[0][0], strict=False):
        canvas.text(name, (x - 12, y), size, MUTED, "midright")
    for name, (x, y) in zip(outputs, places[-1][0], strict=False):
        canvas.text(name, (x + 12, y), 11, MUTED)


@lru_cache(maxsize=16)
def _places(count: int, x: float, area: Area) -> tuple[list[tuple[float, float]], float]:
    """Where the units of a layer go, in as few columns as fit, and their radius."""
    across = 1 if count <= 24 else math.ceil(math.sqrt(count / 7))
    across += count % across != 0 and count % (across + 1) == 0
    down = math.ceil(count / across)
    pitch = min(area.height / down, 36)
    radius = min(0.4 * pitch, 6.5 if across == 1 else 4.5)
    return [
        (x + (i % across - (across - 1) / 2) * 2.5 * radius, area.centre[1] + (i // across - (down - 1) / 2) * pitch)
        for i in range(count)
    ], radius


def _shares(values: np.ndarray) -> np.ndarray:
    """Values as shares of the largest, in a few steps, so that their pictures can be reused."""
    return np.asarray(np.round(values / max(np.abs(values).max(), 1e-9) * SHADES) / SHADES)


@cache
def _shade(share: float) -> Colour:
    return mix(RAISED, mix(BLUE, INK, share**2 * 0.7) if share > 0 else RED, math.sqrt(abs(share)))

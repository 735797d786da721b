"""A map of what the agent makes of every angle and spin, with the present state's trail across it."""

import math
from collections import deque

import numpy as np
import pygame

from pocketdemos.lesson import Lesson
from pocketenvs import CartPole
from pocketenvs.colours import AMBER, BACKGROUND, BLUE, GREEN, INK, MUTED, TEAL, TILE, mix
from pocketenvs.drawing import Area, Canvas
from pocketenvs.worlds.cartpole import TILT
from pocketenvs.worlds.pendulum import MAX_SPIN

CELLS = 31, 13
TRAIL = 24
EVERY = 4  # frames between two looks at the agent


class PhaseMap:
    """For CartPole, the way that the agent would push; for Pendulum, the return that it expects."""

    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson
        self._pushes = isinstance(lesson.world, CartPole)
        self._reach = np.array((TILT, 2.0) if self._pushes else (math.pi, MAX_SPIN))
        self._trail: deque[np.ndarray] = deque(maxlen=TRAIL)
        self._picture: pygame.Surface | None = None
        self._frames, self._moves = 0, -1

    def draw(self, canvas: Canvas, area: Area) -> None:
        """Draw the map with its captions: angle across, spin up."""
        plot = Area(area.x, area.y + 20, area.width, area.height - 38)
        rect, self._frames = canvas.rect(plot), self._frames + 1
        if self._picture is None or self._picture.get_size() != rect.size or self._frames % EVERY == 2:
            self._picture = pygame.transform.smoothscale(pygame.surfarray.make_surface(self._colours()), rect.size)
        canvas.surface.blit(self._picture, rect)

        title = "Which way it would push" if self._pushes else "The return that it expects"
        canvas.text(f"{title}, by angle (across) and spin (up)", (area.x, area.y + 6), 12, MUTED)
        x = area.right
        for name, colour in [("right", AMBER), ("left", BLUE)] if self._pushes else [("high", GREEN), ("low", TILE)]:
            x -= canvas.text(name, (x, area.y + 6), 12, MUTED, "midright") + 9
            canvas.disc((x, area.y + 6), 4, colour)
            x -= 14
        degrees = f"{math.degrees(self._reach[0]):.0f}°"
        canvas.text(f"−{degrees}", (plot.x, plot.bottom + 10), 11, MUTED)
        canvas.text("upright", (plot.centre[0], plot.bottom + 10), 11, MUTED, "center")
        canvas.text(degrees, (plot.right, plot.bottom + 10), 11, MUTED, "midright")

        self._follow()
        points = np.array(self._trail) * (plot.width / 2 - 5, 5 - plot.height / 2) + plot.centre
        canvas.dots(points, 1.5, INK)
        canvas.dots(points[-1:], 6, BACKGROUND)
        canvas.dots(points[-1:], 4.5, INK)

    def _follow(self) -> None:
        game = self.lesson.game
        if game.moves < self._moves:
            self._trail.clear()
        if game.moves != self._moves:
            state = math.remainder(game.now["angle"], math.tau), game.now["spin"]
            self._trail.append(np.clip(state / self._reach, -1, 1))
        self._moves = game.moves

    def _colours(self) -> np.ndarray:
        """(angles, spins, 3), the highest spin first."""
        agent = self.lesson.agent
        grid = np.meshgrid(np.linspace(-1, 1, CELLS[0]), np.linspace(1, -1, CELLS[1]), indexing="ij")
        angle, spin = (axis.ravel() * reach for axis, reach in zip(grid, self._reach, strict=True))
        if self._pushes:
            cart = np.broadcast_to(self.lesson.game.obs[:2], (len(angle), 2))
            scores = np.nan_to_num(agent.batch_scores(np.column_stack([cart, angle, spin])))
            lead = scores[:, 1] - scores[:, 0]
            if agent.name == "dqn":  # It acts on the sign alone, and the size has no natural scale.
                lead = np.tanh(4 * lead / (np.abs(lead).mean() + 1e-9))
            share, ramp = (lead + 1) / 2, (mix(TILE, BLUE, 0.55), TILE, mix(TILE, AMBER, 0.55))
        else:
            values = np.nan_to_num(agent.values(np.column_stack([np.cos(angle), np.sin(angle), spin])))
            share, ramp = (
                (values - values.min()) / (np.ptp(values) + 1e-9),
                (TILE, mix(TILE, TEAL, 0.5), mix(TILE, GREEN, 0.8)),
            )
        channels = [np.interp(share, (0, 0.5, 1), levels) for levels in zip(*ramp, strict=True)]
        return np.stack(channels, axis=1).reshape(*CELLS, 3).astype(np.uint8)

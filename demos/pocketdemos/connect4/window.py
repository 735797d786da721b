"""The game in a window: the board, the strength to choose, and the rating as it climbs."""

import math
import random
import time
from functools import partial

import pygame

from pocketdemos.captions import brief
from pocketdemos.charts import ticks
from pocketdemos.connect4.sparring import LEVELS, Sparring, rated
from pocketdemos.recording import Recorder
from pocketdemos.screen import open_window, wants_to_quit, window_canvas
from pocketdemos.widgets import Controls, key_hint, panel
from pocketenvs.colours import BACKGROUND, GREEN, INK, MUTED, TILE
from pocketenvs.drawing import Area, Canvas, draw
from pocketenvs.drawing.scenes import STONES, stage
from pocketenvs.worlds.connect4 import COLUMNS

SIZE = (1040, 680)
BOARD = Area(24, 96, 620, 536)
FRAME, FALL = 1 / 30, 0.3  # seconds
FILMED_STEPS = 4000  # of training, in each frame of a film


class Window:
    """Tell it of each event, and how much time has passed."""

    def __init__(self, sparring: Sparring, name: str = "You") -> None:
        self.sparring, self.controls, self.age, self._name = sparring, Controls(), math.inf, name
        self._stage: Canvas | None = None
        self._note = ""

    def handle(self, event: pygame.event.Event) -> None:
        """A click or a number drops a stone, and N starts a new game."""
        if self.controls.handle(event):
            return
        if event.type == pygame.KEYDOWN and event.key == pygame.K_n:
            self.sparring.new_game()
        elif event.type == pygame.KEYDOWN and event.unicode.isdecimal():
            self.drop(int(event.unicode) - 1)
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            self.drop(self._column(event.pos))

    def drop(self, column: int) -> None:
        """Play the person's stone or, once the game is over, start the next."""
        if self.sparring.result is not None and self.age > FALL and column in range(COLUMNS):
            self.sparring.new_game()
        elif self.sparring.drop(column):
            self.age = 0.0

    def advance(self, seconds: float) -> None:
        """The agent replies once the last stone has landed."""
        self.age += seconds
        if self.age > FALL and self.sparring.reply() is not None:
            self.age = 0.0

    def draw(self, window: Canvas) -> None:
        """Draw one frame."""
        sparring, canvas = self.sparring, window.fit(Area(0, 0, *SIZE))
        window.surface.fill(BACKGROUND)
        self.controls.clear()
        canvas.disc((38, 32), 11, STONES[sparring.seat])
        canvas.text(sparring.status() if self._name == "You" else self._name, (60, 32), 22, INK, bold=True)
        tally = "   ".join(f"{result} {sparring.results[result]}" for result in ("won", "drew", "lost"))
        canvas.text(tally, (BOARD.right, 32), 14, MUTED, "midright")
        draw(sparring.world, canvas.part(BOARD), sparring.now, sparring.before, min(self.age / FALL, 1))
        self._stage = stage(sparring.world, canvas.part(BOARD))
        if (column := self._column(self.controls.mouse)) in sparring.legal:
            self._stage.disc((column + 0.5, -0.45), 0.2, STONES[sparring.seat])
        self._draw_levels(
            canvas, panel(canvas, Area(664, 20, 352, 132), "Strength", f"rated {rated(sparring.opponent)}")
        )
        self._draw_rating(canvas, Area(664, 164, 352, 468))
        x = 24.0
        for key, meaning in (("Click / 1-7", "drop a stone"), ("N", "new game"), ("Esc", "quit")):
            x = key_hint(canvas, x, 656, key, meaning)

    def _column(self, pixel: tuple[int, int]) -> int:
        return -1 if self._stage is None else math.floor(self._stage.locate(pixel)[0])

    def _choose(self, level: int) -> None:
        self.sparring.choose_level(level)
        self._note = "" if self.sparring.level == level else "It has no weaker selves yet."

    def _draw_levels(self, canvas: Canvas, area: Area) -> None:
        width = area.width / len(LEVELS)
        for level, name in enumerate(LEVELS):
            room, chosen = Area(area.x + level * width, area.y + 4, width - 6, 38), level == self.sparring.level
            self.controls.button(canvas, room, name.title(), partial(self._choose, level), chosen, GREEN)
        canvas.text(self._note or "Easy and medium are its earlier selves.", (area.x, area.y + 66), 12, MUTED)

    def _draw_rating(self, canvas: Canvas, card: Area) -> None:
        agent, points = self.sparring.agent, self.sparring.ratings.means()
        area = panel(canvas, card, "Learning by self-play" if self.sparring.learning else "Learned by self-play")
        figures = ("Elo above random play", rated(agent), GREEN), ("moves", brief(agent.steps), INK)
        for i, (name, value, colour) in enumerate(figures):
            canvas.text(value, (area.x + 190 * i, area.y + 14), 26, colour, bold=True)
            canvas.text(name, (area.x + 190 * i, area.y + 40), 11, MUTED)
        if len(points) > 1:
            plot = Area(area.x + 36, area.y + 72, area.width - 40, area.height - 80)
            low, high = min(points[:, 1].min(), 0), max(1.05 * points[:, 1].max(), 200)
            scale = plot.width / agent.steps, plot.height / (low - high)
            for level in ticks(low, high, 6):
                y = plot.bottom + (level - low) * scale[1]
                canvas.box(Area(plot.x, y, plot.width, 1), TILE)
                canvas.text(f"{level:g}", (plot.x - 8, y), 11, MUTED, "midright")
            canvas.curve((points - (0, low)) * scale + (plot.x, plot.bottom), GREEN, bold=True)


def run_window(sparring: Sparring, seconds: float) -> None:
    """Play until the window is closed, or for `seconds`. What is left of each frame goes to training."""
    window = Window(sparring)
    with open_window("pocketrl Connect Four", SIZE):
        start = last = time.perf_counter()
        while (now := time.perf_counter()) < start + seconds:
            for event in pygame.event.get():
                if wants_to_quit(event):
                    return
                window.handle(event)
            window.advance(now - last)
            window.draw(window_canvas(SIZE))
            pygame.display.flip()
            sparring.study(max(now + FRAME - time.perf_counter(), FRAME / 4))
            time.sleep(max((last := now) + FRAME - time.perf_counter(), 0))


def film(sparring: Sparring, recorder: Recorder, seconds: float) -> None:
    """Record a random player's games. It needs no display."""
    window, surface, rng = Window(sparring, "A random player"), pygame.Surface(SIZE), random.Random(0)
    for _ in recorder.frames(seconds):
        sparring.study(3600, FILMED_STEPS)
        window.advance(1 / recorder.fps)
        if window.age > FALL * (4 if sparring.result else 1):
            window.drop(rng.choice(sparring.legal or [0]))
        window.draw(window_canvas(SIZE, surface))
        recorder.add(surface)
    recorder.save()

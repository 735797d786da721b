"""A saved agent at play: in a window, in the terminal or into a GIF."""

import math
import time
from typing import Any, Protocol

import gymnasium
import numpy as np
import pygame
from rich.console import Console, RenderableType
from rich.text import Text

from pocketdemos import captions
from pocketdemos.frames import FRAME
from pocketdemos.game import Game, Recollection, Thought
from pocketdemos.mind import draw_move, draw_network
from pocketdemos.recording import Recorder
from pocketdemos.screen import open_window, wants_to_quit, window_canvas
from pocketdemos.sketches import sketch
from pocketdemos.terminal import animate, can_animate, game_panel
from pocketdemos.widgets import banner, key_hint, panel
from pocketenvs import describe
from pocketenvs.colours import BACKGROUND
from pocketenvs.drawing import Area, Canvas, draw
from pocketrl.agent import Agent

SIZE = (1000, 620)
MAX_STEPS = 10_000
"""An episode with no time limit is cut here, so that a stuck agent doesn't play for ever."""

KEYS = {"Space": "pause", "N": "step", "+ −": "speed", "R": "next episode", "Q": "quit"}
SPEED_KEYS = {pygame.K_PLUS: 2, pygame.K_EQUALS: 2, pygame.K_KP_PLUS: 2, pygame.K_MINUS: 0.5, pygame.K_KP_MINUS: 0.5}


class Showing:
    """An agent's policy playing `episodes` episodes of an environment; with None, until it is stopped."""

    def __init__(
        self, agent: Agent, env: gymnasium.Env[Any, Any], seed: int | None, episodes: int | None, temperature: float = 0
    ) -> None:
        self.agent, self.episodes, self._temperature = agent, episodes or math.inf, temperature
        self.game = Game(env, seed)
        self.rate = float(env.metadata.get("render_fps") or 30)
        self.open, self.paused = True, False
        self._picture: pygame.Surface | None = None
        self._think()

    @property
    def finished(self) -> bool:
        """Whether the last episode is over, and its ending has been on screen."""
        return self.game.has_played(self.episodes)

    def advance(self, seconds: float) -> None:
        """Let time pass."""
        if not self.paused:
            before = self.game.moves, len(self.game.returns)
            self.game.run(seconds, self.rate, self._take_turn)
            if not self.game.moves and before != (0, len(self.game.returns)):
                self._think()

    def step(self) -> None:
        """Make one move or, after an ending, start the next episode."""
        if self.game.ended:
            self.skip()
        else:
            self._take_turn()
        self.game.settle()

    def skip(self) -> None:
        """Start the next episode."""
        self.game.restart()
        self._think()

    def handle(self, event: pygame.event.Event) -> None:
        """Answer one event."""
        key = event.key if event.type == pygame.KEYDOWN else None
        if wants_to_quit(event):
            self.open = False
        elif key == pygame.K_SPACE:
            self.paused = not self.paused
            self.game.settle()
        elif key == pygame.K_n:
            self.paused = True
            self.step()
        elif key == pygame.K_r:
            self.skip()
        elif key in SPEED_KEYS:
            self.rate = min(max(self.rate * SPEED_KEYS[key], 0.5), 2000)

    def draw(self, surface: pygame.Surface) -> None:
        """Draw the game beside what the agent makes of it."""
        surface.fill(BACKGROUND)
        canvas, game = window_canvas(SIZE, surface), self.game
        whole = Area(14, 14, canvas.area.width - 28, canvas.area.height - 56)
        left = whole._replace(width=whole.width - 412)
        title = f"{self.agent.name.upper()}, episode {len(game.returns) + (not game.ended)}"
        if self._picture is None and game.world is None:
            self._picture = picture_of(game)
        draw_game(canvas, left, title, game, self._picture)
        move = Area(left.right + 12, whole.y, 400, 230)
        draw_move(canvas, move, self.agent, game, self.thought)
        draw_network(canvas, Area(move.x, move.bottom + 12, 400, whole.height - 242), self.agent, game, self.thought)
        x = whole.x
        for key, meaning in KEYS.items():
            x = key_hint(canvas, x, whole.bottom + 21, key, meaning)

    def sketch(self, width: int, height: int) -> RenderableType:
        """Draw the game as text: a bundled world, or an environment that renders as "ansi"."""
        game = self.game
        bundled = game.world is not None and describe(game.world)
        return game_panel(
            game, sketch(game, width - 2, height - 2) if bundled else Text.from_ansi(str(game.env.render()))
        )

    def _think(self) -> None:
        obs, mask = self.game.obs, self.game.mask
        if not self.game.moves:
            self._life = self.agent.episode(False, self._temperature)
        self._picture = None
        self.thought = (
            Recollection(self.agent, self._life, obs, mask)
            if self.agent.has_memory
            else Thought(self.agent, obs, mask, self.agent.policy(obs, mask, self._temperature))
        )

    def _take_turn(self) -> bool:
        self.game.move(self.thought.action, last=self.game.moves + 1 >= MAX_STEPS)
        self._picture = None
        if not self.game.ended:  # After the last move there may be no legal action to think about.
            self._think()
        return True


class Show(Protocol):
    """What a window can run."""

    open: bool

    @property
    def finished(self) -> bool: ...
    def handle(self, event: pygame.event.Event) -> None: ...
    def draw(self, surface: pygame.Surface) -> None: ...
    def advance(self, seconds: float) -> None: ...


def picture_of(game: Game) -> pygame.Surface:
    """What a Gymnasium environment renders."""
    return pygame.surfarray.make_surface(np.asarray(game.env.render())[..., :3].swapaxes(0, 1))


def draw_game(canvas: Canvas, area: Area, title: str, game: Game, picture: pygame.Surface | None) -> Canvas:
    """Draw a panel with a simulator's world, or else with `picture`. Return the room inside it."""
    room = canvas.part(panel(canvas, area, title, captions.standing(game)))
    if game.world is not None:
        draw(game.world, room, game.now, game.before, game.blend)
    elif picture is not None:
        whole = Area(0, 0, *picture.get_size())
        rect = room.fit(whole).rect(whole)
        resize = pygame.transform.scale if rect.width > 2 * whole.width else pygame.transform.smoothscale
        room.surface.blit(resize(picture, rect.size), rect)
    banner(room, captions.ending(game) if game.blend == 1 else "")
    return room


def show_in_window(showing: Show) -> None:
    """Play until the episodes are over or the window is closed."""
    with open_window("pocketrl play", SIZE):
        last = time.perf_counter()
        while showing.open and not showing.finished:
            now = time.perf_counter()
            for event in pygame.event.get():
                showing.handle(event)
            showing.draw(window_canvas(SIZE).surface)
            pygame.display.flip()
            showing.advance(min(now - last, 0.1))
            last = now
            time.sleep(max(now + FRAME - time.perf_counter(), 0))


def show_in_terminal(showing: Showing, console: Console) -> None:
    """Play the episodes as text. If the output isn't a terminal, print each one's last picture."""

    def frame(seconds: float) -> RenderableType | None:
        showing.advance(seconds)
        return None if showing.finished else showing.sketch(min(console.width, 66), min(console.height, 30))

    if can_animate(console):
        animate(console, frame)
    while not showing.finished:
        showing.step()
        if showing.game.ended and console.encoding.startswith("utf"):
            console.print(showing.sketch(42, 21))


def show_unseen(showing: Showing) -> None:
    """Play the episodes of an environment that opens a window of its own."""
    while not showing.finished:
        showing.step()


def film(showing: Showing, recorder: Recorder) -> None:
    """Record the episodes, or as much of them as the recorder holds."""
    surface = pygame.Surface(SIZE)
    while not showing.finished and not recorder.full:
        showing.draw(surface)
        recorder.add(surface)
        showing.advance(1 / recorder.fps)

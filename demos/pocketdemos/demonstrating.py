"""A person at play in a window, whose moves go into a recording."""

import math
from typing import Any

import gymnasium
import pygame

from pocketdemos import captions
from pocketdemos.game import Game
from pocketdemos.keyboard import PERSON_RATES, keyboard_for
from pocketdemos.screen import wants_to_quit, window_canvas
from pocketdemos.showing import SIZE, SPEED_KEYS, draw_game, picture_of
from pocketdemos.widgets import banner, key_hint
from pocketenvs.colours import BACKGROUND
from pocketenvs.drawing import Area
from pocketrl.recording import Recording


class Demonstrating:
    """`episodes` episodes; with None, until it is stopped. Each one waits for a key, so that no idling is recorded."""

    def __init__(self, env: gymnasium.Env[Any, Any], seed: int | None, episodes: int | None, keys: str | None) -> None:
        self.game, self.episodes = Game(env, seed), episodes or math.inf
        self.keyboard = keyboard_for(self.game, keys)
        self.recording = Recording(env.observation_space, env.action_space)
        world: Any = type(self.game.world)
        self.rate = float(PERSON_RATES.get(world) or env.metadata.get("render_fps") or 30)
        self.open, self.waiting = True, True

    @property
    def finished(self) -> bool:
        """Whether the last episode is over, and its ending has been on screen."""
        return self.game.has_played(self.episodes)

    def advance(self, seconds: float) -> None:
        """Let time pass."""
        ended = self.game.ended
        if not self.waiting:
            self.game.run(seconds, self.rate, self._take_turn)
        if ended and not self.game.ended:
            self.waiting, self.keyboard.pressed = True, []

    def handle(self, event: pygame.event.Event) -> None:
        """Answer one event. A key that plays the game does nothing else."""
        key = event.key if event.type == pygame.KEYDOWN else None
        if self.keyboard.handle(event):
            self.waiting = False
        elif wants_to_quit(event):
            self.open = False
        elif key == pygame.K_SPACE:
            self.waiting = not self.waiting
        elif key in SPEED_KEYS:
            self.rate = min(max(self.rate * SPEED_KEYS[key], 0.5), 240)

    def draw(self, surface: pygame.Surface) -> None:
        """Draw the game, and how much has been recorded."""
        surface.fill(BACKGROUND)
        canvas, game = window_canvas(SIZE, surface), self.game
        whole = Area(14, 14, canvas.area.width - 28, canvas.area.height - 56)
        title = f"You, episode {len(game.returns) + (not game.ended)} · {captions.moves(len(self.recording))} recorded"
        room = draw_game(canvas, whole, title, game, None if game.world else picture_of(game))
        if self.waiting and not game.ended:
            banner(room, "Play when you are ready")
        x, own = whole.x, {"Space": "pause"} if pygame.K_SPACE not in self.keyboard.keys else {}
        for key, meaning in (self.keyboard.hints | own | {"+ −": "speed", "Esc": "save and quit"}).items():
            x = key_hint(canvas, x, whole.bottom + 21, key, meaning)

    def _take_turn(self) -> bool:
        if (action := self.keyboard.move(self.game)) is not None:
            self.game.demonstrate(action, self.recording)
        return action is not None

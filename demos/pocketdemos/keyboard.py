"""Which action the keys ask for."""

from typing import Any

import numpy as np
import pygame
from gymnasium import spaces

from pocketdemos.game import Game
from pocketenvs import CartPole, GridWorld, Pendulum, Snake
from pocketenvs.worlds.pendulum import MAX_TORQUE
from pocketenvs.worlds.snake import TURNS
from pocketrl.errors import UsageError, brief

ARROWS = (pygame.K_UP, pygame.K_RIGHT, pygame.K_DOWN, pygame.K_LEFT)
"""In the order in which the worlds count directions."""

PERSON_RATES = {GridWorld: 15, Snake: 7, CartPole: 12, Pendulum: 15}
"""Moves a second when a person plays."""

IDLE = "none"  # in --keys, the action of no key


class Keyboard:
    """The keys that are `held`, and those `pressed` and not yet used, oldest first. Arrows steer a bundled world."""

    def __init__(self) -> None:
        self.held, self.pressed = set[int](), list[int]()
        self.keys, self.hints = list(ARROWS), {"Arrows": "steer"}  # those that it answers, and what they do

    def handle(self, event: pygame.event.Event) -> bool:
        """Take in an event, and return whether it was the press of one of its keys."""
        if event.type == pygame.KEYUP:
            self.held.discard(event.key)
        if event.type != pygame.KEYDOWN or event.key not in self.keys:
            return False
        self.pressed = [*self.pressed[-2:], event.key]
        self.held.add(event.key)
        return True

    def move(self, game: Game) -> Any:
        """The action that the keys ask for, or None to wait."""
        if isinstance(game.world, GridWorld):
            return ARROWS.index(self.pressed.pop(0)) if self.pressed else None
        if isinstance(game.world, Snake):
            while self.pressed:
                if (turn := (ARROWS.index(self.pressed.pop(0)) - int(game.now["heading"])) % 4) in TURNS[1:]:
                    return TURNS.index(turn)
            return 0
        down = self._down()
        lean = (pygame.K_RIGHT in down) - (pygame.K_LEFT in down)
        if isinstance(game.world, Pendulum):
            return np.array([MAX_TORQUE * lean], np.float32)
        return int(lean > 0) if lean else game.moves % 2  # A cart must push, so no key means both ways in turn.

    def _down(self) -> list[int]:
        """The keys that count for this move, the latest press last. A tap between two moves counts."""
        down, self.pressed = [*sorted(self.held), *self.pressed], []
        return down


class Bindings(Keyboard):
    """Keys that the user names: one for each Discrete action, or two for the ends of each number of a Box."""

    def __init__(self, names: str | None, space: spaces.Space[Any]) -> None:
        super().__init__()
        self._space: Any = space
        if isinstance(space, spaces.Discrete):
            meanings = [f"action {space.start + i}" for i in range(space.n)]
            form = f"a key for each of the {space.n} actions, or {IDLE} for the one that needs no key"
        elif isinstance(space, spaces.Box) and space.is_bounded():
            meanings = [f"action {i} {end}" for i in range(space.low.size) for end in ("low", "high")]
            form = f"{len(meanings)} keys: for the low and the high end of each number of the action"
        else:
            raise UsageError(f"Keys can't play {brief(space)}; record it in your own loop, with pocketrl.Recording.")
        words = [word.strip().lower() for word in (names or "").split(",")]
        if names is None or len(words) != len(meanings):
            raise UsageError(f"--keys takes {form}, with commas between, such as {IDLE},left,up,right.")
        self.keys = [_code(word) for word in words]
        if isinstance(space, spaces.Discrete) and len(set(self.keys)) < len(words):
            raise UsageError(f"--keys {names} names a key twice.")
        self.hints = {word.title(): meaning for word, meaning in zip(words, meanings, strict=True) if word != IDLE}

    def move(self, game: Game) -> Any:
        down, space = self._down(), self._space
        if isinstance(space, spaces.Box):
            low, high = np.isin(self.keys, down).reshape(-1, 2).T.reshape(2, *space.shape)
            rest = np.clip(0, space.low, space.high)
            return np.where(low == high, rest, np.where(high, space.high, space.low)).astype(space.dtype)
        asked = [self.keys.index(key) for key in (pygame.K_UNKNOWN, *down) if key in self.keys]
        mask = game.mask if game.mask is not None or not isinstance(game.obs, dict) else game.obs.get("action_mask")
        legal = [action for action in asked if mask is None or mask[action]]
        return int(space.start + legal[-1]) if legal else None


def keyboard_for(game: Game, names: str | None) -> Keyboard:
    """The keys that --keys `names` or, for a bundled world, the arrows."""
    return Keyboard() if names is None and type(game.world) in PERSON_RATES else Bindings(names, game.env.action_space)


def _code(name: str) -> int:
    code = pygame.K_UNKNOWN if name == IDLE else vars(pygame).get(f"K_{name}", vars(pygame).get(f"K_{name.upper()}"))
    if code is None or code == pygame.K_ESCAPE:
        raise UsageError(f"--keys can't use {name!r}; name a letter, a digit, left, right, up, down, space or return.")
    return int(code)

"""The episode on screen, played at a pace that the eye can follow."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from pocketenvs import SimulatorEnv, Snake
from pocketrl.agent import Agent

REST = 5  # moves' worth of time for which an ending stays on screen
MIN_REST = 0.35  # seconds


class Thought:
    """What an agent makes of one observation, and the move that is about to be made."""

    def __init__(self, agent: Agent, obs: Any, mask: np.ndarray | None, action: Any = None, reason: str = "") -> None:
        self._agent, self.obs = agent, obs
        self.best = agent.policy(obs, mask=mask)
        self.action = self.best if action is None else action
        discrete = isinstance(agent.action_space, gymnasium.spaces.Discrete)
        self.scores = agent.scores(obs, mask=mask) if discrete else None
        """The Q-value or probability of each action; None unless the actions are Discrete."""
        self.reason = reason or ("its best move" if np.array_equal(self.action, self.best) else "exploring")

    @cached_property
    def activations(self) -> list[np.ndarray]:
        """The network's input, then what each layer puts out."""
        return [np.ravel(layer) for layer in self._agent.activations(self.obs)]


class Game:
    """One episode after another of an environment. For a simulator, `before` and `now` are its last two states."""

    def __init__(self, env: gymnasium.Env[Any, Any], seed: int | None) -> None:
        self.env = env
        self.world = env.simulator if isinstance(env, SimulatorEnv) else None
        self.returns: list[float] = []
        self.best_score = 0
        self.restart(seed)

    def restart(self, seed: int | None = None) -> None:
        """Begin a new episode."""
        self.obs, self.info = self.env.reset(seed=seed)
        self.total, self.moves = 0.0, 0
        self.terminated = self.truncated = False
        self.before = self.now = self._snapshot()
        self._owed = 0.0

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated

    @property
    def blend(self) -> float:
        """How far the picture has moved from `before` to `now`, 0 to 1."""
        return min(self._owed, 1.0)

    @property
    def mask(self) -> Any:
        """The legal actions, if the environment says."""
        mask = self.info.get("action_mask")
        if mask is None and self.env.has_wrapper_attr("action_masks"):
            mask = self.env.get_wrapper_attr("action_masks")
        return mask() if callable(mask) else mask

    def move(self, action: Any, last: bool = False) -> float:
        """Make a move, and return its reward. `last` cuts the episode after it."""
        self.obs, reward, terminated, truncated, self.info = self.env.step(action)
        self.terminated, self.truncated = bool(terminated), bool(truncated) or last
        self.total, self.moves = self.total + float(reward), self.moves + 1
        self.before, self.now = self.now, self._snapshot()
        if isinstance(self.world, Snake):
            self.best_score = max(self.best_score, self.info["score"])
        if self.ended:
            self.returns.append(self.total)
        return float(reward)

    def run(self, seconds: float, rate: float, take_turn: Callable[[], bool]) -> None:
        """Let time pass at `rate` moves a second. `take_turn` makes a move, or returns False to go on waiting."""
        self._owed += seconds * rate
        while self._owed >= 1 and not self.ended:
            if not take_turn():
                self._owed = 1.0
                return
            self._owed -= 1
        if self.ended and self._owed >= max(REST, MIN_REST * rate):
            self.restart()

    def settle(self) -> None:
        """Finish the present move's animation."""
        self._owed = max(self._owed, 1.0)

    def refresh(self) -> None:
        """Look again at a simulator that was changed from outside."""
        assert isinstance(self.env, SimulatorEnv)
        self.env.runner.refresh()
        self.obs, self.now = self.env.runner.obs.numpy()[0], self._snapshot()

    def _snapshot(self) -> dict[str, np.ndarray]:
        return self.env.runner.snapshot() if isinstance(self.env, SimulatorEnv) else {}

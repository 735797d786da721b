"""The episode on screen, played at a pace that the eye can follow."""

from collections.abc import Callable
from copy import deepcopy
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from pocketenvs import SimulatorEnv, Snake
from pocketenvs.gym_adapters import mask_of
from pocketenvs.nesting import listed
from pocketrl.agent import Agent
from pocketrl.loops.episodes import Performance
from pocketrl.recording import Recording

REST = 5  # moves' worth of time for which an ending stays on screen
MIN_REST = 0.35  # seconds


class Thought:
    """What an agent makes of one observation, and the move that is about to be made."""

    def __init__(self, agent: Agent, obs: Any, mask: np.ndarray | None, action: Any = None, reason: str = "") -> None:
        self._mind: Agent | Performance = agent
        self.obs, self.best = obs, agent.policy(obs, mask=mask)
        self.action = self.best if action is None else action
        self._rate(agent, mask)
        self.reason = reason or ("its best move" if self.is_best else "exploring")

    def _rate(self, agent: Agent, mask: np.ndarray | None) -> None:
        self._space = agent.action_space
        self.scores = self._mind.scores(self.obs, mask) if isinstance(self._space, gymnasium.spaces.Discrete) else None
        """The Q-value or probability of each action; None unless the actions are Discrete."""

    @property
    def numbers(self) -> np.ndarray:
        """The action, with its parts end to end."""
        return self._flat(self.action)

    @property
    def is_best(self) -> bool:
        return np.array_equal(self.numbers, self._flat(self.best))

    def _flat(self, action: Any) -> np.ndarray:
        return np.hstack([np.ravel(part) for part in listed(self._space, action)]).astype(float)

    @cached_property
    def activations(self) -> list[np.ndarray]:
        """The network's input, then what each layer puts out."""
        return [np.ravel(layer) for layer in self._mind.activations(self.obs)]


class Recollection(Thought):
    """The thought of an agent with memory, which moves `life` on by one observation."""

    def __init__(self, agent: Agent, life: Performance, obs: Any, mask: np.ndarray | None) -> None:
        self._mind, self.obs, self.reason = life, obs, "from all that it has seen"
        self._rate(agent, mask)
        self.activations  # noqa: B018  # before the memory changes
        self.action = self.best = life.act(obs, mask)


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
        return mask_of(self.env, self.info)

    def has_played(self, episodes: float) -> bool:
        """Whether so many episodes are over, and the last one's ending has been on screen."""
        return len(self.returns) >= episodes and not self.ended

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

    def demonstrate(self, action: Any, recording: Recording) -> None:
        """Make a move, and add it to `recording`."""
        obs, mask = deepcopy((self.obs, self.mask))  # which the game may change in place
        reward = self.move(action)
        ending: dict[str, Any] = {"terminated": self.terminated, "truncated": self.truncated}
        recording.add(obs, action, reward, self.obs, **ending, mask=mask, next_mask=self.mask)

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

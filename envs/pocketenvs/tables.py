"""One game of several seats, played from Python: a simulator's, or a PettingZoo environment's."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from pocketenvs.nesting import over
from pocketenvs.simulator import Simulator
from pocketenvs.stepper import Stepper

RENDER_MODES = ["human", "rgb_array"]


class Turn(NamedTuple):
    """What one seat is told. `reward` is all that it has earned since it was last told anything."""

    seat: int
    obs: Any
    mask: Any
    reward: float
    terminated: bool
    truncated: bool
    moving: bool  # whether it must act now
    info: dict[str, Any]

    def state(self) -> tuple[Any, Any]:
        """Its observation and mask. Where a game is cut short on another's turn, an empty mask forbids nothing."""
        obs, inner = self.obs, self.obs.get("action_mask") if isinstance(self.obs, dict) else None
        if self.truncated and inner is not None and not np.any(inner):
            obs = {**obs, "action_mask": np.ones_like(inner)}
        return obs, self.mask if not self.truncated or np.any(self.mask) else None


class Table:
    """Each call returns the seats that have news. The game is over when that is none."""

    seats: int
    observation_space: Space[Any]
    action_space: Space[Any]

    def reset(self, seed: int | None = None) -> list[Turn]:
        """Start a game."""
        raise NotImplementedError

    def step(self, actions: Mapping[int, Any]) -> list[Turn]:
        """Apply the actions of the seats that are moving, if any are."""
        raise NotImplementedError


class SimulatorTable(Table):
    """One copy of a simulator."""

    def __init__(self, simulator: Simulator, render_mode: str | None = None) -> None:
        if simulator.seats < 2:
            raise ValueError(f"{type(simulator).__name__} has one seat; SimulatorEnv makes it a Gymnasium environment.")
        self.stepper, self.seats = Stepper(simulator, 1, render_mode, RENDER_MODES), simulator.seats
        self.observation_space, self.action_space = simulator.observation_space, simulator.action_space
        self.takes_turns, self._rng = len(self.stepper.runner.action_axes) == 1, np.random.default_rng()

    def reset(self, seed: int | None = None) -> list[Turn]:
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        self.stepper.reset(self._rng, {})
        return self._turns([0.0] * self.seats, False, False)

    def step(self, actions: Mapping[int, Any]) -> list[Turn]:
        if not actions:
            return []
        given, arrays = [actions[seat] for seat in sorted(actions)], self.stepper.arrays
        if self.takes_turns:
            self.stepper.step(given[0], ())
        else:
            self.stepper.step(over(self.action_space, lambda _, *parts: np.array(parts), *given), (self.seats,))
        return self._turns(arrays["reward"][0].tolist(), arrays["terminated"].item(), arrays["truncated"].item())

    def _turns(self, rewards: list[float], terminated: bool, truncated: bool) -> list[Turn]:
        info = self.stepper.first_info()
        masks, moving = info.pop("action_mask", [None] * self.seats), info.pop("moving") & (not terminated | truncated)
        return [
            Turn(seat, self.stepper.seen((0, seat)), masks[seat], reward, terminated, truncated, moving[seat], info)
            for seat, reward in enumerate(rewards)
        ]


class _ZooTable(Table):
    """A PettingZoo environment, whose `possible_agents` are the seats."""

    def __init__(self, env: Any) -> None:
        self._env, self._names = env, list(env.possible_agents)
        self._seat, self.seats = {name: seat for seat, name in enumerate(self._names)}, len(self._names)
        for kind in ("observation", "action"):
            first, *others = map(getattr(env, f"{kind}_space"), self._names)
            for name, space in zip(self._names[1:], others, strict=True):
                if space != first:
                    raise ValueError(
                        f"One agent plays every seat, but the {kind}s of {self._names[0]} are {first}, and those of "
                        f"{name} {space}; SuperSuit's pad_observations_v0 and pad_action_space_v0 make them alike."
                    )
            setattr(self, f"{kind}_space", first)

    def _turn(self, name: Any, obs: Any, reward: Any, terminated: Any, truncated: Any, info: dict[str, Any]) -> Turn:
        ending = bool(terminated), bool(truncated)
        return Turn(
            self._seat[name], obs, info.get("action_mask"), reward, *ending, obs is not None and not any(ending), info
        )


class AECTable(_ZooTable):
    """An environment whose agents act one after another."""

    def reset(self, seed: int | None = None) -> list[Turn]:
        self._env.reset(seed=seed)
        return self._next()

    def step(self, actions: Mapping[int, Any]) -> list[Turn]:
        self._env.step(next(iter(actions.values()), None))
        return self._next()

    def _next(self) -> list[Turn]:
        env = self._env
        return [self._turn(env.agent_selection, *env.last())] if env.agents else []


class ParallelTable(_ZooTable):
    """An environment whose agents act at once."""

    def reset(self, seed: int | None = None) -> list[Turn]:
        obs, infos = self._env.reset(seed=seed)
        return [self._turn(name, obs[name], 0.0, False, False, infos.get(name, {})) for name in self._env.agents]

    def step(self, actions: Mapping[int, Any]) -> list[Turn]:
        if not actions:
            return []
        obs, rewards, ends, cuts, infos = self._env.step({self._names[seat]: x for seat, x in actions.items()})
        return [
            self._turn(name, obs.get(name), rewards.get(name, 0.0), ends.get(name), cuts.get(name), infos.get(name, {}))
            for name in self._names
            if name in obs or ends.get(name) or rewards.get(name)
        ]


def has_seats(env: object) -> bool:
    """Whether `env` is a simulator of several seats, or a PettingZoo environment."""
    if isinstance(env, Simulator):
        return env.seats > 1
    return (zoo := sys.modules.get("pettingzoo")) is not None and isinstance(env, zoo.AECEnv | zoo.ParallelEnv)


def table_of(env: Any) -> Table:
    """The table for an environment that `has_seats`."""
    if isinstance(env, Simulator):
        return SimulatorTable(env)
    return AECTable(env) if hasattr(env, "agent_iter") else ParallelTable(env)

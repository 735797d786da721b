"""The Python game that a simulator was rewritten from, as a table that speaks the simulator's terms."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pocketautograd.tree import flatten
from pocketenvs.errors import SimulatorError
from pocketenvs.gym_adapters import mask_of
from pocketenvs.nesting import choices, over, parts
from pocketenvs.simulator import Simulator
from pocketenvs.tables import Table, Turn, has_seats, table_of


class _GymnasiumTable(Table):
    """An environment of one seat."""

    seats = 1

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._env, self.observation_space, self.action_space = env, env.observation_space, env.action_space

    def reset(self, seed: int | None = None) -> list[Turn]:
        obs, info = self._env.reset(seed=seed)
        return self._turns(obs, 0.0, False, False, info)

    def step(self, actions: Mapping[int, Any]) -> list[Turn]:
        return self._turns(*self._env.step(actions[0])) if actions else []

    def _turns(self, obs: Any, reward: Any, terminated: Any, truncated: Any, info: dict[str, Any]) -> list[Turn]:
        mask = mask_of(self._env, info)
        return [Turn(0, obs, mask, reward, bool(terminated), bool(truncated), not (terminated or truncated), info)]


def table_for(world: Simulator, game: Any) -> Table:
    """The game's table, once its seats, actions and time limit are known to be the world's."""
    if not has_seats(game) and not isinstance(game, gymnasium.Env):
        raise TypeError(f"against= takes a Gymnasium Env or a PettingZoo environment, not {game!r}.")
    table = table_of(game) if has_seats(game) else _GymnasiumTable(game)
    limit = getattr(getattr(game, "spec", None), "max_episode_steps", None)
    same_actions = _range(world.action_space) == _range(table.action_space)
    for name, ours, theirs, same in (
        ("seats", world.seats, table.seats, world.seats == table.seats),
        ("action_space", world.action_space, table.action_space, same_actions),
        ("max_steps", world.max_steps, limit, limit in (None, world.max_steps)),
    ):
        if not same:
            raise SimulatorError(f"{type(world).__name__}.{name} is {ours}, but the game's is {theirs}.")
    return table


def _range(space: Any) -> list[Any]:
    """The actions that a space allows, whatever their dtype."""
    bounds = ((path, x, (x.low, x.high) if isinstance(x, spaces.Box) else choices(x)) for path, x in parts(space))
    return [(path, part.shape, np.array(ends, np.float32).tolist()) for path, part, ends in bounds]


def seen(world: Simulator, turn: Turn) -> tuple[Any, np.ndarray | None]:
    """The observation, and the mask as one row of flags. PettingZoo's board games put both in one dict."""
    obs, mask = turn.obs, turn.mask
    if isinstance(obs, Mapping) and "action_mask" in obs:
        mask, space = obs["action_mask"], world.observation_space
        if "observation" in obs and not (isinstance(space, spaces.Dict) and "observation" in space.spaces):
            obs = obs["observation"]
    nested = isinstance(mask, Mapping)  # its keys may come in any order
    return obs, None if mask is None else _flags(over(world.action_space, lambda _, x: x, mask) if nested else mask)


def _flags(mask: Any) -> np.ndarray:
    """Gymnasium nests the masks of several choices, where a simulator lays them end to end."""
    flatten(mask, leaves := list[Any](), [])
    return np.concatenate([np.ravel(leaf) for leaf in leaves if leaf is not None]).astype(bool)

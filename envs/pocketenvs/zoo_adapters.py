"""A simulator of several seats as a PettingZoo environment. A mask arrives as `info["action_mask"]`."""

from copy import deepcopy
from typing import Any

from gymnasium import Space
from pettingzoo import AECEnv, ParallelEnv

from pocketenvs.tables import RENDER_MODES, SimulatorTable, Turn


class _Seats:
    """What both kinds share. The agents are `player_0`, `player_1` and so on."""

    def __init__(self, table: SimulatorTable) -> None:
        self._table, self.simulator, viewer = table, table.stepper.runner.simulator, table.stepper.viewer
        self.possible_agents, self.agents = [f"player_{seat}" for seat in range(table.seats)], list[str]()
        self.observation_spaces = {name: deepcopy(table.observation_space) for name in self.possible_agents}
        self.action_spaces = {name: deepcopy(table.action_space) for name in self.possible_agents}
        self.render_mode = viewer and ("human" if viewer.on_screen else "rgb_array")
        pictures = {"render_modes": RENDER_MODES, "render_fps": self.simulator.render_fps}
        self.metadata = {"name": type(self.simulator).__name__, "is_parallelizable": not table.takes_turns, **pictures}

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]

    def render(self) -> Any:
        return self._table.stepper.render()

    def close(self) -> None:
        self._table.stepper.close()

    def _by_agent(self, turns: list[Turn]) -> tuple[dict[str, Any], ...]:
        """The observations, rewards, terminations, truncations and infos."""
        if self.render_mode == "human":
            self.render()
        rows = [
            (x.obs, x.reward, x.terminated, x.truncated, x.info | ({} if x.mask is None else {"action_mask": x.mask}))
            for x in turns
        ]
        return tuple(dict(zip(self.possible_agents, column, strict=True)) for column in zip(*rows, strict=True))


class SimulatorAECEnv(_Seats, AECEnv):  # type: ignore[misc]
    """For seats that take turns."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.agents, self._cumulative_rewards = list(self.possible_agents), dict.fromkeys(self.possible_agents, 0.0)
        self._skip_agent_selection = None
        self._show(self._table.reset(seed))

    def step(self, action: Any) -> None:
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
        else:
            self._show(self._table.step({self.possible_agents.index(mover): action}))
            self._cumulative_rewards[mover] = 0.0
            self._accumulate_rewards()

    def observe(self, agent: str) -> Any:
        return deepcopy(self._obs[agent])

    def _show(self, turns: list[Turn]) -> None:
        self._obs, self.rewards, self.terminations, self.truncations, self.infos = self._by_agent(turns)
        self.agent_selection = self.possible_agents[next((turn.seat for turn in turns if turn.moving), 0)]


class SimulatorParallelEnv(_Seats, ParallelEnv):  # type: ignore[misc]
    """For seats that act at once."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self.agents = list(self.possible_agents)
        obs, *_, infos = self._by_agent(self._table.reset(seed))
        return obs, infos

    def step(self, actions: dict[str, Any]) -> tuple[Any, ...]:
        if not self.agents:
            raise RuntimeError("No game is under way; call reset().")
        turns = self._table.step({seat: actions[name] for seat, name in enumerate(self.possible_agents)})
        self.agents = self.agents if turns[0].moving else []
        return self._by_agent(turns)

"""A simulator as a Gymnasium `Env` and as a `VectorEnv`."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pocketenvs.arguments import whole
from pocketenvs.simulator import Simulator
from pocketenvs.staging import Stage

if TYPE_CHECKING:
    from pocketenvs.drawing.viewer import Viewer

NOT_RESET = "Call reset() before step() or render()."


class SimulatorEnv(gymnasium.Env[Any, Any]):
    """One copy of a simulator as a Gymnasium environment. A mask arrives as `info["action_mask"]`."""

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, simulator: Simulator, render_mode: str | None = None) -> None:
        self.simulator = simulator
        self.observation_space, self.action_space = simulator.observation_space, simulator.action_space
        self.metadata = {**self.metadata, "render_fps": simulator.render_fps}
        self.render_mode = render_mode
        self._stage = Stage(simulator, 1)
        self.runner = self._stage.runner
        self._viewer = _viewer(simulator, render_mode, self.metadata["render_modes"])
        self._started = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=None if seed is None else int(seed))
        if seed is not None or not self._started:
            self.runner.seed(int(self.np_random.integers(2**63)))
        self._started = True
        self._stage.ended.data[0] = True
        self._stage.restart()
        return self._show()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._started:
            raise gymnasium.error.ResetNeeded(NOT_RESET)
        stage = self._stage
        stage.put_one(action)
        stage.advance()
        obs, info = self._show()
        return obs, stage.reward.data.item(), stage.terminated.data.item(), stage.truncated.data.item(), info

    def action_masks(self) -> np.ndarray | None:
        """Return the legal actions, (actions,) bool, or None if the world has no masks."""
        return None if self.runner.live_mask is None else np.array(self.runner.live_mask.data[0])

    def render(self) -> Any:
        if self._viewer is None:
            return None
        if not self._started:
            raise gymnasium.error.ResetNeeded(NOT_RESET)
        return self._viewer.show(self.runner.snapshot())

    def close(self) -> None:
        if self._viewer is not None:
            self._viewer.close()

    def _show(self) -> tuple[Any, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        info = {}
        for name, tensor in self._stage.info.items():
            values = tensor.data
            info[name] = values.item() if values.ndim == 1 else values[0].copy()
        return self.runner.live_obs.data[0].copy(), info


class SimulatorVectorEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` copies of a simulator, stepped in one native call, in any of Gymnasium's autoreset modes."""

    metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        simulator: Simulator,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        self.simulator = simulator
        self.num_envs = whole("num_envs", num_envs, 1)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.single_observation_space, self.single_action_space = simulator.observation_space, simulator.action_space
        self.observation_space = batch_space(simulator.observation_space, self.num_envs)
        self.action_space = batch_space(simulator.action_space, self.num_envs)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode, "render_fps": simulator.render_fps}
        self.render_mode = render_mode
        self._stage = Stage(simulator, self.num_envs)
        self.runner = self._stage.runner
        self._viewer = _viewer(simulator, render_mode, self.metadata["render_modes"])
        self._started = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Restart every copy, or those where `options["reset_mask"]` is true. One seed serves all the copies."""
        super().reset(seed=None if seed is None else whole("seed", seed, 0))
        if seed is not None or not self._started:
            self.runner.seed(int(self.np_random.integers(2**63)))
        self._started = True
        stage = self._stage
        which = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, np.bool_)))
        if which.shape != (self.num_envs,) or which.dtype != np.bool_:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {which!r}.")
        waiting = stage.ended.data & ~which
        stage.ended.data[:] = which
        stage.restart()
        stage.ended.data[:] = waiting
        return self.runner.live_obs.data.copy(), self._info()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not self._started:
            raise gymnasium.error.ResetNeeded(NOT_RESET)
        stage = self._stage
        stage.put_all(actions)
        final = {}
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            stage.restart_or_advance()
        elif self.autoreset_mode is AutoresetMode.SAME_STEP:
            stage.advance()
            if stage.ended.data.any():
                final = self._final()
                stage.restart()
        elif stage.ended.data.any():
            raise gymnasium.error.ResetNeeded(
                f"Copies {np.flatnonzero(stage.ended.data).tolist()} have ended. "
                "With autoreset disabled, call reset(options={'reset_mask': ended}) first."
            )
        else:
            stage.advance()
        flags = stage.terminated.data.copy(), stage.truncated.data.copy()
        return self.runner.live_obs.data.copy(), stage.reward.data.copy(), *flags, self._info() | final

    def render(self) -> tuple[Any, ...] | None:
        if self._viewer is None:
            return None
        return tuple(self._viewer.show(self.runner.snapshot(copy)) for copy in range(self.num_envs))

    def _info(self, where: np.ndarray | None = None) -> dict[str, Any]:
        """Gymnasium's layout: each key has a twin, `_key`, that says for which copies it holds."""
        info = {}
        for name, tensor in self._stage.info.items():
            info[name] = tensor.data.copy()
            info[f"_{name}"] = (self._everywhere if where is None else where).copy()
        return info

    def _final(self) -> dict[str, Any]:
        ended = self._stage.ended.data
        last = np.full(self.num_envs, None, object)
        for copy in np.flatnonzero(ended):
            last[copy] = self.runner.live_obs.data[copy].copy()
        return {
            "final_obs": last,
            "_final_obs": ended.copy(),
            "final_info": self._info(ended),
            "_final_info": ended.copy(),
        }

    @cached_property
    def _everywhere(self) -> np.ndarray:
        return np.ones(self.num_envs, np.bool_)


def _viewer(simulator: Simulator, render_mode: str | None, modes: list[str]) -> "Viewer | None":
    if render_mode is None:
        return None
    if render_mode not in modes:
        raise ValueError(f"render_mode must be {', '.join(map(repr, modes))} or None, not {render_mode!r}.")
    from pocketenvs.drawing.viewer import Viewer  # pygame takes a while to import, so only those who draw pay for it.

    return Viewer(simulator, on_screen=render_mode == "human")

"""A simulator as a Gymnasium `Env` and as a `VectorEnv`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pocketenvs.arguments import whole
from pocketenvs.simulator import Simulator
from pocketenvs.stepper import Stepper


class SimulatorEnv(gymnasium.Env[Any, Any]):
    """One copy of a simulator as a Gymnasium environment. A mask arrives as `info["action_mask"]`."""

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 30}  # noqa: RUF012
    """The render modes, and the world's steps a second."""

    def __init__(self, simulator: Simulator, render_mode: str | None = None) -> None:
        self.simulator, self.render_mode = simulator, render_mode
        self.observation_space, self.action_space = simulator.observation_space, simulator.action_space
        self.metadata = {**self.metadata, "render_fps": simulator.render_fps}
        self._copies = _for_one_player(simulator, 1, render_mode, self.metadata["render_modes"])
        self.runner = self._copies.runner
        """The `Runner` that holds the state."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode, and return its first observation and info. It takes no `options`."""
        super().reset(seed=None if seed is None else int(seed))
        self._copies.reset(self.np_random, options or {})
        return self._show()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Return the next observation, the reward, terminated, truncated and info."""
        arrays = self._copies.arrays
        arrays["ended"][0] = False
        self._copies.step(action, ())
        obs, info = self._show()
        return obs, arrays["reward"].item(), arrays["terminated"].item(), arrays["truncated"].item(), info

    def action_masks(self) -> np.ndarray | None:
        """Return the legal actions, (actions,) bool, or None if the world has no masks."""
        return None if self.runner.live_mask is None else np.array(self.runner.live_mask.data[0])

    def render(self) -> Any:
        """With "rgb_array", return the picture, (height, width, 3) uint8. With "human", show it."""
        return self._copies.render()

    def close(self) -> None:
        """Leave the window, if it has one."""
        self._copies.close()

    def _show(self) -> tuple[Any, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        return self._copies.seen(0), self._copies.first_info()


class SimulatorVectorEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` copies of a simulator, stepped in one native call, in any of Gymnasium's autoreset modes."""

    metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    """The render modes, the autoreset mode, and the world's steps a second."""

    def __init__(
        self,
        simulator: Simulator,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        self.simulator, self.render_mode = simulator, render_mode
        self.num_envs, self.autoreset_mode = whole("num_envs", num_envs, 1), AutoresetMode(autoreset_mode)
        self.single_observation_space, self.single_action_space = simulator.observation_space, simulator.action_space
        self.observation_space = batch_space(simulator.observation_space, self.num_envs)
        """The world's, with a first axis of `num_envs`."""
        self.action_space = batch_space(simulator.action_space, self.num_envs)
        """The world's, with a first axis of `num_envs`."""
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode, "render_fps": simulator.render_fps}
        self._copies = _for_one_player(simulator, self.num_envs, render_mode, self.metadata["render_modes"])
        self.runner, self._everywhere = self._copies.runner, np.ones(self.num_envs, bool)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Restart every copy, or those where `options["reset_mask"]` is true. One seed serves all the copies."""
        super().reset(seed=None if seed is None else whole("seed", seed, 0))
        options = dict(options or {})
        which = np.asarray(options.pop("reset_mask", self._everywhere))
        if which.shape != (self.num_envs,) or which.dtype != np.bool_:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {which!r}.")
        self._copies.reset(self.np_random, options, which)
        return self._copies.seen(slice(None)), self._info(self._everywhere)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Return the observations, rewards, terminations, truncations and infos, each (num_envs, ...)."""
        arrays, final = self._copies.arrays, {}
        if self.autoreset_mode is AutoresetMode.DISABLED and arrays["ended"].any():
            raise gymnasium.error.ResetNeeded(
                f"Copies {np.flatnonzero(arrays['ended']).tolist()} have ended. "
                "With autoreset disabled, call reset(options={'reset_mask': ended}) first."
            )
        self._copies.step(actions, (self.num_envs,))
        if self.autoreset_mode is AutoresetMode.SAME_STEP and (ended := arrays["ended"].copy()).any():
            last = np.full(self.num_envs, None, object)
            for copy in np.flatnonzero(ended):
                last[copy] = self._copies.seen(int(copy))
            final = {
                "final_obs": last,
                "_final_obs": ended,
                "final_info": self._info(ended),
                "_final_info": ended.copy(),
            }
            self._copies.reset(self.np_random, {}, ended)
        obs, info = self._copies.seen(slice(None)), self._info(self._everywhere) | final
        return obs, arrays["reward"].copy(), arrays["terminated"].copy(), arrays["truncated"].copy(), info

    def render(self) -> tuple[Any, ...] | None:
        """With "rgb_array", return each copy's picture, (height, width, 3) uint8."""
        viewer = self._copies.viewer
        return viewer and tuple(viewer.show(self.runner.snapshot(copy)) for copy in range(self.num_envs))

    def _info(self, where: np.ndarray) -> dict[str, Any]:
        """Gymnasium's layout: each key has a twin, `_key`, that says for which copies it holds."""
        info = {}
        for name, values in self._copies.figures.items():
            info[name], info[f"_{name}"] = values.copy(), where.copy()
        return info


def mask_of(env: gymnasium.Env[Any, Any], info: dict[str, Any]) -> Any:
    """Any environment's legal actions: from its latest `info`, or its `action_masks`, a method or an attribute."""
    mask = info.get("action_mask")
    if mask is None and env.has_wrapper_attr("action_masks"):
        mask = env.get_wrapper_attr("action_masks")
    return mask() if callable(mask) else mask


def _for_one_player(simulator: Simulator, n: int, render_mode: str | None, modes: list[str]) -> Stepper:
    if simulator.seats > 1:
        raise ValueError(
            f"{type(simulator).__name__} has {simulator.seats} seats, and a Gymnasium environment has one player; "
            "use pocketenvs.to_pettingzoo."
        )
    return Stepper(simulator, n, render_mode, modes)

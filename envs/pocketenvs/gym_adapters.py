"""A simulator as a Gymnasium `Env` and as a `VectorEnv`."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pocketautograd import Program, Tensor, check, when, zeros
from pocketautograd.tree import map_leaves
from pocketenvs.arguments import whole
from pocketenvs.nesting import choices, over
from pocketenvs.runner import Runner, rules
from pocketenvs.simulator import Simulator

NOT_RESET = "Call reset() before step() or render()."


class _Copies:
    """A runner behind one native call, which restarts some copies and may step the others. `arrays` hold the result."""

    def __init__(self, simulator: Simulator, n: int, render_mode: str | None, modes: list[str]) -> None:
        self.runner, self.space = Runner(simulator, n), simulator.action_space
        self.nested = isinstance(self.space, spaces.Dict | spaces.Tuple)
        self.info = {name: zeros(x.shape, x.dtype) for name, x in simulator.info(self.runner.values()).items()}
        if self.runner.live_mask is not None:
            self.info["action_mask"] = zeros(self.runner.live_mask.shape, np.int8)  # as Space.sample takes it
        self.program = Program(
            self._tick,
            [self.runner.simulator, rules],
            action=over(
                self.space, lambda part: zeros((n, *part.shape), part.dtype if part.dtype.kind == "f" else np.int64)
            ),
            reward=zeros(n),
            stepping=zeros((), bool),
            **{name: zeros(n, bool) for name in ("terminated", "truncated", "ended")},
        )
        self.seeded_from: np.random.Generator | None = None
        self.viewer: Any = None
        if render_mode is not None:
            if render_mode not in modes:
                raise ValueError(f"render_mode must be {', '.join(map(repr, modes))} or None, not {render_mode!r}.")
            from pocketenvs.drawing.viewer import Viewer  # only those who draw wait for pygame

            self.viewer = Viewer(simulator, on_screen=render_mode == "human")
        self.__setstate__({})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy looks at its own memory."""
        vars(self).update(state)
        self.arrays = map_leaves(lambda x: x.data, {**self.program.buffers, "obs": self.runner.live_obs})
        self.figures = {name: x.data for name, x in self.info.items()}

    def reset(self, rng: np.random.Generator, options: dict[str, Any], which: Any = True) -> None:
        """Restart `which` copies. A new `rng`, from a seed or assigned, starts the world's random numbers afresh."""
        if options:
            raise ValueError(f"A Simulator's reset takes no options, and got {options}; change the world's attributes.")
        if rng is not self.seeded_from:
            self.runner.seed(int(rng.integers(2**63)))
            self.seeded_from = rng
        waiting = self.arrays["ended"] & np.logical_not(which)
        self.arrays["ended"][:], self.arrays["stepping"][...] = which, False
        self.program()
        self.arrays["ended"][:], self.arrays["stepping"][...] = waiting, True

    def step(self, action: Any, batch: tuple[int, ...]) -> None:
        """Restart the copies that have ended, and give the others `action`, whose shapes start with `batch`."""
        if self.seeded_from is None:
            raise gymnasium.error.ResetNeeded(NOT_RESET)
        if self.nested:
            over(self.space, partial(_write_action, batch), self.arrays["action"], action)
        else:
            _write_action(batch, self.space, self.arrays["action"], action)
        self.program()

    def seen(self, copies: int | slice) -> Any:
        """The observation of one copy, or those of several."""
        obs = self.arrays["obs"]
        return obs[copies].copy() if type(obs) is np.ndarray else map_leaves(lambda x: x[copies].copy(), obs)

    def _tick(self, action: Any, stepping: Tensor, ended: Tensor, **outcome: Tensor) -> None:
        runner = self.runner

        def require_inside(space: Any, part: Tensor) -> None:
            if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
                low, count = (x.reshape(space.shape) for x in choices(space))
                check(((part >= low) & (part < low + count)) | ~stepping, f"The action is not in {self.space}.")
            elif part.dtype.kind == "f":
                check(part.isfinite() | ~stepping, "The action is NaN or infinite.")

        over(self.space, require_inside, action)

        def advance() -> None:
            step = runner.advance(action, only=~ended)
            for name, buffer in outcome.items():
                buffer.assign(getattr(step, name))
            ended.assign(step.done)

        runner.restart(ended.detach())
        when(stepping, advance)
        shown = {**runner.simulator.info(runner.values()), "action_mask": runner.mask}
        for name, buffer in self.info.items():
            buffer.assign(shown[name])


def _write_action(batch: tuple[int, ...], space: Any, array: np.ndarray, action: Any) -> None:
    if (shape := batch + space.shape) or type(action) not in (int, np.int64):
        given, kinds = np.asarray(action), "iubf" if array.dtype.kind == "f" else "iub"
        if given.shape != shape or given.dtype.kind not in kinds:
            kind = "numbers" if "f" in kinds else "integers"
            raise ValueError(f"Actions in {space} are {kind} of shape {shape} here, not {action!r}.")
    array[...] = action


class SimulatorEnv(gymnasium.Env[Any, Any]):
    """One copy of a simulator as a Gymnasium environment. A mask arrives as `info["action_mask"]`."""

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, simulator: Simulator, render_mode: str | None = None) -> None:
        self.simulator, self.render_mode = simulator, render_mode
        self.observation_space, self.action_space = simulator.observation_space, simulator.action_space
        self.metadata = {**self.metadata, "render_fps": simulator.render_fps}
        self._copies = _Copies(simulator, 1, render_mode, self.metadata["render_modes"])
        self.runner = self._copies.runner

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=None if seed is None else int(seed))
        self._copies.reset(self.np_random, options or {})
        return self._show()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        arrays = self._copies.arrays
        arrays["ended"][0] = False
        self._copies.step(action, ())
        obs, info = self._show()
        return obs, arrays["reward"].item(), arrays["terminated"].item(), arrays["truncated"].item(), info

    def action_masks(self) -> np.ndarray | None:
        """Return the legal actions, (actions,) bool, or None if the world has no masks."""
        return None if self.runner.live_mask is None else np.array(self.runner.live_mask.data[0])

    def render(self) -> Any:
        if self._copies.viewer is None:
            return None
        if self._copies.seeded_from is None:
            raise gymnasium.error.ResetNeeded(NOT_RESET)
        return self._copies.viewer.show(self.runner.snapshot())

    def close(self) -> None:
        if self._copies.viewer is not None:
            self._copies.viewer.close()

    def _show(self) -> tuple[Any, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        info = {}
        for name, values in self._copies.figures.items():
            info[name] = values.item() if values.ndim == 1 else values[0].copy()
        return self._copies.seen(0), info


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
        self.simulator, self.render_mode = simulator, render_mode
        self.num_envs, self.autoreset_mode = whole("num_envs", num_envs, 1), AutoresetMode(autoreset_mode)
        self.single_observation_space, self.single_action_space = simulator.observation_space, simulator.action_space
        self.observation_space = batch_space(simulator.observation_space, self.num_envs)
        self.action_space = batch_space(simulator.action_space, self.num_envs)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode, "render_fps": simulator.render_fps}
        self._copies = _Copies(simulator, self.num_envs, render_mode, self.metadata["render_modes"])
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
        obs, reward, flags = (
            self._copies.seen(slice(None)),
            arrays["reward"].copy(),
            (arrays["terminated"], arrays["truncated"]),
        )
        return obs, reward, flags[0].copy(), flags[1].copy(), self._info(self._everywhere) | final

    def render(self) -> tuple[Any, ...] | None:
        viewer = self._copies.viewer
        return viewer and tuple(viewer.show(self.runner.snapshot(copy)) for copy in range(self.num_envs))

    def _info(self, where: np.ndarray) -> dict[str, Any]:
        """Gymnasium's layout: each key has a twin, `_key`, that says for which copies it holds."""
        info = {}
        for name, values in self._copies.figures.items():
            info[name], info[f"_{name}"] = values.copy(), where.copy()
        return info

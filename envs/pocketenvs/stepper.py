"""Steps copies of a simulator from Python, with NumPy in and out."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pocketautograd import Program, Tensor, check, when, zeros
from pocketautograd.tree import map_leaves
from pocketenvs.nesting import choices, over
from pocketenvs.runner import Runner, rules
from pocketenvs.simulator import Simulator

NOT_RESET = "Call reset() before step() or render()."


class Stepper:
    """A runner behind one native call, which restarts some copies and may step the others. `arrays` hold the result."""

    def __init__(self, simulator: Simulator, n: int, render_mode: str | None, modes: list[str]) -> None:
        self.runner, self.space = Runner(simulator, n), simulator.action_space
        self.nested = isinstance(self.space, spaces.Dict | spaces.Tuple)
        self.info = {name: zeros(x.shape, x.dtype) for name, x in simulator.info(self.runner.values()).items()}
        if self.runner.live_mask is not None:
            self.info["action_mask"] = zeros(self.runner.live_mask.shape, np.int8)  # as Space.sample takes it
        if simulator.seats > 1:
            self.info["moving"] = zeros((n, simulator.seats), bool)
        axes = self.runner.action_axes
        self.program = Program(
            self._tick,
            [self.runner.simulator, rules],
            action=over(self.space, lambda x: zeros((*axes, *x.shape), x.dtype if x.dtype.kind == "f" else np.int64)),
            reward=zeros(self.runner.returns.shape),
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

    def seen(self, copies: int | slice | tuple[int, int]) -> Any:
        """The observation of one copy or of one of its seats, or those of several."""
        obs = self.arrays["obs"]
        return obs[copies].copy() if type(obs) is np.ndarray else map_leaves(lambda x: x[copies].copy(), obs)

    def first_info(self) -> dict[str, Any]:
        """The first copy's figures, as Python numbers or arrays of their own."""
        return {name: x.item() if x.ndim == 1 else x[0].copy() for name, x in self.figures.items()}

    def render(self) -> Any:
        """The first copy's picture, as the render mode has it."""
        if self.viewer is not None and self.seeded_from is None:
            raise gymnasium.error.ResetNeeded(NOT_RESET)
        return self.viewer and self.viewer.show(self.runner.snapshot())

    def close(self) -> None:
        """Close its window."""
        if self.viewer is not None:
            self.viewer.close()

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
        if runner.simulator.seats > 1:
            shown["moving"] = runner.moving
        for name, buffer in self.info.items():
            buffer.assign(shown[name])


def _write_action(batch: tuple[int, ...], space: Any, array: np.ndarray, action: Any) -> None:
    if (shape := batch + space.shape) or type(action) not in (int, np.int64):
        given, kinds = np.asarray(action), "iubf" if array.dtype.kind == "f" else "iub"
        if given.shape != shape or given.dtype.kind not in kinds:
            kind = "numbers" if "f" in kinds else "integers"
            raise ValueError(f"Actions in {space} are {kind} of shape {shape} here, not {action!r}.")
    array[...] = action

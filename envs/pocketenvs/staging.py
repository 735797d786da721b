"""A runner behind fixed buffers, so that a step from Python is one bare native call."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from pocketautograd import check, jit, zeros
from pocketenvs.runner import Runner, Step
from pocketenvs.simulator import Simulator


class Stage:
    """Put an action, call `advance()`, then read `reward`, `terminated`, `truncated`, `info` and the runner."""

    def __init__(self, simulator: Simulator, n: int) -> None:
        self.runner = Runner(simulator, n)
        self._space = space = simulator.action_space
        self._shape = space.shape or ()
        self._whole = not np.issubdtype(np.dtype(space.dtype), np.floating)
        self.action = zeros((n, *self._shape), np.int64 if self._whole else np.dtype(space.dtype))
        self.reward = zeros((n,), np.float32)
        self.terminated, self.truncated, self.ended = (zeros((n,), np.bool_) for _ in range(3))
        self._figures = {name: zeros(v.shape, v.dtype) for name, v in simulator.info(self.runner.state).items()}
        self.info = (
            self._figures if self.runner.live_mask is None else self._figures | {"action_mask": self.runner.live_mask}
        )

    def put_one(self, action: Any) -> None:
        """Stage the action of a single copy."""
        if type(action) in (int, np.int64) and not self._shape:
            self.action.data[0] = action
        else:
            self.action.data[0] = self._checked(action, self._shape)

    def put_all(self, actions: Any) -> None:
        """Stage an action for each copy."""
        self.action.data[...] = self._checked(actions, self.action.shape)

    @cached_property
    def advance(self) -> Callable[[], Any]:
        """Step every copy, and mark those that end in `ended`."""
        return jit(self._advance).bind()

    @cached_property
    def restart(self) -> Callable[[], Any]:
        """Restart the copies marked in `ended`, and clear the marks."""
        return jit(self._restart).bind()

    @cached_property
    def restart_or_advance(self) -> Callable[[], Any]:
        """Restart the copies marked in `ended` and step the others."""
        return jit(self._restart_or_advance).bind()

    def __getstate__(self) -> dict[str, Any]:
        """A copy binds native code to its own buffers."""
        return {name: value for name, value in vars(self).items() if name not in vars(Stage)}

    def _advance(self) -> None:
        self._check_action()
        self._publish(self.runner.advance(self.action[:]))

    def _restart(self) -> None:
        self.runner.restart(self.ended[:])
        for name, value in self.runner.simulator.info(self.runner.state).items():
            self._figures[name].assign(value)
        self.ended.assign(zeros(self.ended.shape, np.bool_))

    def _restart_or_advance(self) -> None:
        self._check_action()
        self.runner.restart(self.ended[:])
        self._publish(self.runner.advance(self.action[:], only=~self.ended))

    def _publish(self, step: Step) -> None:
        self.reward.assign(step.reward)
        self.terminated.assign(step.terminated)
        self.truncated.assign(step.truncated)
        self.ended.assign(step.done)
        for name, value in step.info.items():
            self._figures[name].assign(value)

    def _checked(self, action: Any, shape: tuple[int, ...]) -> np.ndarray:
        array = np.asarray(action)
        if array.shape != shape or array.dtype.kind not in ("iub" if self._whole else "iubf"):
            kind = "integers" if self._whole else "numbers"
            raise ValueError(f"Actions in {self._space} are {kind} of shape {shape} here, not {action!r}.")
        return array

    def _check_action(self) -> None:
        """The range is checked in native code, where it costs nanoseconds."""
        space, action = self._space, self.action
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            count = space.n if isinstance(space, spaces.Discrete) else space.nvec
            low = np.asarray(space.start, np.int64)
            check(((action >= low) & (action < np.asarray(low + count))).all(), f"The action is not in {space}.")
        elif not self._whole:
            check(action.isfinite().all(), "The action is NaN or infinite.")

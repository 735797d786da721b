"""The buffers through which Python hands transitions to compiled code."""

from typing import Any

import numpy as np

from pocketautograd import ones, zeros
from pocketautograd.dtypes import Array
from pocketrl.errors import Diverged, UsageError, brief
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import Observations


class View:
    """Packed observations [n, width] and masks [n, actions], and the means to write them from Python."""

    def __init__(self, n: int, observations: Observations, actions: Actions, *, batched: bool = False) -> None:
        self.obs = zeros((n, observations.width), observations.dtype)
        self.mask = ones((n, actions.mask_width), bool) if actions.mask_width else None
        self.obs_rows = self.obs.data
        self.mask_rows = np.ones((n, 0), bool) if self.mask is None else self.mask.data
        self.write_obs = observations.writer(self.obs_rows if batched else self.obs_rows[0])
        self._actions, self._batched, self.masked = actions, batched, False

    def write_mask(self, mask: Any) -> None:
        """Pack a mask, or a batch of them. None allows every action."""
        if mask is not None:
            self.masked = True
            self._actions.write_mask(self.mask_rows if self._batched else self.mask_rows[0], mask)
        elif self.masked:
            self.mask_rows[...], self.masked = True, False


class Staging:
    """One step of `n` streams: from `start`, by `action`, to `outcome`."""

    def __init__(self, n: int, observations: Observations, actions: Actions, *, batched: bool = False) -> None:
        self.start, self.outcome = (View(n, observations, actions, batched=batched) for _ in range(2))
        self.action, self.reward = zeros((n, *actions.shape), actions.dtype), zeros(n)
        self.terminated, self.truncated = zeros(n, bool), zeros(n, bool)
        self.rewards, self.terminations, self.truncations = self.reward.data, self.terminated.data, self.truncated.data
        self.action_rows = self.action.data if batched else self.action.data[0, ...]
        self.read_action, self._observations = actions.reader(self.action_rows), observations

    def stage_outcome(self, reward: float, next_obs: Any, next_mask: Any, ending: tuple[bool, bool]) -> None:
        """Pack the second half of a transition. With no `next_obs`, a terminal one stays where it was."""
        if next_obs is None and ending[0]:
            self.outcome.obs_rows[...] = self.start.obs_rows
        else:
            self.outcome.write_obs(next_obs)
        self.outcome.write_mask(next_mask)
        self.rewards[0], (self.terminations[0], self.truncations[0]) = reward, ending

    def blame(self, error: UsageError | Diverged, step: int) -> Exception:
        """`error` again, naming the step and whichever staged value its message speaks of."""
        start, outcome, culprit = self.start, self.outcome, self._observations.culprit
        values: dict[str, Any] = {"reward": self.rewards.squeeze(), "action": self.action_rows}
        values |= {"observation": culprit(start.obs_rows), "next observation": culprit(outcome.obs_rows)}
        return at_step(error, step, values)


def at_step(error: UsageError | Diverged, step: int, values: dict[str, Array | str | None]) -> Exception:
    """`error` again, naming the step and whichever of `values` its message speaks of."""
    found = [x for name, x in values.items() if x is not None and str(error).startswith(f"the {name} ")]
    with np.printoptions(threshold=12):
        detail = f": {brief(found[0])}" if found and "doesn't fit" not in str(error) else ""
    return type(error)(f"At step {step:,}: {error}{detail}")


def reward_of(reward: Any) -> float:
    """A reward as a float."""
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except TypeError, ValueError, OverflowError:
        raise UsageError(f"a reward must be one number, not {reward!r}") from None


def flags(terminated: Any, truncated: Any) -> tuple[bool, bool]:
    """The two ending flags as bools. Any other number is likelier a reward in the wrong place."""
    try:
        if terminated in (False, True, None) and truncated in (False, True, None):
            return bool(terminated), bool(truncated)
    except ValueError:  # an array of several
        pass
    raise UsageError(f"terminated and truncated must each be true or false, not {terminated!r} and {truncated!r}")


def require_next_mask(mask: Any, next_mask: Any, terminated: bool) -> None:
    """Refuse a masked step that doesn't say what is legal after it."""
    if mask is not None and next_mask is None and not terminated:
        raise UsageError("mask was given without next_mask; pass next_mask too, unless the episode terminated")

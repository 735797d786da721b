"""Transitions, and the streams that they come from."""

from typing import Any, NamedTuple

import numpy as np

from pocketautograd import Stateful, Tensor, as_tensor, where, zeros
from pocketrl.spaces.observations import Observations


def counter() -> Tensor:
    """An int64 scalar that starts at 0."""
    return zeros((), np.int64)


class Transitions(NamedTuple):
    """One step of each of n streams. Observations are packed [n, width], actions [n, ...], and the rest is [n].

    A mask of None allows every action. `log_prob` is that of the action when it was chosen, if known.
    Rows that aren't `valid` are ignored.
    """

    obs: Tensor
    mask: Tensor | None
    action: Tensor
    reward: Tensor
    next_obs: Tensor
    next_mask: Tensor | None
    terminated: Tensor
    truncated: Tensor
    log_prob: Tensor | None = None
    valid: Tensor | None = None
    state: Tensor | None = None  # a GRU's, before it saw `obs`


class Streams(Stateful):
    """Where each of `n` environments or characters stands in its episode."""

    def __init__(self, n: int, observations: Observations, frames: int, memory: int) -> None:
        self.last = zeros(n, np.int64)  # the serial number of its latest transition; 0 at an episode's start
        self.total = zeros(n, np.float64)  # its return so far
        self.length = zeros(n, np.int64)  # and its steps
        self.obs = zeros((n, observations.width), observations.dtype)  # the observation that it has reached
        self.memory = zeros((n, memory), observations.dtype) if memory else None  # from before it saw that
        self.frames = zeros((n, frames), np.int64)  # where a FrameReplay last put its frames

    def jumped(self, obs: Tensor) -> Tensor:
        """For each stream, whether its row of `obs` [n, width] isn't where it had got to."""
        return (obs != self.obs).any(axis=1)

    def unlink(self, which: Tensor | bool) -> None:
        """Keep the next transition of the streams marked in `which` [n] from being linked to their last."""
        self.last.assign(where(which, 0, self.last))

    def cut(self, which: Tensor | bool) -> None:
        """Start new episodes in the streams marked in `which` [n]."""
        self.unlink(which)
        self.total.assign(where(which, 0, self.total))
        self.length.assign(where(which, 0, self.length))
        if self.memory is not None:
            self.memory.assign(where(as_tensor(which).reshape(-1, 1), 0, self.memory))

    def members(self) -> dict[str, Any]:
        seen = {"obs": self.obs, "memory": self.memory, "frames": self.frames}
        return {"last": self.last, "total": self.total, "length": self.length, **seen}

"""Transitions, the streams they come from, and the table that stores them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pocketautograd import Tensor, arange, maximum, where, zeros
from pocketrl import limits
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import Observations
from pocketrl.state import Part, counter


class Transitions(NamedTuple):
    """One step of each of n streams. Observations are packed [n, width] and actions raw; the rest is [n].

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


class Streams(Part):
    """Where each of `n` environments or characters stands in its episode."""

    def __init__(self, n: int, width: int) -> None:
        self.last = zeros(n, np.int64)  # the serial number of its latest transition; 0 at an episode's start
        self.total = zeros(n, np.float64)  # its return so far
        self.obs = zeros((n, width))  # the observation it has reached

    def resume(self, obs: Tensor) -> None:
        """Cut each stream whose row of `obs` [n, width] isn't where it had got to."""
        self.cut((obs != self.obs).any(axis=1))

    def unlink(self, which: Tensor | bool) -> None:
        """Keep the next transition of the streams marked in `which` [n] from being linked to their last."""
        self.last.assign(where(which, 0, self.last))

    def cut(self, which: Tensor | bool) -> None:
        """Start new episodes in the streams marked in `which` [n]."""
        self.unlink(which)
        self.total.assign(where(which, 0, self.total))


class Table(Part):
    """Transitions in rows 1 to `capacity`, in order of arrival, each linked to the next one of its own episode.

    Links keep any number of streams apart in one table, with no padding. Row 0 takes the writes that are not
    wanted, and a link of 0 leads nowhere.
    """

    def __init__(self, capacity: int, observations: Observations, actions: Actions) -> None:
        size = capacity * self.row_bytes(observations, actions)
        limits.require(size, limits.MEMORY_BYTES, f"{capacity:,} transitions take {{}} bytes", "store fewer")
        self.capacity, self._actions = capacity, actions
        self.first = Tensor(1)  # the serial number of the first transition
        self.count = counter()  # of transitions since then
        self.obs = self.column(observations.stored_dtype, observations.width)
        self.next_obs = self.column(observations.stored_dtype, observations.width)
        self.action = self.column(np.float32 if actions.kind == "Box" else np.int32, *actions.shape)
        self.reward = self.column(np.float32)
        self.terminated = self.column(bool)
        self.link = self.column(np.int32)

    @staticmethod
    def row_bytes(observations: Observations, actions: Actions) -> int:
        """About how much one transition takes."""
        obs = observations.width * observations.stored_dtype.itemsize
        return 2 * obs + 4 * math.prod(actions.shape) + actions.mask_width + 9

    def column(self, dtype: DTypeLike, *shape: int) -> Tensor:
        """A new column. Its memory is taken only as rows are written."""
        return zeros((self.capacity + 1, *shape), dtype)

    def rows_used(self) -> int:
        """How many leading rows hold anything."""
        return min(int(self.count), self.capacity) + 1

    def clear(self) -> None:
        """Drop every transition."""
        self.first += self.count
        self.count.assign(0)

    def follow(self, earlier: Table) -> None:
        """Take over from another table, so that no stream's old serial number names a row of this one."""
        self.first.assign(earlier.first + earlier.count)

    def store(self, step: Transitions, streams: Streams, *, overwrite: bool) -> Tensor:
        """Write `step`, link it to each stream's last transition, and return its rows [n].

        A full table either overwrites its oldest rows or drops the new ones.
        """
        n, wanted = len(step.reward), step.valid
        places = self.count + (arange(n) if wanted is None else wanted.cumsum() - 1)
        if not overwrite:
            wanted = places < self.capacity if wanted is None else wanted & (places < self.capacity)
        rows = (places % self.capacity if overwrite else places) + 1
        serials = self.first + places
        if wanted is not None:
            rows, serials = where(wanted, rows, 0), where(wanted, serials, 0)
        self.count += n if wanted is None else wanted.sum()

        self.obs[rows], self.next_obs[rows] = step.obs, step.next_obs
        self.action[rows] = self._actions.encode(step.action)
        self.reward[rows], self.terminated[rows] = step.reward, step.terminated
        self.link[rows] = 0
        before = streams.last - self.first
        still_here = before >= maximum(self.count - self.capacity, 0)
        self.link[where(still_here, (before % self.capacity if overwrite else before) + 1, 0)] = rows
        streams.last.assign(serials)
        return rows

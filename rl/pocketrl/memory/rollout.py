"""The fresh experience of the on-policy agents, and its returns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pocketautograd import Tensor, arange, loop, minimum, when, where
from pocketrl.memory.transitions import Streams, Table, Transitions
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import Observations
from pocketrl.state import counter

CHUNK = 256  # rows valued at a time, so that the activations stay in the cache


class Batch(NamedTuple):
    """Rows of a rollout whose returns have been estimated. Actions are coded."""

    obs: Tensor
    mask: Tensor | None
    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    target: Tensor


class Rollout(Table):
    """Exactly `capacity` transitions. Any that arrive while it is full and being learned from are dropped."""

    def __init__(self, capacity: int, observations: Observations, actions: Actions) -> None:
        super().__init__(capacity, observations, actions)
        self.mask = self.column(bool, actions.mask_width) if actions.mask_width else None
        self.log_prob = self.column(np.float32)
        self.advantage = self.column(np.float32)
        self.target = self.column(np.float32)
        self.order = self.column(np.int32)  # in which this epoch visits the rows
        self.cursor = counter()  # updates made on this rollout

    def add(self, step: Transitions, streams: Streams) -> None:
        """Store one step of each stream."""
        rows = self.store(step, streams, overwrite=False)
        self.log_prob[rows] = step.log_prob
        if self.mask is not None:
            self.mask[rows] = True if step.mask is None else step.mask

    def full(self) -> Tensor:
        """Whether it is time to learn."""
        return self.count >= self.capacity

    def clear(self) -> None:
        super().clear()
        self.cursor.assign(0)

    def estimate(self, value: Callable[[Tensor], Tensor], gamma: Tensor, trust: Tensor | float) -> None:
        """Fill in each row's λ-return as `target`, with λ = `trust`, and `advantage`: how far it exceeds `value`."""
        values, chunk = self.advantage, min(CHUNK, self.capacity)

        def appraise(index: Tensor) -> None:
            rows = minimum(index * chunk + arange(1, chunk + 1), self.capacity)
            values[rows] = value(self.obs[rows])

        def step_back(index: Tensor) -> None:
            row = self.capacity - index
            link, terminated = self.link[row], self.terminated[row]

            def bootstrap() -> None:  # the episode goes on outside this rollout: row 0 stands in for the rest
                values[0] = self.target[0] = value(self.next_obs[row].unsqueeze(0))[0]

            when((link == 0) & ~terminated, bootstrap)
            future = values[link] + trust * (self.target[link] - values[link])
            self.target[row] = self.reward[row] + where(terminated, 0, gamma * future)

        loop(-(-self.capacity // chunk), appraise)
        loop(self.capacity, step_back)
        self.advantage.assign(self.target - values)

    def batch(self, rows: Tensor | slice) -> Batch:
        """The given rows."""
        mask = None if self.mask is None else self.mask[rows]
        return Batch(
            self.obs[rows], mask, self.action[rows], self.log_prob[rows], self.advantage[rows], self.target[rows]
        )

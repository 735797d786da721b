"""The replay buffer of the off-policy agents."""

from typing import NamedTuple

import numpy as np

from pocketautograd import Generator, Tensor, full, minimum, where
from pocketrl.memory.priorities import Priorities
from pocketrl.memory.transitions import Streams, Table, Transitions
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import Observations
from pocketrl.state import counter


class Batch(NamedTuple):
    """Sampled n-step transitions. The target is `reward + discount * value(next_obs)`; actions are coded."""

    rows: Tensor
    weight: Tensor | None  # undoes the bias of prioritized sampling
    obs: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor  # 0 where the episode terminated
    next_obs: Tensor
    next_mask: Tensor | None


class Replay(Table):
    """The latest `capacity` transitions."""

    def __init__(self, capacity: int, observations: Observations, actions: Actions, prioritized: bool = False) -> None:
        super().__init__(capacity, observations, actions)
        self.next_mask = self.column(bool, actions.mask_width) if actions.mask_width else None
        self.credit = counter()  # transitions that no update has answered yet
        self.priorities = Priorities(capacity + 1) if prioritized else None

    def add(self, step: Transitions, streams: Streams) -> None:
        """Store one step of each stream."""
        rows = self.store(step, streams, overwrite=True)
        if self.next_mask is not None:
            self.next_mask[rows] = True if step.next_mask is None else step.next_mask
        if self.priorities is not None:
            self.priorities.admit(rows)

    def clear(self) -> None:
        super().clear()
        self.credit.assign(0)
        if self.priorities is not None:
            self.priorities.tree.assign(0)

    def sample(self, rng: Generator, size: int, gamma: Tensor, n_step: int) -> Batch:
        """Draw `size` transitions, each summed with up to `n_step - 1` that followed it in its episode."""
        if self.priorities is None:
            rows, weight = rng.integers(minimum(self.count, self.capacity), size) + 1, None
        else:
            rows, weight = self.priorities.sample(rng, size)
        last, reward, discount = rows, self.reward[rows], full(size, gamma)
        for _ in range(n_step - 1):
            link = self.link[last].astype(np.int64)
            goes_on = link > 0
            last = where(goes_on, link, last)
            reward = where(goes_on, reward + discount * self.reward[last], reward)
            discount = where(goes_on, discount * gamma, discount)
        discount = where(self.terminated[last], 0, discount)
        next_mask = None if self.next_mask is None else self.next_mask[last]
        return Batch(rows, weight, self.obs[rows], self.action[rows], reward, discount, self.next_obs[last], next_mask)

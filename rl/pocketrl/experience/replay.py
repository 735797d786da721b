"""The replay buffer of the off-policy algorithms."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pocketautograd import Generator, Tensor, full, minimum, where
from pocketautograd.dtypes import Array
from pocketrl.experience.priorities import Priorities
from pocketrl.experience.table import Column, Packing, Table
from pocketrl.experience.transitions import Streams, Transitions, counter

BACKLOG = 10_000  # updates that may be owed
NARROWEST, LEAST_WINDOW = 0.018, 1000  # of the windows on recent experience: as a share of all steps, and in steps


class ReplayBatch(NamedTuple):
    """Sampled n-step transitions. The target is `reward + discount * value(next_obs)`; actions are coded."""

    obs: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor  # 0 where the episode terminated
    next_obs: Tensor
    next_mask: Tensor | None
    weight: Tensor | float  # undoes the bias of prioritized sampling
    rows: Tensor

    def mixed_with(self, other: ReplayBatch, chosen: Tensor) -> ReplayBatch:
        """This, but for the transitions `chosen` [n]. They come from another table's batch, and so get row 0."""

        def either(own: Any, theirs: Any) -> Any:
            return where(chosen.reshape(-1, *[1] * (own.ndim - 1)), theirs, own) if isinstance(own, Tensor) else own

        return ReplayBatch(*map(either, self, (*other[:-1], 0), strict=True))


class Replay(Table):
    """The latest `capacity` transitions."""

    overwrites, sized_by = True, "buffer_size"
    emphasize_recent = False

    def __init__(
        self,
        capacity: int,
        columns: Mapping[str, Column],
        packing: Packing,
        prioritized: bool = False,
        seen: tuple[str, ...] = ("obs", "next_obs"),
    ) -> None:
        super().__init__(capacity, columns, packing, seen)
        self.credit = counter()  # transitions that no update has answered yet
        self.priorities = Priorities(capacity + 1) if prioritized else None

    def members(self) -> dict[str, Any]:
        return super().members() | {"credit": self.credit, "priorities": self.priorities}

    def store(self, step: Transitions, streams: Streams) -> Tensor:
        rows = super().store(step, streams)
        if self.priorities is not None:
            self.priorities.admit(rows)
        return rows

    def clear(self) -> None:
        super().clear()
        self.credit.assign(0)
        if self.priorities is not None:
            self.priorities.tree.assign(0)

    def sample(
        self, rng: Generator, gamma: Tensor, n_step: int, reward_of: Callable[[Tensor], Tensor] = lambda stored: stored
    ) -> ReplayBatch:
        """Draw a minibatch, each transition summed with up to `n_step - 1` that followed it in its episode."""
        size = self.batch_size
        if self.priorities is None:
            rows, weight = self.recent_rows(rng) if self.emphasize_recent else self.uniform_rows(rng), None
        else:
            rows, weight = self.priorities.sample(rng, size)
        last, reward, discount = rows, reward_of(self["reward"][rows]), full(size, gamma)
        for _ in range(n_step - 1):
            link = self["link"][last].astype(np.int64)
            goes_on = link > 0
            last = where(goes_on, link, last)
            reward = where(goes_on, reward + discount * reward_of(self["reward"][last]), reward)
            discount = where(goes_on, discount * gamma, discount)
        discount = where(self["terminated"][last], 0, discount)
        outcome = self.observations("next_obs", last), self["next_mask"][last] if "next_mask" in self.columns else None
        undo = 1.0 if weight is None else weight
        return ReplayBatch(self.observations("obs", rows), self["action"][rows], reward, discount, *outcome, undo, rows)

    def uniform_rows(self, rng: Generator) -> Tensor:
        """The rows of a minibatch in which every transition is as likely."""
        return rng.integers(self.held(), self.batch_size) + 1

    def recent_rows(self, rng: Generator) -> Tensor:
        """The rows of a minibatch, each from a window on the newest ones, of log-uniform length (Wang and Ross, 2019).

        The lengths follow all the steps so far, so a buffer that holds only the latest few is drawn from evenly.
        """
        lengths = (self.first + self.count).astype(np.float32) * (
            math.log(NARROWEST) * rng.uniform(self.batch_size)
        ).exp()
        window = minimum(lengths.astype(np.int64).clip(LEAST_WINDOW), self.held())
        return (self.count - 1 - rng.integers(window, self.batch_size)) % self.capacity + 1

    def held(self) -> Tensor:
        """How many of the newest transitions can be drawn."""
        return minimum(self.count, self.capacity)

    def drawable(self) -> Array:
        """For each row in use, whether it can be drawn."""
        return np.ones(min(int(self.count), self.capacity), bool)

    def revise(self, batch: ReplayBatch, errors: Tensor) -> None:
        """If replay is prioritized, set the batch's priorities from its temporal-difference `errors` [n]."""
        if self.priorities is not None:
            self.priorities.revise(batch.rows, errors.detach())

    def arrays(self) -> dict[str, Array]:
        arrays = super().arrays()
        if self.priorities is not None:
            del arrays["priorities.tree"]
            arrays["priorities.leaves"] = self.priorities.leaves()[: len(arrays["link"])]
        return arrays

    def loaded(self) -> None:
        super().loaded()
        drawable = self.drawable()
        if self.priorities is not None:
            leaves = self.arrays()["priorities.leaves"]
            if leaves[0] or (leaves < 0).any() or ((leaves[1:] > 0) != drawable).any() or self.priorities.highest <= 0:
                raise ValueError("a stored transition has no priority")
            self.priorities.add_up(len(leaves))

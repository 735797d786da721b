"""The fresh experience of the on-policy algorithms, and its returns."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from pocketautograd import Generator, Tensor, arange, loop, minimum, when, where, zeros
from pocketrl.experience.table import Column, Packing, SingleUseTable

CHUNK = 256  # rows valued at a time, so that the activations stay in the cache
ESTIMATES = dict.fromkeys(("log_prob", "advantage", "target"), Column(np.float32)) | {"order": Column(np.int32)}


class RolloutBatch(NamedTuple):
    """Rows of a rollout whose returns have been estimated. Actions are coded, and `log_prob` is theirs when taken."""

    obs: Tensor
    mask: Tensor | None
    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    target: Tensor
    state: Tensor | None = None  # a GRU's, before each row
    restart: Tensor | None = None  # [time, sequences] for rows in that order: where the stored state takes over


class Rollout(SingleUseTable):
    """Exactly `capacity` transitions, handed out for `epochs`. Any that arrive meanwhile are dropped."""

    sized_by = "rollout_steps"
    epochs = 1

    def __init__(self, capacity: int, columns: Mapping[str, Column], packing: Packing) -> None:
        super().__init__(capacity, {**columns, **ESTIMATES}, packing)

    @property
    def minibatches(self) -> int:
        """How many it hands out in all, once it is full."""
        return self.epochs * self._per_epoch

    def remaining(self) -> Tensor:
        """How many minibatches it has to hand out: none until it is full."""
        return where(self.count >= self.capacity, (self.minibatches - self.cursor).clip(1), 0)

    def minibatch(self, rng: Generator) -> RolloutBatch:
        """The present minibatch of a shuffled epoch. A short last one is filled up from the epoch's start."""
        rows: Tensor | slice = slice(1, None)
        if self._per_epoch > 1:
            turn = self.cursor % self._per_epoch
            when(turn == 0, lambda: self["order"].__setitem__(slice(1, None), rng.permutation(self.capacity) + 1))
            places = turn * self.batch_size + arange(1, self.batch_size + 1)
            rows = self["order"][where(places > self.capacity, places - self.capacity, places)]
        return self._batch(rows)

    def _batch(self, rows: Tensor | slice) -> RolloutBatch:
        stored = {name: self[name][rows] if name in self.columns else None for name in RolloutBatch._fields[1:]}
        return RolloutBatch(self.observations("obs", rows), **stored)  # type: ignore[arg-type]

    def advance(self) -> None:
        """Go on to the next minibatch or, after the last, start an empty rollout."""
        self.cursor += 1
        when(self.cursor >= self.minibatches, self.clear)

    def estimate(self, value: Callable[[Tensor, str], Tensor], gamma: Tensor, gae_lambda: Tensor | float) -> None:
        """Fill in each row's λ-return as `target`, and `advantage`: how far that exceeds the value of its `obs`.

        `value(rows, name)` is that of their "obs" or their "next_obs".
        """
        values, target, chunk = self["advantage"], self["target"], min(CHUNK, self.capacity)

        def appraise(index: Tensor) -> None:
            rows = minimum(index * chunk + arange(1, chunk + 1), self.capacity)
            values[rows] = value(rows, "obs")

        def step_back(index: Tensor) -> None:
            row = self.capacity - index
            link, terminated = self["link"][row], self["terminated"][row]

            def bootstrap() -> None:  # the episode goes on outside this rollout: row 0 stands in for the rest
                values[0] = target[0] = value(row.reshape(1), "next_obs")[0]

            when((link == 0) & ~terminated, bootstrap)
            future = values[link] + gae_lambda * (target[link] - values[link])
            target[row] = self["reward"][row] + where(terminated, 0, gamma * future)

        loop(-(-self.capacity // chunk), appraise)
        loop(self.capacity, step_back)
        self["advantage"].assign(target - values)

    @property
    def _per_epoch(self) -> int:
        return -(-self.capacity // self.batch_size)

    def loaded(self) -> None:
        super().loaded()
        if self.count > self.capacity or (self.cursor > 0 and self.count < self.capacity):
            raise ValueError("its rollout's counts don't agree")


class SequenceRollout(Rollout):
    """Hands out runs of `steps` consecutive transitions, for backpropagation through time.

    Its episodes are laid end to end, with no padding, and each epoch cuts them at other places.
    """

    def __init__(self, capacity: int, columns: Mapping[str, Column], packing: Packing, units: int, steps: int) -> None:
        super().__init__(
            capacity, {**columns, "state": Column(np.float32, (units,)), "shuffle": Column(np.int32)}, packing
        )
        self.steps = steps

    def minibatch(self, rng: Generator) -> RolloutBatch:
        steps = min(self.steps, self.batch_size)
        count, size, turn = -(-self.capacity // steps), self.batch_size // steps, self.cursor % self._per_epoch

        def shuffle() -> None:
            self["shuffle"][1 : count + 1] = (rng.permutation(count) * steps + rng.integers(steps)) % self.capacity

        when(self.cursor == 0, self._chain)
        when(turn == 0, shuffle)
        places = self["shuffle"][(turn * size + arange(size)) % count + 1] + arange(-1, steps).unsqueeze(1)
        rows = self["order"][places % self.capacity + 1]
        restart = (self["link"][rows[:-1]] != rows[1:]) | (arange(steps).unsqueeze(1) == 0)
        return self._batch(rows[1:].reshape(-1))._replace(restart=restart)

    def _chain(self) -> None:
        """Put the rows in `order` of their episodes."""
        placed, seen = zeros((), np.int64), zeros(self.capacity + 1, bool)
        seen[0] = True

        def follow(first: Tensor) -> None:
            row = first + 1

            def place() -> None:
                placed.assign(placed + 1)
                self["order"][placed], seen[row] = row, True
                row.assign(self["link"][row])

            loop(self.capacity, lambda _: when(~seen[row], place) or seen[row])  # type: ignore[func-returns-value]

        loop(self.capacity, follow)

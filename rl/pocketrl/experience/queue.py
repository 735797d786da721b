"""The transitions that a streaming algorithm has yet to learn from."""

from collections.abc import Mapping
from typing import NamedTuple

from pocketautograd import Tensor, when
from pocketrl.experience.table import Column, Packing, SingleUseTable
from pocketrl.experience.transitions import Streams, Transitions


class StreamStep(NamedTuple):
    """One transition, as a batch of one. It `continues` the episode of the one before it, or not."""

    obs: Tensor
    next_obs: Tensor
    mask: Tensor | None
    action: Tensor
    reward: Tensor
    terminated: Tensor
    continues: Tensor


class Queue(SingleUseTable):
    """Hands each transition out once, oldest first. Once `capacity` have come, others are dropped until it is empty."""

    sized_by, batch_size = "queue_size", 1

    def __init__(self, capacity: int, columns: Mapping[str, Column], packing: Packing) -> None:
        super().__init__(capacity, {**columns, "continues": Column(bool)}, packing)

    def store(self, step: Transitions, streams: Streams) -> Tensor:
        before = streams.last.clone()
        rows = super().store(step, streams)
        self["continues"][rows] = (before > 0) & (streams.last == before + 1)
        return rows

    def remaining(self) -> Tensor:
        """How many it has to hand out."""
        owed: Tensor = self.count - self.cursor
        return owed

    def front(self) -> StreamStep:
        """The oldest of those."""
        rows = (self.cursor + 1).reshape(1)
        stored = {name: self[name][rows] if name in self.columns else None for name in StreamStep._fields[2:]}
        return StreamStep(self.observations("obs", rows), self.observations("next_obs", rows), **stored)  # type: ignore[arg-type]

    def advance(self) -> None:
        """Be done with the `front`."""
        self.cursor += 1
        when(self.cursor >= self.count, self.clear)

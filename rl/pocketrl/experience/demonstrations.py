"""Recorded episodes, as an agent keeps them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pocketautograd import Generator, Tensor, arange, full, minimum, zeros
from pocketautograd.dtypes import Array
from pocketrl import limits
from pocketrl.experience.replay import Replay
from pocketrl.experience.table import Column, Packing, transition_columns
from pocketrl.experience.transitions import Transitions, counter
from pocketrl.spaces.actions import Actions

BATCH = 128  # rows, without a GRU
SEQUENCES = 4  # with one
_DERIVED = ("link", "place", "age")


class DemonstrationBatch(NamedTuple):
    """The networks' input [n, inputs], the legal actions, and the coded ones that the demonstrator took.

    `typical_return` is the mean size of the demonstrations' discounted returns, in units of `scaling.unit`.
    """

    obs: Tensor
    mask: Tensor | None
    action: Tensor
    typical_return: Tensor | float = 1.0


def places(ended: Array) -> Array:
    """Where each step's observation lies, if every episode is followed by its last one. The next is one further on."""
    return np.asarray(np.arange(len(ended)) + np.cumsum(ended) - ended)


class Demonstrations(Replay):
    """A replay buffer of whole episodes, end to end, that is filled once. Each observation is stored once.

    With a GRU of so many `units`, it keeps the state that each step was last reached in (Kapturowski et al., 2019).
    """

    def __init__(self, steps: int, episodes: int, actions: Actions, packing: Packing, units: int) -> None:
        columns = transition_columns(actions, "mask") | transition_columns(actions, "next_mask")
        columns |= {"truncated": Column(bool), "place": Column(np.int32), "age": Column(np.int32)}
        columns |= {"state": Column(np.float32, (units,))} if units else {}
        size = (steps + episodes) * packing.frame_bytes
        limits.require(size, limits.MEMORY_BYTES, "The demonstrations take {} bytes", "use fewer")
        super().__init__(steps, columns, packing, seen=())
        self.frames = [zeros((steps + episodes, span.stop - span.start), dtype) for span, dtype in packing.segments]
        self.episodes, self.in_use = episodes, full((), True)
        self.since = counter()  # the agent's steps when it imitated them
        self.typical_return = full((), 1.0)

    def members(self) -> dict[str, Any]:
        stored = {name: column for name, column in self.columns.items() if name not in _DERIVED}
        own = {"in_use": self.in_use, "since": self.since, "typical_return": self.typical_return}
        return own | {"frames": self.frames, **stored}

    def fill(self, earlier: Demonstrations | None, chunks: Iterable[Transitions]) -> None:
        """Write the `earlier` episodes, and then runs of consecutive steps whose actions are coded."""
        row, place = 1, 0
        if earlier is not None:
            row, place = 1 + earlier.capacity, earlier.capacity + earlier.episodes
            for name, tensor in earlier.state_dict().items():
                if tensor.ndim:
                    self.state_dict()[name].data[: len(tensor)] = tensor.data
        for chunk in chunks:
            ended = (chunk.terminated | chunk.truncated).numpy()
            for name, values in chunk._asdict().items():
                if name in self.columns and values is not None:
                    self[name].data[row : row + len(ended)] = values.numpy()
            for frames, (span, _) in zip(self.frames, self.packing.segments, strict=True):
                frames.data[place + places(ended)] = chunk.obs.numpy()[:, span]
                frames.data[place + places(ended) + 1] = chunk.next_obs.numpy()[:, span]
            row, place = row + len(ended), place + len(ended) + int(ended.sum())
        self.loaded()

    def loaded(self) -> None:
        ended, rows = (self["terminated"].data | self["truncated"].data)[1:], np.arange(self.capacity)
        if not ended[-1] or ended.sum() != self.episodes:
            raise ValueError("its demonstrations' counts don't agree")
        self.count.assign(self.capacity)
        self["link"].data[1:], self["place"].data[1:] = np.where(ended, 0, rows + 2), places(ended)
        self["age"].data[1:] = rows - np.maximum.accumulate(np.where(np.roll(ended, 1), rows, 0))

    def observations(self, name: str, rows: Tensor | slice) -> Tensor:
        place, age = (self[column][rows].unsqueeze(1) + int(name == "next_obs") for column in ("place", "age"))
        stacked = place - minimum(self.packing.frames - 1 - arange(self.packing.frames), age)
        return self.packing.unpacked([frames[stacked] for frames in self.frames])

    def draw(self, rng: Generator, among: Tensor | int, steps: int) -> Tensor:
        """Rows [time, n] for one minibatch, `among` the first so many: runs of `steps` with a GRU, or else of 1."""
        if "state" not in self.columns:
            return rng.integers(among, (1, BATCH)) + 1
        return (rng.integers(among, SEQUENCES) + arange(min(steps, self.capacity)).unsqueeze(1)) % among + 1

    def returns(self, reward: Array, gamma: float) -> Array:
        """Each row's discounted return, given its `reward`. A cut episode is taken to go on paying at the same rate."""
        total, rest = reward.tolist(), np.where(self["terminated"].data, 0, gamma).tolist()
        for row in np.flatnonzero(self["link"].data)[::-1].tolist():
            total[row], rest[row] = total[row] + gamma * total[row + 1], gamma * rest[row + 1]
        return np.asarray(np.array(total) / (1 - np.array(rest) * (gamma < 1)))

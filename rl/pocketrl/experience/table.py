"""The table in which transitions are stored."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pocketautograd import Stateful, Tensor, arange, maximum, where, zeros
from pocketautograd.dtypes import Array
from pocketrl import limits
from pocketrl.experience.transitions import Streams, Transitions, counter
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.leaves import joined
from pocketrl.spaces.observations import Observations


class Column(NamedTuple):
    """The type of one transition's entry."""

    dtype: DTypeLike
    shape: tuple[int, ...] = ()


class Packing:
    """How `frames` observations [n, frames × width] are stored: in `segments` of columns, each in its own dtype."""

    def __init__(self, observations: Observations, frames: int) -> None:
        self.segments, self.frames, self._dtype = observations.segments(), frames, observations.dtype
        self.frame_bytes = sum((span.stop - span.start) * dtype.itemsize for span, dtype in self.segments)

    def columns(self, name: str) -> dict[str, Column]:
        """A table's columns for them."""
        sizes = [Column(dtype, (self.frames * (span.stop - span.start),)) for span, dtype in self.segments]
        return {f"{name}{place or ''}": column for place, column in enumerate(sizes)}

    def packed(self, obs: Tensor) -> list[Tensor]:
        """[n, frames, columns] for each segment."""
        return [obs.reshape(len(obs), self.frames, -1)[:, :, span].astype(dtype) for span, dtype in self.segments]

    def unpacked(self, parts: list[Tensor]) -> Tensor:
        """The inverse of `packed`. Bytes alone stay bytes."""
        parts = [(x if len(parts) == 1 else x.astype(self._dtype)).reshape(len(x), self.frames, -1) for x in parts]
        return joined(parts).reshape(len(parts[0]), -1)


def transition_columns(actions: Actions, mask: str) -> dict[str, Column]:
    """What every table holds beside the observations, with the one of the two masks that is named."""
    return {
        "action": Column(np.int32 if actions.box is None else np.float32, actions.shape),
        "reward": Column(np.float32),
        "terminated": Column(bool),
        "link": Column(np.int32),
        **({mask: Column(bool, (actions.mask_width,))} if actions.mask_width else {}),
    }


def row_bytes(columns: Mapping[str, Column]) -> int:
    """What one transition takes."""
    return sum(np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in columns.values())


class Table(Stateful):
    """Transitions in rows 1 to `capacity`, in order of arrival, each linked to the next one of its own episode.

    Links keep any number of streams apart in one table, with no padding. Row 0 takes the writes that are not
    wanted, and a link of 0 leads nowhere. A column takes memory only as its rows are written.
    """

    overwrites: ClassVar[bool]  # whether a full table drops its oldest rows, or else the new ones
    sized_by: ClassVar[str]  # the setting
    batch_size: int

    def __init__(
        self,
        capacity: int,
        columns: Mapping[str, Column],
        packing: Packing,
        seen: tuple[str, ...] = ("obs", "next_obs"),
    ) -> None:
        self.packing, self._seen = packing, seen
        columns = {name: column for each in seen for name, column in packing.columns(each).items()} | dict(columns)
        self.capacity, self.row_bytes = capacity, row_bytes(columns)
        size = capacity * self.row_bytes
        limits.require(size, limits.MEMORY_BYTES, f"{capacity:,} transitions take {{}} bytes", "store fewer")
        self.columns = {name: zeros((capacity + 1, *shape), dtype) for name, (dtype, shape) in columns.items()}
        self.first, self.count = Tensor(1), counter()  # the first transition's serial number, and how many since

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    def observations(self, name: str, rows: Tensor | slice) -> Tensor:
        """The "obs" or the "next_obs" of `rows`."""
        return self.packing.unpacked([self[column][rows] for column in self.packing.columns(name)])

    def members(self) -> dict[str, Any]:
        return {"first": self.first, "count": self.count, **self.columns}

    def clear(self) -> None:
        """Drop every transition."""
        self.first += self.count
        self.count.assign(0)

    def store(self, step: Transitions, streams: Streams) -> Tensor:
        """Write `step`, whose actions are coded, link it to each stream's last transition, and return its rows [n]."""
        n, wanted, capacity = len(step.reward), step.valid, self.capacity
        places = self.count + (arange(n) if wanted is None else wanted.cumsum() - 1)
        if not self.overwrites:
            wanted = places < capacity if wanted is None else wanted & (places < capacity)
        rows, serials = (places % capacity if self.overwrites else places) + 1, self.first + places
        if wanted is not None:
            rows, serials = where(wanted, rows, 0), where(wanted, serials, 0)
        self.count += n if wanted is None else wanted.sum()
        values = step._asdict()
        for name in self._seen:
            parts = [part.reshape(n, -1) for part in self.packing.packed(values[name])]
            values |= zip(self.packing.columns(name), parts, strict=True)
        for name, value in values.items():
            if name in self.columns:
                self[name][rows] = True if value is None else value
        self["link"][rows] = 0
        before = streams.last - self.first
        still_here = (before >= maximum(self.count - capacity, 0)) & (before < self.count)
        self["link"][where(still_here, (before % capacity if self.overwrites else before) + 1, 0)] = rows
        streams.last.assign(serials if step.valid is None else where(step.valid, serials, streams.last))
        return rows

    def arrays(self) -> dict[str, Array]:
        """Views of all that there is to save, which leaves out the unused rows."""
        used = min(int(self.count), self.capacity) + 1
        return {name: x.data[:used] if name in self.columns else x.data for name, x in self.state_dict().items()}

    def loaded(self) -> None:
        """Finish after `arrays` have been written from outside. Raises ValueError if they can't be true."""
        arrays = self.arrays()
        for name in {"link", "order", "shuffle"} & arrays.keys():
            if not 0 <= arrays[name][1:].min(initial=0) <= arrays[name][1:].max(initial=0) <= self.capacity:
                raise ValueError(f"a stored {name} leads outside the experience")


class SingleUseTable(Table):
    """A table that is handed out in batches and then cleared. While it is full, new transitions are dropped."""

    overwrites = False

    def __init__(self, capacity: int, columns: Mapping[str, Column], packing: Packing) -> None:
        super().__init__(capacity, columns, packing)
        self.cursor = counter()  # batches handed out

    def members(self) -> dict[str, Any]:
        return super().members() | {"cursor": self.cursor}

    def clear(self) -> None:
        super().clear()
        self.cursor.assign(0)

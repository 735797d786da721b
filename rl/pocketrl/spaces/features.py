"""What the networks see of packed observations: each kind of part scaled in its own way, side by side."""

import math
from typing import Any, NamedTuple

import numpy as np

from pocketautograd import Tensor, arange, full, where
from pocketrl import limits
from pocketrl.spaces.leaves import joined
from pocketrl.spaces.observations import Group, Observations
from pocketrl.spaces.scaling import OPENING, ObservationStatistics, Scaling
from pocketrl.spaces.sentinels import is_extreme

SAMPLED_PIXELS = 32  # of each frame, for the statistics of its channels
_STRIDE = 7919  # between those: a prime, so that they come to visit every pixel


class Block(NamedTuple):
    """The features `columns`, as a "dense" [size], an "image" [height, width, channels] or a "set".

    A set is [frames, items, 1 + size], where an item's first feature is 1 if it is there.
    """

    kind: str
    shape: tuple[int, ...]
    columns: slice
    one_hot: int = 0  # of its features, if it is dense


class Features:
    """From the last `frames` observations [n, frames × width], oldest first, to the networks' input [n, inputs].

    An earlier frame of a dense Box enters as its difference from the next, which is scaled on its own: a velocity is
    far smaller than the positions that it comes from.
    """

    def __init__(self, observations: Observations, frames: int) -> None:
        self._groups, self._frames, self.blocks, self.inputs = observations.groups, frames, list[Block](), 0
        cells = {str(place): group.cell for place, group in enumerate(self._groups) if group.cell.scaled}
        if frames > 1 and self._groups[0].kind == "dense" and "0" in cells:
            cells["change"] = cells["0"]
        self.scaling = Scaling(self._groups[0].cell.width, self._groups[0].cell.dtype)
        self.scaling.others = {name: Scaling(cell.width, cell.dtype) for name, cell in cells.items() if name != "0"}
        self.statistics = {name: ObservationStatistics(cell.radius(), cell.dtype) for name, cell in cells.items()}
        for group in self._groups:
            size = group.cell.inputs
            shape = (frames, *group.grid, 1 + size) if group.kind == "set" else (*group.grid, frames * size)
            columns = slice(self.inputs, self.inputs + math.prod(shape))
            self.blocks.append(Block(group.kind, shape, columns, frames * group.cell.one_hot))
            self.inputs += math.prod(shape)
        limits.require(self.inputs, limits.INPUTS, "The network would have {} inputs", "use fewer frames or items")

    def members(self) -> dict[str, Any]:
        """The statistics, by their names in a file."""
        others = {name: statistics for name, statistics in self.statistics.items() if name != "0"}
        return {"statistics": self.statistics.get("0"), "other_statistics": others}

    def __call__(self, obs: Tensor, scaling: Scaling | None) -> Tensor:
        """The features under `scaling`: this one's own, an average of it, or none."""
        n, frames, found = len(obs), self._frames, []
        scalings = {} if scaling is None else {"0": scaling, **scaling.others}
        for place, group in enumerate(self._groups):
            cells, present = group.cells(obs.reshape(n * frames, -1))
            encoded = group.cell.encoded(cells, scalings.get(str(place)), linear=group.kind == "image")
            if present is not None:
                encoded = where(present.unsqueeze(1), joined([full((len(cells), 1), 1.0), encoded]), 0)
            elif group.kind == "image":
                encoded = encoded.reshape(n, frames, -1, group.cell.inputs).transpose(0, 2, 1, 3)
            elif "change" in self.statistics:
                steps = cells.reshape(n, frames, -1)
                earlier, change = (x.reshape(n * (frames - 1), -1) for x in (steps[:, :-1], self._changes(steps)))
                past = group.cell.encoded(earlier, scalings.get("change"), reals=change)
                encoded = joined([past.reshape(n, -1), encoded.reshape(n, frames, -1)[:, -1]])
            found.append(encoded.reshape(n, -1))
        return joined(found)

    def add(self, obs: Tensor, age: Tensor, valid: Tensor | None) -> None:
        """Take the newest frame of the `valid` rows into the statistics. Their episodes are `age` [n] steps old."""
        steps, n = obs.reshape(len(obs), self._frames, -1), len(obs)
        for name, statistics in self.statistics.items():
            group = self._groups[0 if name == "change" else int(name)]
            if name == "change":
                pairs = group.cells(steps[:, -2:].reshape(2 * n, -1))[0]
                suspect = is_extreme(self.statistics["0"].extremes, pairs).reshape(n, 2, -1).any(axis=1)
                change, moved = self._changes(pairs.reshape(n, 2, -1))[:, 0], age > 0
                statistics.add(change, full(n, OPENING), moved if valid is None else valid & moved, suspect)
            elif group.kind == "dense":
                statistics.add(group.cells(steps[:, -1])[0], age, valid)
            else:
                self._add_cells(group, statistics, steps[:, -1], valid)

    def publish(self) -> None:
        """Set `scaling` from the statistics."""
        for name, statistics in self.statistics.items():
            statistics.publish(self.scaling if name == "0" else self.scaling.others[name])

    @staticmethod
    def _changes(steps: Tensor) -> Tensor:
        return steps[:, 1:] - steps[:, :-1]

    @staticmethod
    def _add_cells(group: Group, statistics: ObservationStatistics, obs: Tensor, valid: Tensor | None) -> None:
        """Every item of a set, or some pixels of an image, as so many readings."""
        (cells, present), n, count = group.cells(obs), len(obs), math.prod(group.grid)
        if group.kind == "image":
            first = statistics.moments.count.astype(np.int64)
            pixels = (first + arange(n * SAMPLED_PIXELS).reshape(n, -1)) * _STRIDE % count
            cells = cells.reshape(n, count, -1)[arange(n).unsqueeze(1), pixels].reshape(n * SAMPLED_PIXELS, -1)
        if valid is not None:
            rows = valid.unsqueeze(1).broadcast_to(n, len(cells) // n).reshape(-1)
            present = rows if present is None else present & rows
        statistics.add(cells, full(len(cells), OPENING), present)

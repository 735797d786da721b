"""Observations of any supported space, as rows of numbers. Python only packs them; the rest is tensor code."""

import math
from collections.abc import Callable, Iterator, Sized
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from pocketautograd import Tensor, arange, check, nn
from pocketautograd.dtypes import Array, DType
from pocketenvs.nesting import Path
from pocketrl import limits
from pocketrl.errors import UsageError, brief
from pocketrl.spaces.images import as_image
from pocketrl.spaces.leaves import ARRAYS, Leaf, checked_parts, is_text, joined, next_leaf
from pocketrl.spaces.scaling import Scaling

MASK = "action_mask"  # the part of a Dict that holds one, as in PettingZoo
_EXACT = 2**24  # float32 holds every integer up to here


class _Run(NamedTuple):
    """Neighbouring columns that are encoded alike. Whole numbers take so many `values` from `low`; reals, 0."""

    columns: slice
    encoding: str  # "scaled", "plain" or "one-hot"
    low: int = 0
    values: int = 0


class Group(NamedTuple):
    """Columns that the networks treat alike, as a `grid` of cells: the "dense" ones, an "image" or a "set"."""

    kind: str
    columns: list[slice]
    cell: Observations  # of all the dense parts together, of one pixel, or of one item
    grid: tuple[int, ...] = ()
    leading: int = 1  # an image's channels that come before its rows

    def cells(self, obs: Tensor) -> tuple[Tensor, Tensor | None]:
        """The cells [n × cells, cell.width] of `obs` [n, width] and, for a set, which are there."""
        x = joined([obs[:, columns] for columns in self.columns])
        x = x.astype(self.cell.dtype) if x.dtype.kind == "f" else x
        if self.kind == "set":
            return x[:, 1:].reshape(-1, self.cell.width), (arange(self.grid[0]) < x[:, :1]).reshape(-1)
        if self.leading > 1:
            x = x.reshape(len(x), self.leading, math.prod(self.grid), -1).transpose(0, 2, 1, 3)
        return x.reshape(-1, self.cell.width), None


class Observations:
    """A packed observation is `width` raw numbers. A Sequence is packed as its length, then room for `max_items`.

    Without `images`, an image's pixels are numbers like any others. Text is left out, and listed in `unread`.
    """

    width: int
    dtype: DType

    def __init__(self, space: Space[Any], images: bool = False, max_items: int = 0) -> None:
        self.space, self._options, self.unread = space, (images, max_items), list[str]()
        self.leaves: list[Leaf] = []
        self.items: dict[Path, Observations] = {}
        for path, part in checked_parts(space):
            if is_text(part) and path:
                self.unread.append(next_leaf([], path, part, ()).name)
                continue
            if isinstance(part, spaces.Sequence) and max_items:
                self.items[path] = Observations(part.feature_space)
            elif not isinstance(part, ARRAYS):
                raise _unsupported(part, path)
            shape = (1 + max_items * self.items[path].width,) if path in self.items else part.shape
            self.leaves.append(next_leaf(self.leaves, path, part, shape))
            limits.require(self.leaves[-1].stop, limits.INPUTS, "An observation has {} numbers", "make it smaller")
        self.width = self.leaves[-1].stop if self.leaves else 0
        if not self.width:
            raise UsageError(f"The observation space {space} holds no numbers.")
        self._runs = [run for leaf in self.leaves for run in _runs(leaf, max_items)]
        limits.require(len(self._runs), limits.LEAVES, "The observation has {} runs of unlike sizes", "sort them")
        self.inputs = sum(_length(run) * (run.values if run.encoding == "one-hot" else 1) for run in self._runs)
        limits.require(self.inputs, limits.INPUTS, "One-hot, an observation has {} numbers", "use a Box")
        self.one_hot = sum(_length(run) * run.values for run in self._runs if run.encoding == "one-hot")
        self.scaled = any(run.encoding == "scaled" for run in self._runs)
        boxes = [leaf.space for leaf in self.leaves if isinstance(leaf.space, spaces.Box) and leaf.stop > leaf.start]
        wide = any(map(_outgrows_float32, boxes)) or any(item.dtype == np.float64 for item in self.items.values())
        self.dtype = np.dtype(np.float64 if wide else np.float32)
        self.stored_dtype = np.dtype(np.uint8) if all(map(_fits_a_byte, self._runs)) else self.dtype
        self.groups = self._groups(images, max_items)
        self.pictures = [group.grid for group in self.groups if group.kind == "image"]  # the sides of each

    def _groups(self, images: bool, max_items: int) -> list[Group]:
        dense, groups = [], []
        for leaf in self.leaves:
            columns = [slice(leaf.start, leaf.stop)]
            if leaf.path in self.items:
                groups.append(Group("set", columns, self.items[leaf.path], (max_items,)))
            elif images and leaf.path[:1] != (MASK,) and (picture := as_image(leaf.space)) is not None:
                groups.append(Group("image", columns, Observations(picture.pixel), picture.sides, picture.leading))
            elif leaf.stop > leaf.start:
                dense.append(leaf)
        if not groups:
            return [Group("dense", [slice(0, self.width)], self)]
        columns = [slice(leaf.start, leaf.stop) for leaf in dense]
        return (
            [Group("dense", columns, Observations(spaces.Tuple([x.space for x in dense]))), *groups]
            if dense
            else groups
        )

    def segments(self) -> list[tuple[slice, DType]]:
        """Neighbouring columns that are stored in one dtype. An image keeps its own, whatever lies beside it."""
        found, start = [], 0
        for columns, cell in ((group.columns[0], group.cell) for group in self.groups if group.kind == "image"):
            found += [(slice(start, columns.start), self.stored_dtype), (columns, cell.stored_dtype)]
            start = columns.stop
        return [
            (span, dtype)
            for span, dtype in (*found, (slice(start, self.width), self.stored_dtype))
            if span.stop > span.start
        ]

    def radius(self) -> Array:
        """Half the distance between the `bounds`."""
        low, high = self.bounds()
        return np.asarray((high - low) / 2)

    def bounds(self) -> tuple[Array, Array]:
        """The lowest and highest values [width] of the Boxes' columns, in float64. Other columns get -1 and 1."""
        low, high = np.full(self.width, -1.0), np.ones(self.width)
        for leaf in self.leaves:
            if isinstance(space := leaf.space, spaces.Box):
                low[leaf.start : leaf.stop], high[leaf.start : leaf.stop] = space.low.ravel(), space.high.ravel()
        return low.clip(-1e300, 1e300), high.clip(-1e300, 1e300)

    def fits(self, space: Space[Any]) -> bool:
        """Whether observations of `space` have the same parts, encoded alike, in whatever order a Dict lists them."""

        def parts(side: Observations) -> dict[Any, Any]:
            one_hot = {
                leaf.path: [run[2:] for run in _runs(leaf, 0) if run.encoding == "one-hot"] for leaf in side.leaves
            }
            items = {path: parts(item) for path, item in side.items.items()}
            return {leaf.path: (leaf.shape, one_hot[leaf.path], items.get(leaf.path)) for leaf in side.leaves}

        return parts(self) == parts(Observations(space, *self._options))

    def repacked(self, rows: Array, source: Observations) -> Array:
        """`rows` [..., source.width] of a space that `fits`, in this one's order and with its room for items."""
        packed, theirs = np.zeros((*rows.shape[:-1], self.width), self.dtype), {x.path: x for x in source.leaves}
        for leaf in self.leaves:
            part = rows[..., theirs[leaf.path].start : theirs[leaf.path].stop]
            if (item := self.items.get(leaf.path)) is not None:
                if (count := int(part[:, 0].max())) > (room := self._options[1]):
                    raise UsageError(f"obs{leaf.name} has {count} items, and max_items is {room}; make that larger.")
                items = item.repacked(part[:, 1:].reshape(len(part), -1, item.width)[:, :room], source.items[leaf.path])
                part = np.hstack([part[:, :1], items.reshape(len(part), -1)])
            packed[..., leaf.start : leaf.start + part.shape[-1]] = part
        return packed

    def writer(self, rows: Array) -> Callable[[Any], None]:
        """A function that packs an observation into `rows` [width], or a batch of them into `rows` [n, width]."""
        views = [
            (leaf, rows[..., leaf.start : leaf.stop].reshape(shape := rows.shape[:-1] + leaf.shape), shape)
            for leaf in self.leaves
        ]
        sequences = self.items

        def write(obs: Any) -> None:
            try:
                for leaf, view, shape in views:
                    part = obs
                    for key in leaf.path:
                        part = part[key]
                    if sequences and leaf.path in sequences:
                        for row, items in zip(view, part, strict=True) if view.ndim > 1 else [(view, part)]:
                            sequences[leaf.path].write_items(row, items, leaf.space.stack)
                        continue
                    if getattr(part, "shape", None) != shape and np.shape(part) != shape:
                        if leaf.shape != (1,) or np.shape(part) != shape[:-1]:
                            raise ValueError(f"it has shape {np.shape(part)} where {shape} is needed")
                        part = np.reshape(part, shape)
                    view[...] = part
            except (ValueError, TypeError, LookupError, OverflowError) as error:
                where = f" at {leaf.name}" * bool(leaf.path)
                raise UsageError(f"the observation doesn't fit its space{where}: {_reason(obs, error)}") from None

        if len(views) != 1 or sequences or views[0][0].path:
            return write
        (_, whole, expected), dtype = views[0], views[0][0].space.dtype

        def write_array(obs: Any) -> None:
            if type(obs) is np.ndarray and obs.dtype is dtype and obs.shape == expected:
                whole[...] = obs
            else:
                write(obs)

        return write_array

    def write_items(self, row: Array, items: Any, stacked: bool) -> None:
        """Pack a sequence of these into `row`: as a list of them or, if `stacked`, as a batch."""
        slots, batched = row[1:].reshape(-1, self.width), stacked and not isinstance(items, list)
        if (count := len(self.leaves[0].of(items) if batched else items)) > len(slots):
            raise ValueError(f"it has {count} items, and max_items is {len(slots)}; make the agent with a larger one")
        row[0], slots[count:] = count, 0
        try:
            if count and (batched or not self.leaves[0].path):
                self.writer(slots[:count])(items)
            else:
                for slot, item in zip(slots, items if count else (), strict=False):
                    self.writer(slot)(item)
        except UsageError as error:
            raise ValueError(str(error).replace("the observation", "an item", 1)) from None

    def culprit(self, rows: Array) -> str | None:
        """Which number in `rows` [n, width] fails `check`, and its value."""
        wrong = ~np.isfinite(rows)
        for run in self._whole_runs():
            x = rows[:, run.columns]
            wrong[:, run.columns] |= (x < run.low) | (x >= run.low + run.values) | (x != np.floor(x))
        for row, column in np.argwhere(wrong)[:1]:
            leaf = next(leaf for leaf in self.leaves if leaf.start <= column < leaf.stop)
            name = leaf.name_at(int(column))
            if (item := self.items.get(leaf.path)) is not None and column > leaf.start:
                name = leaf.name + " number {1} of item {0}".format(*divmod(column - leaf.start - 1, item.width))
            return f"obs{name} is {rows[row, column]:g}" + f" in environment {row}" * (len(rows) > 1)
        return None

    def _whole_runs(self) -> list[_Run]:
        """Those that must be whole and in range: to be one-hot, to count items, or to be stored as bytes."""
        in_bytes = [span for span, dtype in self.segments() if dtype == np.uint8]
        return [
            run
            for run in self._runs
            if run.values and (run.encoding != "scaled" or any(x.start <= run.columns.start < x.stop for x in in_bytes))
        ]

    def write_batch(self, batch: Any, room: Callable[[int], Array]) -> Array:
        """Pack a list of n observations, or a batch as a vector environment gives it, into the rows `room(n)`."""
        if isinstance(batch, list) and not batch:
            return room(0)
        first, listed = batch, bool(self.leaves[0].path or self.items) and isinstance(batch, list | np.ndarray)
        with suppress(LookupError, TypeError):
            for key in () if listed else self.leaves[0].path:
                first = first[key]
        listed = listed or (
            isinstance(first, tuple) and isinstance(batch, tuple) and bool(self.leaves[0].path) and not self.items
        )
        if not listed and not self.items and (not np.ndim(first) or np.shape(first) == self.leaves[0].shape != (1,)):
            raise UsageError(f"This takes a batch of observations, such as [obs], not {brief(batch)}.")
        for each in batch if listed else [batch]:
            if isinstance(self.space, spaces.Tuple) and (not isinstance(each, Sized) or len(each) != len(self.space)):
                raise UsageError(f"An observation has {len(self.space)} parts, and {brief(each)} doesn't.")
        rows = room(len(batch if listed else first))
        for row, each in zip(rows, batch, strict=True) if listed else [(rows, batch)]:
            self.writer(row)(each)
        return rows

    def check(self, obs: Tensor, name: str = "observation", present: Tensor | None = None) -> None:
        """Stop unless every row of `obs` [n, width] is finite, and whole and in range where its space says so."""
        check(obs.isfinite(), f"the {name} has a NaN or an infinity", UsageError)
        for run in self._whole_runs():
            x, top = obs[:, run.columns], run.low + run.values - 1
            message = f"the {name} is outside its space, which has whole numbers from {run.low} to {top}"
            inside = (x >= run.low) & (x <= top) & (x == x.floor())
            check(inside if present is None else inside | ~present.unsqueeze(1), message, UsageError)
        for group in self.groups:
            if group.kind == "set":
                items, there = group.cells(obs)
                group.cell.check(items, name, there)

    def encoded(
        self, obs: Tensor, scaling: Scaling | None, *, linear: bool = False, reals: Tensor | None = None
    ) -> Tensor:
        """[n, inputs] for `obs` [n, width]: Boxes scaled (those of `reals`, if given), and Discretes one-hot."""
        raw, reals = obs.astype(np.float32), obs if reals is None else reals
        if scaling is None or not self.scaled:
            scaled = reals.astype(np.float32)
        else:
            scaled = scaling.linear(reals) if linear and self.stored_dtype == np.uint8 else scaling(reals)
        parts = []
        for run in self._runs:
            part = scaled if run.encoding == "scaled" else raw
            part = part if len(self._runs) == 1 else part[:, run.columns]
            if run.encoding == "one-hot":
                part = nn.one_hot((part - run.low).astype(np.int32), run.values)
            parts.append(part)
        return joined(parts)


def _unsupported(space: Any, path: Path) -> UsageError:
    if isinstance(space, Space):
        return UsageError(
            f"{type(space).__name__} observations aren't supported{f', as at {list(path)}' * bool(path)}; "
            "use Box, Discrete, MultiDiscrete, MultiBinary, a Sequence of those, or a Tuple or Dict of any."
        )
    return UsageError(
        f"The observation space must be a Gymnasium space, not {space!r}; "
        "write DQN(env.observation_space, env.action_space) or DQN.for_env(env)."
    )


def _runs(leaf: Leaf, max_items: int) -> Iterator[_Run]:
    space, start = leaf.space, leaf.start
    if isinstance(space, spaces.Sequence):
        yield _Run(slice(start, start + 1), "plain", 0, max_items + 1)
        yield _Run(slice(start + 1, leaf.stop), "plain")
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        for (low, count), alike in groupby(zip(np.ravel(space.start).tolist(), np.ravel(counts).tolist(), strict=True)):
            limits.require(max(-low, low + count), _EXACT, "A discrete observation reaches {}", "use a Box")
            stop = start + len(list(alike))
            yield _Run(slice(start, stop), "one-hot", low, count)
            start = stop
    elif isinstance(space, spaces.MultiBinary):
        yield _Run(slice(start, leaf.stop), "plain", 0, 2)
    else:
        yield _Run(slice(start, leaf.stop), "scaled", 0, 256 if space.dtype in (np.uint8, np.bool_) else 0)


def _fits_a_byte(run: _Run) -> bool:
    return bool(run.values) and run.low >= 0 and run.low + run.values <= 256


def _outgrows_float32(box: Any) -> bool:
    if box.dtype.kind == "f":
        return bool(box.dtype.itemsize > 4)
    return max(-int(box.low.min()), int(box.high.max())) > _EXACT


def _length(run: _Run) -> int:
    return int(run.columns.stop - run.columns.start)


def _reason(obs: Any, error: Exception) -> str:
    if isinstance(obs, tuple) and len(obs) == 2 and isinstance(obs[1], dict):
        return "it looks like the pair from reset(); write `obs, info = env.reset()`"
    return f"it has no part {error}" if isinstance(error, KeyError) else str(error)

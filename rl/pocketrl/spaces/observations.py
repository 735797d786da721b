"""Observations of any supported space, as rows of numbers. Python only packs them; the rest is tensor code."""

import math
from collections.abc import Callable, Iterator, Sized
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from pocketautograd import Tensor, arange, check, concatenate, zeros
from pocketautograd.dtypes import Array
from pocketrl import limits
from pocketrl.errors import UsageError, brief
from pocketrl.spaces.scaling import Scaling

_EXACT = 2**24  # float32 holds every integer up to here


class Leaf(NamedTuple):
    """One array inside an observation: `obs[path[0]][path[1]]...`, flattened into the columns `start:stop`."""

    path: tuple[str | int, ...]
    space: Space[Any]
    shape: tuple[int, ...]
    start: int
    stop: int

    @property
    def name(self) -> str:
        """As Python would index it, such as `['position'][0]`."""
        return "".join(f"[{key!r}]" for key in self.path)


class _Run(NamedTuple):
    """Neighbouring columns that are encoded alike. Whole numbers take so many `values` from `low`; reals, 0."""

    columns: slice
    encoding: str  # "scaled", "plain" or "one-hot"
    low: int = 0
    values: int = 0


class Observations:
    """A packed observation is `width` raw numbers; the network sees `inputs` features made from them."""

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.leaves: list[Leaf] = []
        self.width = 0
        for path, leaf, shape in _leaves(space, ()):
            self.leaves.append(Leaf(path, leaf, shape, self.width, self.width + math.prod(shape)))
            self.width += math.prod(shape)
            limits.require(len(self.leaves), limits.LEAVES, "The observation has {} parts or more", "merge some")
            limits.require(self.width, limits.INPUTS, "An observation has {} numbers", "make it smaller")
        if not self.width:
            raise UsageError(f"The observation space {space} holds no numbers.")
        self._runs = [run for leaf in self.leaves for run in _runs(leaf)]
        limits.require(len(self._runs), limits.LEAVES, "The observation has {} runs of unlike sizes", "sort them")
        self.inputs = sum(_length(run) * (run.values if run.encoding == "one-hot" else 1) for run in self._runs)
        limits.require(self.inputs, limits.INPUTS, "One-hot, an observation has {} numbers", "use a Box")
        self.scaled = any(run.encoding == "scaled" for run in self._runs)
        small = all(run.values and run.low >= 0 and run.low + run.values <= 256 for run in self._runs)
        boxes = [leaf for leaf in self.leaves if isinstance(leaf.space, spaces.Box) and leaf.stop > leaf.start]
        self.dtype = np.dtype(np.float64 if any(_outgrows_float32(leaf.space) for leaf in boxes) else np.float32)
        self.stored_dtype = np.dtype(np.uint8) if small else self.dtype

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
            one_hot = {leaf.path: [run[2:] for run in _runs(leaf) if run.encoding == "one-hot"] for leaf in side.leaves}
            return {leaf.path: (leaf.shape, one_hot[leaf.path]) for leaf in side.leaves}

        return parts(self) == parts(Observations(space))

    def mask_columns(self, width: int) -> slice | None:
        """Where the part `action_mask` lies, as PettingZoo gives it, if there is one of that `width`."""
        found = [leaf for leaf in self.leaves if leaf.path == ("action_mask",) and leaf.stop - leaf.start == width > 0]
        return slice(found[0].start, found[0].stop) if found else None

    def writer(self, rows: Array) -> Callable[[Any], None]:
        """A function that packs an observation into `rows` [width], or a batch of them into `rows` [n, width]."""
        views = [
            (leaf, rows[..., leaf.start : leaf.stop].reshape(shape := rows.shape[:-1] + leaf.shape), shape)
            for leaf in self.leaves
        ]

        def write(obs: Any) -> None:
            try:
                for leaf, view, shape in views:
                    part = obs
                    for key in leaf.path:
                        part = part[key]
                    if getattr(part, "shape", None) != shape and np.shape(part) != shape:
                        if leaf.shape != (1,) or np.shape(part) != shape[:-1]:
                            raise ValueError(f"it has shape {np.shape(part)} where {shape} is needed")
                        part = np.reshape(part, shape)
                    view[...] = part
            except (ValueError, TypeError, LookupError, OverflowError) as error:
                where = f" at {leaf.name}" * bool(leaf.path)
                raise UsageError(f"the observation doesn't fit its space{where}: {_reason(obs, error)}") from None

        return write

    def culprit(self, rows: Array) -> str | None:
        """Which number in `rows` [n, width] fails `check`, and its value."""
        wrong = ~np.isfinite(rows)
        for run in self._whole_runs():
            x = rows[:, run.columns]
            wrong[:, run.columns] |= (x < run.low) | (x >= run.low + run.values) | (x != np.floor(x))
        for row, column in np.argwhere(wrong)[:1]:
            leaf = next(leaf for leaf in self.leaves if leaf.start <= column < leaf.stop)
            index = list(map(int, np.unravel_index(column - leaf.start, leaf.shape))) or ""
            return f"obs{leaf.name}{index} is {rows[row, column]:g}" + f" in environment {row}" * (len(rows) > 1)
        return None

    def _whole_runs(self) -> list[_Run]:
        return [run for run in self._runs if run.values and (run.encoding != "scaled" or self.stored_dtype == np.uint8)]

    def pack(self, batch: Any) -> Tensor:
        """n observations as checked rows [n, width]: a list of them, or a batch as a vector environment gives it."""
        first, listed = batch, bool(self.leaves[0].path) and isinstance(batch, list | np.ndarray)
        with suppress(LookupError, TypeError):
            for key in () if listed else self.leaves[0].path:
                first = first[key]
        listed = listed or (isinstance(first, tuple) and isinstance(batch, tuple) and bool(self.leaves[0].path))
        if not listed and (not np.ndim(first) or np.shape(first) == self.leaves[0].shape != (1,)):
            raise UsageError(f"This takes a batch of observations, such as [obs], not {brief(batch)}.")
        for each in batch if listed else [batch]:
            if isinstance(self.space, spaces.Tuple) and (not isinstance(each, Sized) or len(each) != len(self.space)):
                raise UsageError(f"An observation has {len(self.space)} parts, and {brief(each)} doesn't.")
        rows = zeros((len(batch if listed else first), self.width), self.dtype)
        for row, each in zip(rows.data, batch, strict=True) if listed else [(rows.data, batch)]:
            self.writer(row)(each)
        self.check(rows)
        return rows

    def check(self, obs: Tensor, name: str = "observation") -> None:
        """Stop unless every row of `obs` [n, width] is finite, and whole and in range where its space says so."""
        check(obs.isfinite(), f"the {name} has a NaN or an infinity", UsageError)
        for run in self._whole_runs():
            x, top = obs[:, run.columns], run.low + run.values - 1
            message = f"the {name} is outside its space, which has whole numbers from {run.low} to {top}"
            check((x >= run.low) & (x <= top) & (x == x.floor()), message, UsageError)

    def features(self, obs: Tensor, scaling: Scaling | None) -> Tensor:
        """The network's input [n, inputs] for `obs` [n, width]: Boxes scaled, Discretes one-hot."""
        raw = obs.astype(np.float32)
        scaled = scaling(obs) if scaling is not None and self.scaled else raw
        parts = []
        for run in self._runs:
            part = scaled if run.encoding == "scaled" else raw
            part = part if len(self._runs) == 1 else part[:, run.columns]
            if run.encoding == "one-hot":
                values = arange(run.low, run.low + run.values, dtype=np.float32)
                part = (part.unsqueeze(-1) == values).astype(np.float32).reshape(len(obs), -1)
            parts.append(part)
        return parts[0] if len(parts) == 1 else concatenate(parts, axis=1)


def _leaves(space: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Space[Any], Any]]:
    limits.require(len(path), limits.NESTING, "The observation space is nested {} deep", "flatten it")
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for key, inner in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(inner, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space, tuple(map(int, space.shape or ()))
    elif isinstance(space, Space):
        raise UsageError(
            f"{type(space).__name__} observations aren't supported{f', as at {list(path)}' * bool(path)}; "
            "use Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of them."
        )
    else:
        raise UsageError(
            f"The observation space must be a Gymnasium space, not {space!r}; "
            "write DQN(env.observation_space, env.action_space) or DQN.for_env(env)."
        )


def _runs(leaf: Leaf) -> Iterator[_Run]:
    space, start = leaf.space, leaf.start
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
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

"""Where each part of a space lies in a packed row of numbers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from pocketautograd import Tensor, concatenate
from pocketenvs.nesting import Path, parts
from pocketrl import limits

ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Leaf(NamedTuple):
    """One array inside a value: `value[path[0]][path[1]]...`, flattened into the columns `start:stop`."""

    path: Path
    space: Any
    shape: tuple[int, ...]
    start: int
    stop: int

    @property
    def name(self) -> str:
        """As Python would index it, such as `['position'][0]`."""
        return "".join(f"[{key!r}]" for key in self.path)

    def name_at(self, column: int) -> str:
        """The same for the number in one of its columns."""
        return f"{self.name}{list(map(int, np.unravel_index(column - self.start, self.shape))) or ''}"

    def of(self, value: Any) -> Any:
        """Its part of `value`."""
        for key in self.path:
            value = value[key]
        return value


def checked_parts(space: Any) -> Iterator[tuple[Path, Any]]:
    """The innermost spaces, unless they are too many or too deep."""
    for count, (path, part) in enumerate(parts(space), 1):
        limits.require(len(path), limits.NESTING, "A space is nested {} deep", "flatten it")
        limits.require(count, limits.LEAVES, "A space has {} parts or more", "merge some")
        yield path, part


def next_leaf(leaves: list[Leaf], path: Path, space: Space[Any], shape: Any) -> Leaf:
    """The leaf that comes after `leaves`."""
    start = leaves[-1].stop if leaves else 0
    return Leaf(path, space, tuple(map(int, shape)), start, start + math.prod(shape))


def is_text(space: Any) -> bool:
    """Whether the values of `space` are strings, as MiniGrid's missions are."""
    return isinstance(space, spaces.Text) or getattr(getattr(space, "dtype", None), "kind", "") == "U"


def joined(columns: list[Tensor]) -> Tensor:
    """Tensors side by side along their last axis."""
    return columns[0] if len(columns) == 1 else concatenate(columns, axis=-1)

"""Dict and Tuple spaces, whose values are dicts and tuples of their parts' values."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

Path = tuple[str | int, ...]

MOST_CHOICES = 32  # an entry of an integer Box with more values than this is a quantity, and not a choice


def parts(space: Any) -> Iterator[tuple[Path, Any]]:
    """Each innermost space, with the keys that lead to it, however deep it lies."""
    pending: list[tuple[Path, Any]] = [((), space)]
    while pending:
        path, part = pending.pop()
        if isinstance(part, spaces.Tuple | spaces.Dict):
            inner = part.spaces.items() if isinstance(part, spaces.Dict) else enumerate(part.spaces)
            pending += reversed([((*path, key), each) for key, each in inner])
        else:
            yield path, part


def over(space: Any, function: Callable[..., Any], *values: Any) -> Any:
    """`function(part, *its values)` for each innermost part of `space`, in order, nested as its values are."""
    if isinstance(space, spaces.Dict):
        return {key: over(inner, function, *(x[key] for x in values)) for key, inner in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(over(inner, function, *(x[i] for x in values)) for i, inner in enumerate(space.spaces))
    return function(space, *values)


def listed(space: Any, value: Any) -> list[Any]:
    """The values of the innermost parts, in order."""
    found: list[Any] = []
    over(space, lambda _, part: found.append(part), value)
    return found


def choices(space: Space[Any]) -> tuple[np.ndarray, np.ndarray]:
    """For each number of an innermost action space, its lowest value and how many it can take; 0 for a quantity."""
    size = int(np.prod(space.shape or ()))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return np.ravel(space.start).astype(np.int64), np.ravel(counts).astype(np.int64)
    if not isinstance(space, spaces.Box):
        return np.zeros(size, np.int64), np.full(size, 2)
    if space.dtype is not None and space.dtype.kind == "f":
        return np.zeros(size, np.int64), np.zeros(size, np.int64)
    counts = space.high.ravel().astype(np.float64) - space.low.ravel() + 1
    return space.low.ravel().astype(np.int64), np.where(counts <= MOST_CHOICES, counts, 0).astype(np.int64)

"""What a simulator can make of one state. Many copies run it, and the numbers in which they differ are chance."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from pocketautograd import Tensor

# The copies in each batch. A batch is run only if those before it can't account for the game's value.
BATCHES = (16, 240, *[1024] * 16)
_BLUR = 4  # in units of the last place

Results = dict[str, np.ndarray]


def copies(value: np.ndarray, n: int, dtype: np.dtype[Any], random: np.random.Generator) -> Tensor:
    """`n` copies of one copy's value.

    Where `dtype` has to round it, later batches vary its last bits, so a tie or a threshold may fall either way.
    """
    held = np.broadcast_to(value.astype(dtype), (n, *value.shape))
    if dtype.kind == "f" and n > BATCHES[0]:
        blur = random.uniform(-_BLUR, _BLUR, held.shape) * np.finfo(dtype).eps
        held = np.where(held == value, held, held * (1 + blur))
    return Tensor(held, dtype=dtype)


class Outcomes:
    """The named results of `run(n)`, each of shape (n, ...)."""

    def __init__(self, run: Callable[[int], Results]) -> None:
        self._run, self._batches = run, [run(BATCHES[0])]
        self.first = {name: values[0] for name, values in self._batches[0].items()}

    def of(self, name: str) -> Iterator[np.ndarray]:
        """One result, batch by batch."""
        for i, n in enumerate(BATCHES):
            if i == len(self._batches):
                self._batches.append(self._run(n))
            yield self._batches[i][name]


def difference(name: str, batches: Iterable[np.ndarray], value: Any, tolerance: float) -> str | None:
    """Words for the first number of the game's `value` that lies outside what the world gave, if any does."""
    value, ends, has_nan = np.asarray(value), list[np.ndarray](), np.zeros((), bool)
    for batch in batches:
        if batch.shape[1:] != value.shape:
            return f"{name} has the shape {batch.shape[1:]} in the world, and {value.shape} in the game"
        low, high = ends = [f.reduce([*ends, f.reduce(batch)]) for f in (np.fmin, np.fmax)]
        has_nan = has_nan | np.isnan(batch).any(axis=0)
        with np.errstate(all="ignore"):
            span, size = (np.where(np.isfinite(x), x, 0) for x in (1.0 * high - low, np.abs(1.0 * value)))
            # A sample falls short of its distribution's ends, but a few integers show them all.
            slack = span / 2 + tolerance * (1 + size) if batch.dtype.kind == "f" else span // 16
            near = (slack > 0) & (low - slack <= value) & (value <= high + slack)
        if (fits := (low <= value) & (value <= high) | near | has_nan & np.isnan(value)).all():
            return None
    place = tuple(np.argwhere(~fits)[0].tolist())
    varies = low[place] < high[place] and not 0 < span[place] < tolerance
    ours = f"between {low[place]!s} and {high[place]!s}" if varies else str(low[place])
    return f"{name}{list(place) or ''} is {ours} in the world, and {value[place]!s} in the game"

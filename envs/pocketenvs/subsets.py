"""Work that only a few of a world's copies need at any one step, such as a restart."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pocketautograd import Tensor, arange, loop, minimum, when, where, zeros

CHUNK = 8  # copies at a time
FEW = 32  # with no more copies than this, picking some out costs more than it saves


class Subset(NamedTuple):
    """`n` copies to compute for: those in `rows`, or else all, of which only those that are `wanted` are changed."""

    n: int
    wanted: Tensor
    rows: Tensor | None = None

    def gather(self, values: Tensor) -> Tensor:
        """Their part of `values` (copies, ...)."""
        return values if self.rows is None else values[self.rows]

    def scatter(self, variable: Tensor, values: Tensor) -> None:
        """Assign their part of `variable` from `values` (n, ...)."""
        if self.rows is None:
            variable.assign(choose(self.wanted, values, variable))
        else:
            variable[self.rows] = values


def choose(which: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """`where`, for a flag of each copy."""
    return where(which.reshape((-1,) + (1,) * (old.ndim - 1)), new, old)


def for_copies(which: Tensor, body: Callable[[Subset], None], *, apart: bool = True) -> None:
    """Have `body` see to the copies where `which` is true, if any: in chunks if they can be taken `apart`."""
    n = len(which)

    def in_chunks() -> None:
        places, rows = which.astype(np.int32).cumsum(0), zeros(n + 1, np.int32)
        rows[where(which, places, 0)] = arange(n, dtype=np.int32)

        def chunk(i: Tensor) -> None:  # the last is filled up with repeats, of which the last one written stands
            body(Subset(CHUNK, which, rows[minimum(i * CHUNK + arange(1, CHUNK + 1), places[-1])]))

        loop((places[-1] + CHUNK - 1) // CHUNK, chunk)

    when(which.any(), in_chunks if apart and n > FEW else lambda: body(Subset(n, which)))

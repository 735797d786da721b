"""Fit a learner to a device."""

import re
from collections.abc import Callable
from typing import Any

from pocketrl.errors import UsageError
from pocketrl.experience.queue import Queue
from pocketrl.export.source import Source
from pocketrl.export.stored import sized
from pocketrl.learner import Learner
from pocketrl.validation import number

DEFAULT_REPLAY = 10_000  # transitions
SMALLEST_QUEUE = 16
# What `ram` tries, in this order: the least replay or rollout, the largest batch, and whether the average may stay.
ECONOMIES = [
    (1000, 2**20, True),
    (1000, 32, True),
    (256, 32, True),
    (256, 32, False),
    (256, 16, False),
    (128, 8, False),
]


def bytes_of(ram: int | str) -> int:
    """A size such as 200000, "256KB" or "1.5MB"."""
    if not isinstance(ram, str):
        return int(number("ram", ram, 1, whole=True))
    if (size := re.fullmatch(r"(\d{1,15}(?:\.\d{1,2})?) ?(?:([kmg])i?)?b?", ram.strip().lower())) is None:
        raise UsageError(f"--ram takes a size such as 200000, 256KB or 1.5MB, not {ram!r}.")
    return int(float(size[1]) * {None: 1, "k": 2**10, "m": 2**20, "g": 2**30}[size[2]])


def fitted(
    original: Learner, source_of: Callable[[Learner, dict[str, Any]], Source], ram: int | None, given: dict[str, Any]
) -> Source:
    """The C of a copy of `original` that takes at most `ram` bytes. The `given` settings are never changed."""
    if "n_envs" in given:
        raise UsageError("An exported learner has one environment; leave n_envs out.")
    table, own = original.experience, original.settings
    size, usual = table.sized_by, min(table.capacity, DEFAULT_REPLAY) if table.overwrites else table.capacity

    def made(capacity: int, batch: int, average: bool) -> Source:
        chosen = {"n_envs": 1, size: capacity, "keep_best": average and own.keep_best}
        chosen |= {"batch_size": min(own.batch_size, batch)} if hasattr(own, "batch_size") else {}
        chosen |= {"explore_steps": 0} if original.lost_critic and hasattr(own, "explore_steps") else {}
        learner = sized(original, chosen | given)
        return source_of(learner, {name: getattr(learner.settings, name) for name in chosen | given})

    if ram is None:
        return made(usual, *ECONOMIES[0][1:])
    for place, (least, batch, average) in enumerate(ECONOMIES):
        least = SMALLEST_QUEUE if isinstance(table, Queue) else least
        least = min(least, table.capacity) if table.overwrites or place else table.capacity
        if (source := made(least, batch, average)).footprint.ram <= ram:
            break
    else:
        fixed = f" with {' and '.join(given)} as given" * bool(given)
        raise UsageError(
            f"The smallest that this learner can be{fixed} is {source.footprint.ram:,} bytes of RAM "
            f"(--ram {-(-source.footprint.ram // 1024)}KB), not {ram:,}. Train a smaller network"
            f"{'' if isinstance(table, Queue) else ', or use StreamAC'}."
        )
    capacity = min(least + (ram - source.footprint.ram) // table.row_bytes, table.capacity)
    while table.overwrites and size not in given and capacity > least:  # a replay takes all that is left
        if (excess := (larger := made(capacity, batch, average)).footprint.ram - ram) <= 0:
            return larger
        capacity -= excess // table.row_bytes + 1
    return source

"""Fit a learner to a device."""

import re
from collections.abc import Callable
from typing import Any

from pocketrl.errors import UsageError
from pocketrl.export.source import Source
from pocketrl.files import snapshot
from pocketrl.learner import Learner
from pocketrl.validation import number

DEFAULT_REPLAY = 10_000  # transitions
SMALLEST_REPLAY = 256  # that `ram` may choose


def bytes_of(ram: int | str) -> int:
    """A size such as 200000, "256KB" or "1.5MB"."""
    if not isinstance(ram, str):
        return int(number("ram", ram, 1, whole=True))
    if (size := re.fullmatch(r"(\d{1,15}(?:\.\d{1,2})?) ?(?:([kmg])i?)?b?", ram.strip().lower())) is None:
        raise UsageError(f"--ram takes a size such as 200000, 256KB or 1.5MB, not {ram!r}.")
    return int(float(size[1]) * {None: 1, "k": 2**10, "m": 2**20, "g": 2**30}[size[2]])


def fitted(
    original: Learner, source_of: Callable[[Learner], Source], ram: int | None, settings: dict[str, Any]
) -> tuple[Source, Learner]:
    """The C of a learner that takes at most `ram` bytes, and the copy of `original` that it was traced from."""
    if "n_envs" in settings:
        raise UsageError("An exported learner has one environment; leave n_envs out.")
    learner = snapshot.restore(snapshot.take(original), type(original.algorithm), original.factory)
    replays, capacity, row = learner.experience.overwrites, learner.experience.capacity, learner.experience.row_bytes
    size = "buffer_size" if replays else "rollout_steps"
    if replays:
        capacity = min(capacity, DEFAULT_REPLAY if ram is None else max(ram // row, SMALLEST_REPLAY))
    while True:
        learner.streams = 1
        learner.configure({"n_envs": 1, size: capacity, **settings})
        learner.resize(1, empty=True)
        source = source_of(learner)
        if ram is None or (excess := source.footprint.ram - ram) <= 0:
            return source, learner
        if not replays or size in settings or capacity <= SMALLEST_REPLAY:
            names = [size, *["batch_size"] * hasattr(learner.settings, "batch_size")]
            lighter = ", turn keep_best off" * learner.settings.keep_best
            raise UsageError(
                f"With {size} {learner.experience.capacity:,}, the learner needs {source.footprint.ram:,} bytes of "
                f"RAM, not {ram:,}; lower {' or '.join(names)}{lighter}, or train a smaller network."
            )
        capacity = max(capacity - excess // row - 1, SMALLEST_REPLAY)

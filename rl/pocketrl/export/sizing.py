"""Fit a learner to a device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pocketrl.errors import UsageError
from pocketrl.export.source import Source
from pocketrl.settings import ReplaySettings

if TYPE_CHECKING:
    from pocketrl.agent import Agent

DEFAULT_REPLAY = 10_000  # transitions
SMALLEST_REPLAY = 256  # that `ram` may choose


def learner_source(agent: Agent, ram: int | None, settings: dict[str, Any]) -> tuple[Source, Agent]:
    """The C of a learner that takes at most `ram` bytes, and the Python agent that it was traced from."""
    if "n_envs" in settings:
        raise UsageError("An exported learner has one environment; leave n_envs out.")
    replays = isinstance(agent.settings, ReplaySettings)
    size, capacity = "buffer_size" if replays else "rollout_steps", agent.memory.capacity
    row = agent.memory.row_bytes(agent.observations, agent.actions)
    if replays:
        capacity = min(capacity, DEFAULT_REPLAY if ram is None else max(ram // row, SMALLEST_REPLAY))
    while True:
        learner = agent.rebuilt(**{"n_envs": 1, size: capacity, **settings})
        source = Source(agent, learner)
        if ram is None or (excess := source.footprint.ram - ram) <= 0:
            return source, learner
        if not replays or size in settings or capacity <= SMALLEST_REPLAY:
            names = [size, *["batch_size"] * hasattr(learner.settings, "batch_size")]
            lighter = ", turn keep_best off" * learner.settings.keep_best
            raise UsageError(
                f"With {size} {learner.memory.capacity:,}, the learner needs {source.footprint.ram:,} bytes of RAM, "
                f"not {ram:,}; lower {' or '.join(names)}{lighter}, or train a smaller network."
            )
        capacity = max(capacity - excess // row - 1, SMALLEST_REPLAY)

"""One call of `train`: runs a loop in stretches, and between them reports, saves and decides whether to stop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pocketrl.errors import Diverged, UsageError
from pocketrl.learner import RECENT_EPISODES
from pocketrl.loops.attachment import Attachment
from pocketrl.loops.history import History, Progress

if TYPE_CHECKING:
    from pocketrl.agent import Agent

Callback: TypeAlias = Callable[[Progress], object]


def amount(name: str, value: Any, low: float = 0, *, whole: bool = True) -> Any:
    """`value`, if it is a number of at least `low`."""
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not low <= number <= 2**62 or (whole and number % 1):
        floor = f" of at least {low}" if low > -math.inf else ""
        raise UsageError(f"{name} must be a {'whole' if whole else 'finite'} number{floor}, not {value!r}.")
    return int(number) if whole else float(number)


class Run:
    """Trains until the first of `steps`, `seconds`, `target_return` or a callback says stop."""

    def __init__(self, steps: Any, seconds: Any, target_return: Any, every: Any) -> None:
        self._steps = None if steps is None else amount("steps", steps)
        self._seconds = math.inf if seconds is None else amount("seconds", seconds, whole=False)
        self._target = None if target_return is None else amount("target_return", target_return, -math.inf, whole=False)
        self._every = amount("every", every, 1)

    def __call__(
        self, agent: Agent, attachment: Attachment, callbacks: Sequence[Callback], save: Callable[[], None] | None
    ) -> History:
        """Train. However that ends, the agent keeps what it has learned and, unless it diverged, `save` is called."""
        history = agent.history = History()
        first, start = agent.steps, perf_counter()
        # Copies of a world step together, so a call may overshoot. The next makes up for it: pieces equal one run.
        goal = 2**62 if self._steps is None else first - int(agent.overshoot) + self._steps
        agent.overshoot.assign(0)
        try:
            while history.stopped is None:
                attachment.enter()
                mark = min((agent.steps // self._every + 1) * self._every, goal)
                try:
                    attachment.loop.run(mark, start + self._seconds, history)
                finally:
                    history.steps, history.seconds = agent.steps - first, perf_counter() - start
                    attachment.leave()
                if agent.steps >= goal:
                    agent.overshoot.assign(agent.steps - goal)
                progress = replace(agent.progress(), done=history.steps, total=self._steps, seconds=history.seconds)
                history.reports.append(progress.metrics())
                history.stopped = self._reason(progress, goal)
                answers = [callback(progress) for callback in callbacks]
                if any(answer is True or answer is np.True_ for answer in answers):
                    history.stopped = history.stopped or "callback"
        except BaseException as error:
            history.stopped = "interrupt" if isinstance(error, KeyboardInterrupt) else "error"
            if save is not None and history.steps and not isinstance(error, Diverged):
                try:
                    save()
                except (UsageError, Diverged, OSError) as failure:
                    error.add_note(f"The checkpoint wasn't written: {failure}")
            raise
        if save is not None:
            save()
        return history

    def _reason(self, progress: Progress, goal: int) -> str | None:
        settled = progress.mean_return if progress.episodes >= RECENT_EPISODES else None
        if self._target is not None and settled is not None and settled >= self._target:
            return "target"
        return "steps" if progress.steps >= goal else "seconds" if progress.seconds >= self._seconds else None

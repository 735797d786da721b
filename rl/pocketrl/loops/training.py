"""One call of `train`: runs a loop in stretches, and between them reports, saves and decides whether to stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from pocketrl.errors import Diverged, UsageError
from pocketrl.learner import RECENT_EPISODES, Learner
from pocketrl.loops.history import History, Progress
from pocketrl.loops.simulated import SimulatedLoop
from pocketrl.loops.stepped import SteppedLoop
from pocketrl.loops.tables import TableLoop
from pocketrl.signals import undisturbed
from pocketrl.validation import LARGEST, number

type Callback = Callable[[Progress], object]
type Loop = SimulatedLoop | SteppedLoop | TableLoop


class Run:
    """Trains until the first of `steps`, `seconds`, `target_return` or a callback says stop."""

    def __init__(self, steps: Any, seconds: Any, target_return: Any, every: Any) -> None:
        self._steps = None if steps is None else number("steps", steps, whole=True)
        self._seconds = math.inf if seconds is None else number("seconds", seconds)
        self._target = None if target_return is None else number("target_return", target_return, -math.inf)
        self._every, self.history = number("every", every, 1, whole=True), History()

    def __call__(
        self,
        learner: Learner,
        loop: Loop,
        look: Callable[[], Progress],
        callbacks: Sequence[Callback],
        save: Callable[[], None] | None,
    ) -> History:
        """Train. However that ends, the learner keeps what it has learned and, unless it diverged, `save` is called."""
        history, first, start = self.history, learner.steps, perf_counter()
        # Copies of a world step together, so a call may overshoot. The next makes up for it: pieces equal one run.
        overshoot = learner.overshoot.data
        goal, overshoot[...] = LARGEST if self._steps is None else first - int(overshoot) + self._steps, 0
        failure: BaseException | None = None
        try:
            while history.stopped is None:
                mark = min((learner.steps // self._every + 1) * self._every, goal)
                try:
                    loop.run(mark, start + self._seconds, history)
                finally:
                    history.steps, history.seconds = learner.steps - first, perf_counter() - start
                    learner.edits.note()
                overshoot[...] = max(learner.steps - goal, 0)
                progress = replace(look(), done=history.steps, total=self._steps, seconds=history.seconds)
                history.report(progress.metrics())
                history.stopped = self._reason(progress, goal)
                answers = [callback(progress) for callback in callbacks]
                if any(answer is True or answer is np.True_ for answer in answers):
                    history.stopped = history.stopped or "callback"
        except BaseException as error:
            history.stopped, failure = "interrupt" if isinstance(error, KeyboardInterrupt) else "error", error
            raise
        finally:
            if save is not None and (failure is None or (history.steps and not isinstance(failure, Diverged))):
                try:
                    with undisturbed():
                        save()
                except (UsageError, Diverged, OSError) as error:
                    if failure is None:
                        raise
                    if type(error) is not type(failure):
                        failure.add_note(f"The checkpoint wasn't written: {error}")
        return history

    def _reason(self, progress: Progress, goal: int) -> str | None:
        if self._target is not None and progress.rating is not None:
            raise UsageError(
                "target_return can't tell when to stop in a competitive game, where an agent's return against itself "
                "stays level. Give steps or seconds, or a callback that reads progress.rating."
            )
        settled = progress.mean_return if progress.episodes >= RECENT_EPISODES else None
        if self._target is not None and settled is not None and settled >= self._target:
            return "target"
        return "steps" if progress.steps >= goal else "seconds" if progress.seconds >= self._seconds else None

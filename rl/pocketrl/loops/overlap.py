"""Does an off-policy agent's updates while its environment steps, for as long as that saves time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import perf_counter
from typing import Any

from pocketautograd import Program, is_compiling, loop, ones, threads, when
from pocketrl.experience.transitions import counter
from pocketrl.learner import Learner
from pocketrl.loops.race import Race

TURNS = 12  # that are timed together


class Overlap:
    """A turn that acts first and learns afterwards, so that the next step needn't wait for the learning.

    The weights are the same whether or not it does.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner, self._parts, self._owed, self._race = learner, ones(2, bool), counter(), Race()

    def turn(self, act: Callable[[], None]) -> None:
        """In tensor code: `act`, or the updates that are then due, or both."""
        when(self._parts[0], act)
        self._owed.assign(self._learner.due())
        loop(self._owed * self._parts[1], lambda _: self._learner.improve())

    @contextmanager
    def turns(self, program: Program) -> Iterator[Callable[[], None]]:
        """What takes a turn of `program`, under the learner's lock. All updates are done when the block ends."""
        learner, race, parts, owed, run = self._learner, self._race, self._parts.data, self._owed.data, program.run
        background: Any = None
        apart, updates, latest, left = False, learner.algorithm.updates.data, perf_counter(), TURNS

        def turn() -> None:
            nonlocal background, apart, latest, left
            if not (left := left - 1):
                if updates:
                    race.count(perf_counter() - latest)
                latest, left = perf_counter(), TURNS
            if apart:
                background.finish()
                parts[0], parts[1], apart = True, True, False
            if not race.way or learner.edits.expected:  # the environment may hold the network
                run()
                return
            if background is None:
                ending.callback((background := program.background(count)).close)
                learner.lock.pending = background.wait
            parts[1], apart = False, True
            run()
            if owed:
                parts[0], parts[1] = False, True
                background.start()

        parts[:] = True
        with threads() as count, ExitStack() as ending:
            ending.callback(setattr, learner.lock, "pending", None)
            yield turn if count > 1 and learner.experience.overwrites and is_compiling() else run
            if apart:
                background.finish()

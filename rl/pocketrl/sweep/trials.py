"""A trial is one choice of settings, trained once for each of several seeds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pocketrl.interval import Estimate, estimate
from pocketrl.sweep.journal import Journal
from pocketrl.sweep.runs import Outcome, Run


class Pool(Protocol):
    """Somewhere to perform runs."""

    def submit(self, run: Run) -> None:
        """Queue a run."""

    def collect(self) -> tuple[Run, Outcome]:
        """Wait for any one of the submitted runs to end."""

    def close(self) -> None:
        """Give up whatever is still running."""


@dataclass(frozen=True)
class Trial:
    """The runs of one choice of `settings`, and how each came out."""

    settings: Mapping[str, Any]
    runs: Sequence[Run]
    outcomes: Sequence[Outcome]

    @property
    def scores(self) -> list[float]:
        """The mean evaluation return of each run that didn't fail."""
        return [outcome.score for outcome in self.outcomes if outcome.score is not None]

    @property
    def curves(self) -> list[Sequence[float]]:
        """The learning curve of each run that finished an episode."""
        return [outcome.curve for outcome in self.outcomes if outcome.curve]

    @property
    def failures(self) -> int:
        """How many runs failed."""
        return len(self.outcomes) - len(self.scores)

    @property
    def estimate(self) -> Estimate | None:
        """The mean of `scores` with its interval, if there are any."""
        return estimate(self.scores) if self.scores else None


class Sweep:
    """Performs variations of the `base` run in `pool`, except those that `journal` already has.

    `report(run, outcome, recalled)` is called once for each run, as it ends or is recalled.
    """

    def __init__(self, base: Run, pool: Pool, journal: Journal, report: Callable[[Run, Outcome, bool], None]) -> None:
        self._base, self._pool, self._journal, self._report = base, pool, journal, report
        self._outcomes: dict[str, Outcome | None] = {}

    def start(self, settings: Mapping[str, Any], seeds: Iterable[int]) -> Callable[[], Trial]:
        """Set a trial going, and return a function that waits for it."""
        runs = [replace(self._base, settings={**self._base.settings, **settings}, seed=seed) for seed in seeds]
        for run in runs:
            if run.key not in self._outcomes:
                self._outcomes[run.key] = recalled = self._journal.recall(run)
                if recalled is None:
                    self._pool.submit(run)
                else:
                    self._report(run, recalled, True)
        return lambda: Trial(settings, runs, [self._await(run) for run in runs])

    def _await(self, wanted: Run) -> Outcome:
        while (found := self._outcomes[wanted.key]) is None:
            run, outcome = self._pool.collect()
            self._journal.record(run, outcome)
            self._outcomes[run.key] = replace(outcome, policy=b"")
            self._report(run, outcome, False)
        return found

"""What a run reports while it goes, and what it leaves."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pocketautograd.dtypes import Array
from pocketrl.loops import plots
from pocketrl.loops.evaluation import Evaluation
from pocketrl.loops.thinning import Thinned

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_EPISODES = 200_000
MOST_REPORTS = 10_000
OUTLINE = 2000  # reports
METRICS = ("steps", "seconds", "episodes", "updates", "mean_return", "loss", "epsilon", "rating")


@dataclass(frozen=True)
class Progress:
    """Where training stands. `done`, `total`, `seconds` and `history` are of this call of `train`; the rest is the
    agent's whole life. A figure that doesn't exist, or not yet, is None.
    """

    agent: Any = field(repr=False)
    steps: int
    episodes: int
    updates: int
    mean_return: float | None  # of the last 20 training episodes
    loss: float | None  # averaged over about 50 updates
    epsilon: float | None
    history: History = field(repr=False)
    done: int = 0
    total: int | None = None
    seconds: float = 0.0
    rating: float | None = None  # in competitive self-play: Elo points above random play
    figures: Mapping[str, float | None] = field(default_factory=dict)  # the algorithm's own, such as its entropy

    @property
    def steps_per_second(self) -> float:
        """Over this call."""
        return self.done / self.seconds if self.seconds else 0.0

    def metrics(self) -> dict[str, float | None]:
        """The plain figures, by name."""
        return {name: getattr(self, name) for name in METRICS} | dict(self.figures)


class Best(NamedTuple):
    """The highest of a run's periodic evaluations, or ratings, and a copy of the policy as it was at that step."""

    steps: int
    evaluation: Evaluation
    agent: Any


class History:
    """The training episodes that ended during one call of `train`, and its reports.

    So that an endless run takes bounded memory, it holds the last 200,000 episodes and 10,000 reports.
    `stopped` is "steps", "seconds", "target", "callback", "interrupt" or "error".
    """

    def __init__(self) -> None:
        self.reports: deque[dict[str, float | None]] = deque(maxlen=MOST_REPORTS)
        self.outline = Thinned[dict[str, float | None]](OUTLINE)  # reports from all of the run
        self.evaluations: list[tuple[int, float]] = []  # the step and the mean return of each
        self.best: Best | None = None
        self.stopped: str | None = None
        self.steps = 0
        self.seconds = 0.0
        self._columns: dict[str, array[float]] = {name: array("d") for name in ("returns", "lengths", "ends")}

    @property
    def returns(self) -> Array:
        """Each episode's undiscounted return."""
        return self._column("returns")

    @property
    def lengths(self) -> Array:
        """Each episode's steps."""
        return self._column("lengths").astype(np.int64)

    @property
    def ends(self) -> Array:
        """The agent's step count when each episode ended."""
        return self._column("ends").astype(np.int64)

    @property
    def infos(self) -> dict[str, Array]:
        """A Simulator's scalar `info` at the end of each episode, such as Snake's score."""
        return {name.removeprefix("info."): self._column(name) for name in self._columns if name.startswith("info.")}

    def plot(self, path: str | PathLike[str] | None = None, figures: Sequence[str] | None = None) -> Figure:
        """Draw the return and the algorithm's `figures`, into a file or else on screen. See `pocketrl.plot`."""
        return plots.plot({"": self}, path, figures)

    def _repr_png_(self) -> bytes | None:
        return plots.for_notebook(lambda: plots.runs_figure({"": self}, None)) if len(self.reports) > 1 else None

    def report(self, metrics: dict[str, float | None]) -> None:
        """Add a report."""
        self.reports.append(metrics)
        self.outline.add(metrics)

    def add_episode(self, episode_return: float, length: int, end: int) -> None:
        """Add an episode that ended at step `end`."""
        for name, value in (("returns", episode_return), ("lengths", length), ("ends", end)):
            self.extend(name, (value,))

    def extend(self, name: str, values: Iterable[float]) -> None:
        """Add some episodes' entries to one column."""
        column = self._columns.setdefault(name, array("d"))
        column.extend(values)
        if len(column) > 1.5 * MOST_EPISODES:
            del column[:-MOST_EPISODES]

    def _column(self, name: str) -> Array:
        return np.array(self._columns[name][-MOST_EPISODES:])

    def __repr__(self) -> str:
        best = f", best at step {self.best.steps:,} with {self.best.evaluation.mean:.5g}" if self.best else ""
        return f"History({self.steps:,} steps, {len(self.returns):,} episodes, stopped by {self.stopped}{best})"

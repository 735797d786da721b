"""Pictures of runs and evaluations. matplotlib is imported only when one is drawn."""

from __future__ import annotations

import csv
import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pocketautograd.dtypes import Array
from pocketrl.errors import UsageError, brief, unknown
from pocketrl.files import atomic
from pocketrl.imports import extra
from pocketrl.interval import margin_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Columns = dict[str, Array]
type Curve = tuple[Array, Array]

POINTS = 300  # of a curve, at most
COUNTS = ("steps", "seconds", "episodes", "updates")
FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
STYLE = {
    "text.parse_math": False,  # a run's name is only text
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.frameon": False,
    "savefig.dpi": 110,
}


def plot(
    runs: Mapping[str, Any], path: str | PathLike[str] | None = None, figures: Sequence[str] | None = None
) -> Figure:
    """Compare `runs`, by name: each a `History`, the path of a CSV log, or a list of those for several seeds.

    There is a panel for each of `figures`; by default, for all that were logged. Seeds are drawn faintly, behind their
    mean and its 95% interval. The picture goes to `path`, or else on screen. Returns the matplotlib `Figure`.
    """
    if not isinstance(runs, Mapping) or not runs:
        raise UsageError(f'plot takes runs by name, such as {{"ppo": history, "dqn": "dqn.csv"}}, not {brief(runs)}.')
    on_screen = path is None and not in_notebook()
    figure = runs_figure(runs, figures, on_screen=on_screen)
    if path is not None:
        if (suffix := Path(path).suffix.lower()[1:]) not in FORMATS:
            raise UsageError(f"A plot's name must end in .png, .svg, .pdf or .jpg, not {path}.")
        atomic.replace(path, rendered(figure, suffix))
    elif on_screen:
        extra("matplotlib.pyplot", "plot").show()
    return figure


def runs_figure(runs: Mapping[str, Any], figures: Sequence[str] | None, *, on_screen: bool = False) -> Figure:
    """The figure of `plot`."""
    groups = {
        name: [_columns(run) for run in (seeds if isinstance(seeds, list | tuple) else [seeds])]
        for name, seeds in runs.items()
    }
    every = [run for seeds in groups.values() for run in seeds]
    logged = [name for name in dict.fromkeys(key for run in every for key in run) if name != "steps"]
    if figures is None:
        # Against itself, an agent's return says nothing.
        hidden = (*COUNTS, *["mean_return"] * all("rating" in run for run in every))
        figures = sorted((x for x in logged if x not in hidden), key=lambda x: x not in ("mean_return", "rating"))
    for name in (figures := [figures] if isinstance(figures, str) else figures):
        if name not in logged:
            raise unknown("figure", name, logged)
    if not figures:
        raise UsageError("There is nothing to plot yet: no episode has ended, and no update has been made.")
    across = min(len(figures), 2 if len(figures) == 4 else 3)
    down = -(-len(figures) // across)
    with new_figure((max(4.2 * across, 6.5), 3.1 * down + 0.5), on_screen=on_screen) as figure:
        for place, name in enumerate(figures, 1):
            axes = figure.add_subplot(down, across, place, title=name.replace("_", " "))
            for number, seeds in enumerate(groups.values()):
                draw_seeds(axes, [(run["steps"], run[name]) for run in seeds if name in run], f"C{number % 10}")
        labels = [f"{name} ({len(x)} seeds)".strip() if len(x) > 1 else str(name) for name, x in groups.items()]
        if any(labels):
            line = extra("matplotlib.lines", "plot").Line2D
            handles = [line([], [], color=f"C{number % 10}", linewidth=2) for number in range(len(labels))]
            figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 4))
    return figure


def draw_seeds(axes: Axes, curves: Sequence[Curve], colour: str) -> None:
    """Values against steps. Several curves get a mean and its interval, over the steps that all of them cover."""
    curves = [_thinned(steps[np.isfinite(values)], values[np.isfinite(values)]) for steps, values in curves]
    curves, ticker = [curve for curve in curves if len(curve[0])], extra("matplotlib.ticker", "plot")
    axes.set_xlabel("steps")
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5))
    for steps, values in curves:
        alone = len(curves) == 1
        axes.plot(
            steps, values, "." if len(steps) == 1 else "-", color=colour, alpha=1 if alone else 0.3, lw=0.7 + alone
        )
    if len(curves) > 1 and (first := max(x[0] for x, _ in curves)) < (last := min(x[-1] for x, _ in curves)):
        steps = np.linspace(first, last, POINTS)
        table = np.array([np.interp(steps, *curve) for curve in curves])
        mean, margin = table.mean(axis=0), margin_of(table)
        axes.plot(steps, mean, color=colour, lw=2)
        low, high = np.clip([mean - margin, mean + margin], table.min(), table.max())  # few seeds give a very wide one
        axes.fill_between(steps, low, high, color=colour, alpha=0.15, lw=0)


def histogram(returns: Array, title: str) -> Figure:
    """How often each return was earned."""
    with new_figure((6.5, 3)) as figure:
        figure.add_subplot(title=title, xlabel="return", ylabel="episodes").hist(returns, 25, rwidth=0.9)
    return figure


@contextmanager
def new_figure(size: tuple[float, float], *, on_screen: bool = False) -> Iterator[Figure]:
    """An empty figure of that many inches, and pocketrl's style while it is filled."""
    with extra("matplotlib", "plot").rc_context(STYLE):
        yield (extra("matplotlib.pyplot", "plot").figure if on_screen else _shown_in_notebooks())(figsize=size)


def rendered(figure: Figure, format: str = "png") -> bytes:
    """The contents of its file."""
    with extra("matplotlib", "plot").rc_context(STYLE):
        figure.savefig(file := io.BytesIO(), format=format)
    return file.getvalue()


def for_notebook(draw: Callable[[], Figure]) -> bytes | None:
    """A PNG, or None if there can be none, so that the notebook shows text."""
    try:
        return rendered(draw())
    except UsageError:
        return None


def in_notebook() -> bool:
    """Whether this is a Jupyter kernel."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@cache
def _shown_in_notebooks() -> Any:
    return type("Figure", (extra("matplotlib.figure", "plot").Figure,), {"_repr_png_": lambda self: rendered(self)})


def _thinned(steps: Array, values: Array) -> Curve:
    starts = np.unique(np.linspace(0, len(steps), POINTS, endpoint=False).astype(int))[: len(steps)]
    counts = np.diff(starts, append=len(steps))
    return np.add.reduceat(steps, starts) / counts, np.add.reduceat(values, starts) / counts


def _columns(run: Any) -> Columns:
    """Those that have any value, with NaN for the gaps."""
    if isinstance(run, str | PathLike):
        columns = _read(Path(run).expanduser())
    elif hasattr(run, "outline"):
        columns = {name: np.array([row[name] for row in run.outline], float) for name in next(iter(run.outline), ())}
    else:
        raise UsageError(f"A run is a History or the path of a CSV log, not {brief(run)}.")
    return {name: values for name, values in columns.items() if np.isfinite(values).any()}


def _read(path: Path) -> Columns:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [(number, row) for number, row in enumerate(csv.reader(file), 1) if "".join(row).strip()]
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error.strerror}.") from None
    except UnicodeDecodeError, csv.Error:
        raise UsageError(f"{path} isn't a CSV file in UTF-8; `pocketrl train --csv` writes one.") from None
    names = [name.strip().lower() for name in rows[0][1]] if rows else []
    if "steps" not in names or len(rows) < 2:
        raise UsageError(f"{path} needs a column called steps, commas between its columns, and at least one row.")
    table = np.full((len(names), len(rows) - 1), np.nan)
    for place, (number, row) in enumerate(rows[1:]):
        for column, (name, cell) in enumerate(zip(names, row, strict=False)):
            try:
                table[column, place] = float(cell) if cell.strip() or name == "steps" else np.nan
            except ValueError:
                raise UsageError(f"{path}, line {number}: {name} is {brief(cell)}, and not a number.") from None
    columns = dict(zip(names, table, strict=True))
    for place in np.flatnonzero(~(np.diff(columns["steps"]) >= 0))[:1].tolist():
        raise UsageError(
            f"{path} holds more than one run, since its steps go back at line {rows[place + 2][0]}; split it."
        )
    return columns

"""Progress on screen: a live panel in a terminal or a notebook, and plain lines anywhere else."""

from __future__ import annotations

import io
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, TextIO

from pocketrl.loops.chart import MARGIN, chart
from pocketrl.loops.thinning import Thinned

if TYPE_CHECKING:
    from rich.console import Console, Group

    from pocketrl.loops.history import Progress
    from pocketrl.loops.training import Callback

REDRAW_SECONDS = 0.2
POLL_SECONDS = 0.5
FIRST_LINE_SECONDS, LINE_SECONDS = 2.0, 10.0
CHART_ROWS = 10
MAX_WIDTH = 100
CURVE_POINTS = 8 * MAX_WIDTH
CELL_HTML = '<pre style="line-height:1.15">{code}</pre>'


def is_live(stream: TextIO) -> bool:
    """Whether `stream` is a terminal that can be redrawn."""
    return stream.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def clock(seconds: float) -> str:
    """A duration such as 3.2 s, 4 min 05 s or 2 h 10 min."""
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def figure(value: float) -> str:
    """A number to about four digits."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    """Such as 1 seed or 2,000 seeds."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Meter:
    """Follows a training run that ends after `steps` or `seconds`, whichever comes first."""

    def __init__(self, steps: int | None, seconds: float | None) -> None:
        self._steps, self._seconds = steps, seconds
        self._marks = [(0.0, 0)]
        self.latest: Progress | None = None
        self.plotted, self.curve = "return", Thinned[float](CURVE_POINTS)

    def add(self, progress: Progress) -> None:
        """Take in a report."""
        self.latest = progress
        if progress.seconds - self._marks[-1][0] >= 1:
            self._marks = [*self._marks[-4:], (progress.seconds, progress.done)]
        name, value = headline(progress)
        if name != self.plotted:
            self.plotted, self.curve = name, Thinned(CURVE_POINTS)
        if value is not None:
            self.curve.add(value)

    @property
    def share(self) -> float | None:
        """How much of the run is done, from 0 to 1, if that is known."""
        if self.latest is None or not (self._steps or self._seconds):
            return None
        by_steps = self.latest.done / self._steps if self._steps else 0
        return min(max(by_steps, self.latest.seconds / self._seconds if self._seconds else 0), 1)

    def pace(self, now: Progress) -> list[str]:
        """The steps done, their rate over the last few seconds, and the time left at that rate."""
        since, done = self._marks[max(len(self._marks) - 4, 0)]
        rate = (now.done - done) / max(now.seconds - since, 1e-9)
        left = [(self._steps - now.done) / rate] if self._steps and rate else []
        left += [self._seconds - now.seconds] if self._seconds else []
        facts = [f"{now.done:,}{f'/{self._steps:,}' if self._steps else ''} steps", f"{rate:,.0f} steps/s"]
        return [*facts, f"{clock(min(left))} left"] if left and self.share != 1 else facts


def headline(now: Progress) -> tuple[str, float | None]:
    """The figure that shows how good the agent is, and its name. Against itself, its return says nothing."""
    return ("return", now.mean_return) if now.rating is None else ("rating", round(now.rating))


def _learning(now: Progress) -> list[str]:
    known = dict([headline(now)]) | {"loss": now.loss, "epsilon": now.epsilon}
    facts = [f"{name} {figure(value)}" for name, value in known.items() if value is not None]
    return [*facts, counted(now.episodes, "episode")]


@contextmanager
def display(title: str, meter: Meter, stream: TextIO, look: Callable[[], Progress] | None = None) -> Iterator[Callback]:
    """A training callback that shows progress on `stream`. It may also `look` between slow reports."""
    lock, over = threading.Lock(), threading.Event()
    began = heard = time.perf_counter()

    def hear(progress: Progress) -> None:
        nonlocal began, heard
        with lock:
            heard = time.perf_counter()
            began = heard - progress.seconds
            meter.add(progress)
            show(progress)

    def poll(look: Callable[[], Progress], first: int) -> None:
        nonlocal began
        with suppress(OSError):
            while not over.wait(POLL_SECONDS):
                if (now := look()).steps == first:
                    began = time.perf_counter()  # It is still compiling.
                elif time.perf_counter() - heard > POLL_SECONDS / 2:
                    hear(replace(now, done=now.steps - first, seconds=time.perf_counter() - began))

    from pocketrl.loops.plots import in_notebook

    screen = _cell if in_notebook() else _panel if is_live(stream) else _lines
    with screen(title, meter, stream) as show, ExitStack() as polling:
        if look is not None:
            poller = threading.Thread(target=poll, args=(look, look().steps), daemon=True)
            poller.start()
            polling.callback(poller.join)
            polling.callback(over.set)
        yield hear


@contextmanager
def _lines(title: str, meter: Meter, stream: TextIO) -> Iterator[Callback]:
    """A line at each tenth of the run; in a slow run, one after two seconds and then every ten."""
    tenth, due = 1, FIRST_LINE_SECONDS

    def show(now: Progress) -> None:
        nonlocal tenth, due
        share = meter.share or 0
        if 10 * share >= tenth or now.seconds >= due:
            tenth, due = int(10 * share) + 1, now.seconds + LINE_SECONDS
            percent = [] if meter.share is None else [f"{int(100 * share):3}%"]
            print(*percent, *meter.pace(now), *_learning(now), sep="  ", file=stream, flush=True)

    print(title, file=stream, flush=True)
    yield show


@contextmanager
def _panel(title: str, meter: Meter, stream: TextIO) -> Iterator[Callback]:
    from rich.console import Console
    from rich.live import Live

    console, due = Console(file=stream, highlight=False), 0.0

    def show(now: Progress) -> None:
        nonlocal due
        if now.seconds >= due:
            live.refresh()
            due = now.seconds + REDRAW_SECONDS

    with Live(console=console, auto_refresh=False, get_renderable=lambda: _picture(title, meter, console)) as live:
        live.refresh()
        yield show


@contextmanager
def _cell(title: str, meter: Meter, stream: TextIO) -> Iterator[Callback]:
    """One output of a notebook's cell, which is updated in place."""
    from rich.console import Console

    console, due = Console(file=io.StringIO(), width=90, height=24, record=True, force_jupyter=False), 0.0

    def picture() -> dict[str, str]:
        console.file = io.StringIO()
        console.print(_picture(title, meter, console))
        text = console.export_text(clear=False)
        return {"text/plain": text, "text/html": console.export_html(inline_styles=True, code_format=CELL_HTML)}

    def show(now: Progress) -> None:
        nonlocal due
        if now.seconds >= due:
            output.update(picture(), raw=True)
            due = now.seconds + 2 * REDRAW_SECONDS

    output = import_module("IPython.display").display(picture(), raw=True, display_id=True)
    try:
        yield show
    finally:
        output.update(picture(), raw=True)


def _picture(title: str, meter: Meter, console: Console) -> Group:
    from rich.console import Group
    from rich.text import Text

    now, width, rows = meter.latest, min(console.width - 1, MAX_WIDTH), min(CHART_ROWS, console.height - 12)
    lines = [Text(title, "bold")]
    if now is None:
        return Group(*lines, Text("Getting ready...", "dim"))
    plain, share = console.options.ascii_only, meter.share
    if rows >= 2 and not plain:
        plot = chart(meter.curve, width, rows, meter.plotted)
        lines += [Text.assemble((line[:MARGIN], "dim"), (line[MARGIN:], "green")) for line in plot]
    if share is not None:
        full, (done, ahead) = round(share * (width - MARGIN)), "#-" if plain else "━─"
        label = f"{int(100 * share)}%  ".rjust(MARGIN)
        lines += [Text.assemble(label, (done * full, "green"), (ahead * (width - MARGIN - full), "dim"))]
    lines += [Text("   ".join(facts), overflow="ellipsis", no_wrap=True) for facts in (meter.pace(now), _learning(now))]
    return Group(*lines)

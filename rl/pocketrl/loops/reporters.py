"""The callbacks behind `train`'s `progress`, `csv`, `tensorboard` and `checkpoint`."""

from __future__ import annotations

import csv
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from pocketrl.errors import UsageError
from pocketrl.imports import extra
from pocketrl.loops.history import METRICS, Progress
from pocketrl.loops.training import Callback

if TYPE_CHECKING:
    from pocketrl.agent import Agent


def periodically(seconds: float, action: Callable[[Progress], None]) -> Callback:
    """A callback that does `action` whenever `seconds` have passed since it last finished."""
    last = perf_counter()

    def callback(progress: Progress) -> None:
        nonlocal last
        if perf_counter() - last >= seconds:
            action(progress)
            last = perf_counter()

    return callback


def on_screen(agent: Agent, steps: int | None, seconds: float | None) -> AbstractContextManager[Callback]:
    """Shows progress on standard error, as the command line does."""
    from pocketrl.cli.display import Meter, display  # only a run that shows progress pays for importing it

    title = f"{agent.name.upper()} on {agent.env_name or 'your environment'}"
    return display(title, Meter(steps, seconds), sys.stderr, agent)


@contextmanager
def csv_log(path: str | PathLike[str]) -> Iterator[Callback]:
    """Adds a row per report to a CSV file, after any rows of an earlier run."""
    file_path = Path(path)
    try:
        file_path.parent.mkdir(parents=True, exist_ok=True)
        file = file_path.open("a+", newline="", encoding="utf-8", errors="replace")
    except OSError as error:
        raise UsageError(f"Can't write {path}: {error.strerror}.") from error
    with file:
        file.seek(0)
        heading = file.readline(1000).lstrip("\ufeff").strip()
        if heading and heading != ",".join(METRICS):
            raise UsageError(f"{path} holds something other than pocketrl's metrics; name another file.")
        writer = csv.writer(file)
        if not heading:
            writer.writerow(METRICS)
        elif not file_path.read_bytes().endswith(b"\n"):
            writer.writerow(())

        def write(progress: Progress) -> None:
            writer.writerow(progress.metrics().values())
            file.flush()

        yield write


@contextmanager
def tensorboard_log(folder: str | PathLike[str]) -> Iterator[Callback]:
    """Writes each report as TensorBoard scalars."""
    with closing(extra("tensorboardX", "tensorboard").SummaryWriter(str(folder))) as writer:

        def write(progress: Progress) -> None:
            for name, value in progress.metrics().items():
                if name != "steps" and value is not None:
                    writer.add_scalar(name, value, progress.steps)

        yield write

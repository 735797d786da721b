"""The callbacks behind `train`'s `csv`, `tensorboard`, `checkpoint` and `evaluate_every`."""

import csv
import io
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

from pocketrl.errors import SaveFailed, UsageError
from pocketrl.imports import extra
from pocketrl.loops.evaluation import Evaluation
from pocketrl.loops.history import METRICS, Best, Progress
from pocketrl.loops.training import Callback


def periodically(seconds: float, action: Callable[[], None]) -> Callback:
    """A callback that saves, by `action`, whenever `seconds` have passed since it last finished."""
    last = perf_counter()

    def callback(_: Progress) -> None:
        nonlocal last
        if perf_counter() - last >= seconds:
            try:
                action()
            except SaveFailed as error:
                if not isinstance(error.__cause__, PermissionError):
                    raise
                warnings.warn(f"{error} Training goes on, and it is tried again.", stacklevel=1)
            last = perf_counter()

    return callback


def selecting(steps: int, evaluate: Callable[[], Evaluation], copy_policy: Callable[[], Any], loop: Any) -> Callback:
    """A callback that evaluates once in `steps` and at the end. The latest of the best goes into the history.

    If evaluating has cut the episodes of `loop` short, it waits for whole ones, or else none might ever end.
    In a competitive game the rating decides, since every good policy beats random play.
    """
    highest = False, -math.inf

    def callback(now: Progress) -> None:
        nonlocal highest
        history = now.history
        last = history.evaluations[-1][0] if history.evaluations else now.steps - now.done
        if (now.steps // steps > last // steps and loop.endings_owed <= 0) or history.stopped is not None:
            history.evaluations.append((now.steps, (result := evaluate()).mean))
            if (merit := (False, result.mean) if now.rating is None else (True, now.rating)) >= highest:
                highest, history.best = merit, Best(now.steps, result, copy_policy())

    return callback


@contextmanager
def csv_log(path: str | os.PathLike[str], figures: Iterable[str] = ()) -> Iterator[Callback]:
    """Adds a row per report to a CSV file, after any rows of an earlier run and in their columns."""

    def write(row: Any) -> None:
        csv.writer(text := io.StringIO()).writerow(row)
        try:
            file.write(text.getvalue().encode())
        except BrokenPipeError:
            raise
        except OSError as error:
            raise SaveFailed(f"Can't write {path}: {error.strerror}.") from error

    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        file = Path(path).open("ab", buffering=0)  # noqa: SIM115
        regular = Path(path).is_file() and not any(_is_stream(file, stream) for stream in (1, 2))
        old = Path(path).read_bytes() if regular else b""
    except OSError as error:
        raise UsageError(f"Can't write {path}: {error.strerror}.") from error
    with file:
        if regular:
            _lock(file.fileno(), path)
        columns = old[:1000].decode("utf-8-sig", "replace").splitlines()[0].split(",") if old else [*METRICS, *figures]
        if tuple(columns[:4]) != METRICS[:4]:
            raise UsageError(f"{path} holds something other than pocketrl's metrics; name another file.")
        if not old.endswith(b"\n"):
            write(() if old else columns)
        yield lambda progress: write(map(progress.metrics().get, columns))


def _is_stream(file: Any, descriptor: int) -> bool:
    try:
        return os.path.sameopenfile(file.fileno(), descriptor)
    except OSError:
        return False


def _lock(descriptor: int, path: str | os.PathLike[str]) -> None:
    """Keep other runs out of a file until it is closed."""
    try:
        if sys.platform == "win32":
            import msvcrt

            os.lseek(descriptor, 2**31 - 2, os.SEEK_SET)  # a byte beyond the rows, so that others can read those
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError, PermissionError:
        raise UsageError(f"Another run is writing {path}; name another file.") from None


@contextmanager
def tensorboard_log(folder: str | os.PathLike[str]) -> Iterator[Callback]:
    """Writes each report as TensorBoard scalars."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Can't make the folder {folder}: {error.strerror}.") from error
    with closing(extra("tensorboardX", "tensorboard").SummaryWriter(str(folder))) as writer:

        def write(progress: Progress) -> None:
            for name, value in progress.metrics().items():
                if name != "steps" and value is not None:
                    writer.add_scalar(name, value, progress.steps)

        yield write

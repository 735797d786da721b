"""Names for the files that a command writes, such that no run overwrites another's."""

import itertools
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pocketrl.cli import values
from pocketrl.errors import UsageError
from pocketrl.files.atomic import writable

_OTHER_FORMATS = (".c", ".h", ".onnx", ".py", ".toml")
_HEAD_BYTES = 256  # within which a saved agent names its format


def slug(env_name: str | None) -> str:
    """An environment's name as part of a file's name: "envs.maze:Maze" gives "maze"."""
    return re.sub(r"[^\w-]+", "-", re.split(r"[:/]", env_name or "")[-1].lower()).strip("-")[:60] or "agent"


def claim(stem: str | Path, suffix: str) -> Path:
    """Create the empty file `stem` + `suffix`, or else the first of stem-2, stem-3... that nobody has."""
    for attempt in itertools.count(1):
        file = Path(f"{stem}{f'-{attempt}' if attempt > 1 else ''}{suffix}")
        try:
            file.touch(exist_ok=False)
        except FileExistsError:
            continue
        break
    return file


def destination(out: str | None, stem: str, suffix: str, inputs: Iterable[object] = ()) -> Callable[[], Path]:
    """What gives the file to save to: `out`, or a new one (in `out` if that is a folder) that is claimed on first use.

    It is known to be writable before the work starts, and to be none of the run's `inputs`.
    """
    place = values.path("--out", out or ".")
    if out is None or out.endswith(("/", os.sep)) or place.is_dir():
        writable(place / secrets.token_hex(8))
        return cache(lambda: claim(place / stem, suffix))
    if place.suffix.lower() in _OTHER_FORMATS:
        raise UsageError(f"--out {out} would hold an agent, so name it *{suffix}; `export` makes C or ONNX of one.")
    if any(isinstance(x, Path) and x.resolve() == place.resolve() for x in inputs):
        raise UsageError(f"--out {out} would replace a file that this run uses; name another.")
    if (target := writable(place)).exists() and target.stat().st_size:
        from pocketrl.files import container

        if (kind := container.format_of(target)) == container.RECORDING:
            raise UsageError(f"--out {out} would replace a recording; name another.")
        with target.open("rb") as file:
            ours = kind is not None or b'"format":"pocketrl"' in file.read(_HEAD_BYTES)  # though it may be damaged
        read = any(isinstance(x, str | Path) and os.path.isfile(x) and target.samefile(x) for x in inputs)
        if read or not ours:
            raise UsageError(f"--out {out} would replace a file that isn't an agent; name another.")
    return lambda: place


@contextmanager
def saving(file: Path) -> Iterator[None]:
    """If a save fails, a file that was claimed for it doesn't stay behind."""
    try:
        yield
    finally:
        if file.exists() and not file.stat().st_size:
            file.unlink()


def save(agent: Any, file: Path, *, policy_only: bool = False) -> None:
    """Save an agent to a file that may have been claimed for it."""
    with saving(file):
        agent.save(file, policy_only)

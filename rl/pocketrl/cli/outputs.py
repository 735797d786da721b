"""Names for the files that a command writes, such that no run overwrites another's."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pocketrl.cli import values
from pocketrl.errors import UsageError
from pocketrl.files.atomic import writable

_OTHER_FORMATS = (".c", ".h", ".onnx", ".py", ".toml")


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


@contextmanager
def destination(out: str | None, stem: str, suffix: str) -> Iterator[Path]:
    """A file that is known to be writable before the work starts: `out`, or a new one, in `out` if that is a folder."""
    place = values.path("--out", out or ".")
    if out is not None and not out.endswith(("/", os.sep)) and not place.is_dir():
        if place.suffix.lower() in _OTHER_FORMATS:
            raise UsageError(f"--out {out} would hold an agent, so name it *{suffix}; `export` makes C or ONNX of one.")
        writable(place)
        yield place
        return
    try:
        place.mkdir(parents=True, exist_ok=True)
        file = claim(place / stem, suffix)
    except OSError as error:
        raise UsageError(f"Can't save in {out or 'this folder'}: {error.strerror}. Give --out another.") from None
    try:
        yield file
    finally:
        if file.exists() and not file.stat().st_size:
            file.unlink()

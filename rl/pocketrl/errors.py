"""The errors that pocketrl raises on purpose."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """A mistake in what was asked for or handed in. Its message is one line, and says what to do."""


class SettingError(UsageError, TypeError):
    """A setting that doesn't exist, or a value that it can't take."""


class CheckpointError(UsageError):
    """A file that can't be loaded or written as an agent."""


class MissingCheckpoint(CheckpointError, FileNotFoundError):
    """There is no such file, so `except FileNotFoundError` catches it too."""


class SaveFailed(CheckpointError, OSError):
    """The system refused a write, so `except OSError` catches it too."""


class Diverged(FloatingPointError):
    """Training produced a NaN or an infinity."""


class Renamed:
    """A class attribute that stands for one of Stable-Baselines3's names, and raises an error that gives ours."""

    def __init__(self, ours: str) -> None:
        self._ours = ours

    def __set_name__(self, owner: type, name: str) -> None:
        self._theirs = name

    def __get__(self, instance: object, owner: type | None = None) -> None:
        raise AttributeError(f"{self._theirs!r} is Stable-Baselines3's name; here it is {self._ours}")


def plain(text: str) -> str:
    """`text` without colours, and with anything else that could steer a terminal spelled out."""
    return "".join(x if x.isprintable() or x.isspace() else ascii(x)[1:-1] for x in re.sub(r"\x1b\[[\d;]*m", "", text))


def brief(value: object) -> str:
    """`value` as text that fits in a one-line message."""
    text = " ".join(str(value).split())
    return text if len(text) <= 160 else f"{text[:100]} ... {text[-50:]}"


def unknown(kind: str, name: object, options: Iterable[str], error: type[UsageError] = UsageError) -> UsageError:
    """An error for a name that isn't among `options`, which suggests the nearest one."""
    known = {option.lower(): option for option in options}
    nearest = get_close_matches(str(name).lower(), known, n=1)
    advice = f"Did you mean {known[nearest[0]]!r}?" if nearest else f"Choose from {', '.join(known.values())}."
    return error(f"Unknown {kind} {name!r}. {advice}")

"""Reads a TOML file, and says where and why if it can't."""

import json
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from pocketrl.cli.values import shown
from pocketrl.errors import UsageError

MAX_CHARACTERS = 65_536
MAX_NESTING = 64

# tomllib's time and memory grow with the square of the number of parts in a dotted key.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}){{{MAX_NESTING}}}", re.MULTILINE)


class _Written(float):
    """A float that remembers how it was written, since 100.000 may not mean 100."""

    text: str

    def __new__(cls, text: str) -> Self:
        self = super().__new__(cls, text)
        self.text = text
        return self

    def __str__(self) -> str:
        return self.text


@contextmanager
def document(file: Path, headings: Collection[str]) -> Iterator[dict[str, Any]]:
    """The keys of `file`, in lower case with underscores, and with those under any of `headings` at the top level.

    A `UsageError` raised while it is open gets the file's name.
    """
    try:
        yield _flat(_parse(_text(file)), headings)
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from None
    except RecursionError:
        raise UsageError(f"{file}: Its lists or tables are nested too deeply.") from None


def plain_name(key: str) -> str:
    """`key` as Python spells it: Batch-Size is batch_size."""
    return re.sub(r"[-\s]+", "_", key.strip().lstrip("-").lower())


def _text(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise UsageError(f"{error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError("It is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"It is longer than the limit of {MAX_CHARACTERS:,} characters.")
    return text


def _parse(text: str) -> dict[str, Any]:
    if _DEEP_KEY.search(text):
        raise UsageError(f"A dotted key has more than {MAX_NESTING} parts.")
    try:
        table = tomllib.loads(text + "\n", parse_float=_Written)
        json.dumps(table, default=str)  # Fails for an integer with too many digits to print.
    except tomllib.TOMLDecodeError as error:
        raise UsageError(_complaint(str(error), text)) from None
    except ValueError:
        raise UsageError("A number has too many digits.") from None
    return table


def _complaint(message: str, text: str) -> str:
    place = re.search(r"\(at line (\d+),", message)
    line = f" in {shown(text.split(chr(10))[int(place[1]) - 1].strip())}" if place else ""
    return f"It is not valid TOML: {message[-200:]}{line}."


def _flat(table: dict[str, Any], headings: Collection[str]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        name = plain_name(key)
        entries = _flat(value, headings) if name in headings and isinstance(value, dict) else {name: value}
        if repeated := sorted(flat.keys() & entries.keys()):
            raise UsageError(f"{shown(repeated[0])} is given twice. Keep one.")
        flat |= entries
    return flat

"""Numbers, switches and paths as people write them, in a flag or in a file."""

import ast
import json
import math
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from pocketrl.errors import UsageError

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_POWERS = {"k": "e3", "m": "e6"}


def shown(value: object) -> str:
    """`value` for a message, cut short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def number(name: str, value: object) -> float:
    """A finite number."""
    try:
        result = float(str(value))
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise UsageError(f"{name} must be a finite number such as 0.001, not {shown(value)}.")
    return result


def duration(name: str, value: object) -> float:
    """A number of seconds above zero."""
    if (seconds := number(name, value)) <= 0:
        raise UsageError(f"{name} must be above 0, not {value}.")
    return seconds


def count(name: str, value: object, low: int = 0) -> int:
    """A whole number of at least `low`: 200000, 200_000, 200,000, 200k, 0.2M or 2e5."""
    text = str(value).strip().lower()
    if re.fullmatch(r"\d{1,3}\.\d{3}", text):
        raise UsageError(f"{name} is {text}, which could mean {text.replace('.', '')} or {float(text):g}. Write one.")
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
        text = text.replace(",", "")
    if text[-1:] in _POWERS:
        text = text[:-1].rstrip() + _POWERS[text[-1]]
    try:
        result = int(text) if text.isdecimal() else float(text)
    except ValueError:
        result = math.nan
    if not low <= result < 2**63 or result % 1:
        raise UsageError(f"{name} must be a whole number from {low} up, such as 64 or 200k, not {shown(value)}.")
    return int(result)


def counts(name: str, value: object) -> tuple[int, ...]:
    """Whole numbers: a list, or text such as "64,64", "64x64" or "[64, 64]"."""
    words = value if isinstance(value, list) else [value]
    parts = [part for word in words for part in re.split(r"[\s,x×]+", str(word).strip("[]() ")) if part]
    if [part.lower() for part in parts] == ["none"]:
        return ()
    return tuple(count(name, part, low=1) for part in parts)


def switch(name: str, value: object) -> bool:
    """True or false, also as yes, no, on or off."""
    if (text := str(value).strip().lower()) not in _SWITCHES:
        raise UsageError(f"{name} must be true or false, not {shown(value)}.")
    return _SWITCHES[text]


def word(name: str, value: object) -> str:
    """Text of one line."""
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"{name} must be a name, not {shown(value)}.")
    if re.search(r"[\x00-\x1f]", value.strip(" ")):
        raise UsageError(f"{name} holds a control character: {shown(value)}. Write a Windows path in 'single quotes'.")
    return value.strip()


def path(name: str, value: object) -> Path:
    """A file's path, with `~` for the home folder."""
    try:
        return Path(word(name, value)).expanduser()
    except RuntimeError:
        raise UsageError(f"{name} names an unknown user's home: {shown(value)}.") from None


def keywords(name: str, value: object) -> dict[str, Any]:
    """Plain keyword arguments, from a table or from KEY=VALUE words."""
    if not isinstance(value, dict):
        value = dict(_pair(name, pair) for pair in (value if isinstance(value, list) else [value]))
    try:
        return {key.strip().replace("-", "_"): json.loads(json.dumps(item)) for key, item in value.items()}
    except TypeError:
        raise UsageError(f"{name} takes numbers, text, true, false and lists, not {shown(value)}.") from None


def _pair(name: str, pair: object) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in str(pair).partition("="))
    if not isinstance(pair, str) or not key or not equals:
        raise UsageError(f"{name} takes KEY=VALUE, such as size=8, not {shown(pair)}.")
    return key, data(name, text)


def data(name: str, value: object) -> Any:
    """A number, true, false, none or a list, if `value` is text that reads as one; or else itself."""
    if not isinstance(value, str) or value.lower() in _WORDS:
        return _WORDS[value.lower()] if isinstance(value, str) else value
    for read in (json.loads, ast.literal_eval):
        with (
            suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError),
            warnings.catch_warnings(action="ignore"),
        ):
            return json.loads(json.dumps(read(value)))
    return value

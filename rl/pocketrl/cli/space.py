"""Reads a search space from TOML."""

from pathlib import Path
from typing import Any

from pocketrl.cli import values
from pocketrl.cli.documents import document, plain_name
from pocketrl.cli.flags import Declarations, declarations, kind_of, read_setting
from pocketrl.errors import UsageError, unknown
from pocketrl.settings import unknown_setting
from pocketrl.sweep.space import Choice, Range, Space

HEADINGS = ("space", "search", "search_space", "settings", "parameters")

_SYNONYMS = {"min": "low", "max": "high", "values": "choices"}
_KEYS = ("low", "high", "log", "step", "choices")


def read_space(file: Path, agent: str | None = None) -> Space:
    """The range, or the choices, of each setting that `file` names."""
    with document(file, HEADINGS) as table:
        if not table:
            raise UsageError("It names no setting. Write lines such as lr = {low = 1e-4, high = 1e-2, log = true}.")
        return {name: _dimension(name, value, declarations(agent)) for name, value in table.items()}


def _dimension(name: str, value: object, known: Declarations) -> Range | Choice:
    if name not in known:
        raise unknown_setting(name, known)
    if not isinstance(value, dict):
        return _choice(name, value, known)
    table = {_SYNONYMS.get(plain_name(key), plain_name(key)): item for key, item in value.items()}
    if strange := sorted(table.keys() - set(_KEYS)):
        raise unknown(f"key of {name},", strange[0][:60], _KEYS)
    if len(table) == len(value) and table.keys() == {"choices"}:
        return _choice(name, table["choices"], known)
    if len(table) < len(value) or "choices" in table or not table.keys() >= {"low", "high"}:
        raise UsageError(f"{name} needs either a list of choices, or one low and one high.")
    return _range(name, table, known)


def _choice(name: str, value: object, known: Declarations) -> Choice:
    choices = value if isinstance(value, list) else [value]
    if not choices:
        raise UsageError(f"{name} has no choices.")
    if kind_of(name, known) == "ints" and len(choices) > 1 and all(isinstance(c, int) for c in choices):
        raise UsageError(f"{name} is a list, so write its choices as lists, such as [[64, 64], [128]].")
    return Choice(tuple(dict.fromkeys(read_setting(name, choice, known) for choice in choices)))


def _range(name: str, table: dict[str, Any], known: Declarations) -> Range:
    if kind_of(name, known) not in ("int", "float"):
        raise UsageError(f"{name} has no range. Give it a list of choices.")
    low, high = read_setting(name, table["low"], known), read_setting(name, table["high"], known)
    step = read_setting(name, table["step"], known) if "step" in table else None
    log = values.switch(f"log of {name}", table.get("log", False))
    if low >= high:
        raise UsageError(f"The low of {name}, {low}, must be below its high, {high}.")
    if log and (low <= 0 or step is not None):
        raise UsageError(f"With log = true, {name} needs a low above 0 and no step.")
    if step is not None and not (high - low) / 1e9 <= step <= high - low:
        raise UsageError(f"The step of {name} must be above 0 and fit from {low} to {high}, not {step}.")
    return Range(low, high, log, step)

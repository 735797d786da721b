"""Checks of the arguments that people give to a world."""

import difflib
import math
import numbers
from collections.abc import Iterable


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the choice nearest to `word`, or "" if none is near."""
    spellings = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean {spellings[matches[0]]!r}?" if matches else ""


def real(name: str, value: object, positive: bool = False) -> float:
    """Return `value` as a finite float, or raise a ValueError that names it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    if positive and value <= 0:
        raise ValueError(f"{name} must be above 0, not {value!r}.")
    return float(value)


def whole(name: str, value: object, low: int, high: int | None = None) -> int:
    """Return `value` as an int from `low` to `high`, or raise a ValueError that names it."""
    if not isinstance(value, bool) and isinstance(value, numbers.Integral):
        number = int(value)
        if low <= number and (high is None or number <= high):
            return number
    limits = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise ValueError(f"{name} must be a whole number {limits}, not {value!r}.")

"""The values that a search may give to a setting."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`, whole if they are. With `log`, each factor of ten is as likely as another."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    @property
    def extremes(self) -> tuple[Any, ...]:
        """Values that, if a setting takes them, show that it takes them all."""
        return self.low, self.high


@dataclass(frozen=True)
class Choice:
    """One of `values`."""

    values: tuple[Any, ...]

    @property
    def extremes(self) -> tuple[Any, ...]:
        """Values that, if a setting takes them, show that it takes them all."""
        return self.values


Space = Mapping[str, Range | Choice]

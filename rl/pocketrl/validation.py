"""The one check of the numbers that users hand in."""

import math
from numbers import Integral, Real
from typing import Any

from pocketrl.errors import SettingError

LARGEST = 2**62


def number(name: str, value: Any, low: float = 0, high: float = math.inf, *, whole: bool = False) -> Any:
    """`value` as a finite float, or an int if `whole`, from `low` to `high`."""
    plain: Any = value if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    plain = int(plain) if isinstance(plain, Integral) else float(plain)
    endless = high == math.inf and abs(plain) > (LARGEST if whole else 1e300)
    if not low <= plain <= high or endless or (whole and plain % 1):
        span = f" from {low:,} to {high:,}" if high < math.inf else f" of at least {low}" if low > -math.inf else ""
        raise SettingError(f"{name} must be a {'whole' if whole else 'finite'} number{span}, not {value!r}.")
    return int(plain) if whole else float(plain)

"""The mean of a few seeds' scores, and how sure it is."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """A mean with its 95% confidence interval. One sample has no interval."""

    mean: float
    low: float | None
    high: float | None


def estimate(samples: Sequence[float]) -> Estimate:
    """The mean of independent `samples`, with Student's t interval."""
    mean, n = float(np.mean(samples)), len(samples)
    if n < 2:
        return Estimate(mean, None, None)
    margin = float(margin_of(samples))
    return Estimate(mean, mean - margin, mean + margin)


def margin_of(samples: Any) -> Any:
    """Half the width of the 95% interval of their mean, along the first axis."""
    return student_t(len(samples) - 1) * np.std(samples, axis=0, ddof=1) / math.sqrt(len(samples))


def student_t(freedom: int) -> float:
    """The t that Student's distribution stays within, either way, 95% of the time."""
    # With t = √freedom · tan θ, the density is proportional to cos(θ)^(freedom − 1) on a bounded range.
    edges = np.linspace(0, math.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))

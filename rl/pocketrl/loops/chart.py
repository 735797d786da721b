"""A line chart in braille characters."""

from collections.abc import Sequence

MARGIN = 12  # characters left of the curve

_BRAILLE = 0x2800
_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))  # by column, then by row from the top


def chart(values: Sequence[float], width: int, height: int, name: str = "") -> list[str]:
    """`height` lines of `width` characters that plot finite `values`, evenly spaced, beside an axis called `name`."""
    import numpy as np

    columns, rows = max(width - MARGIN, 1), 4 * height
    cells, labels = [[0] * columns for _ in range(height)], {(height - 1) // 2: name}
    if len(values):
        bins = min(len(values), 2 * columns)
        edges = np.arange(bins + 1) * len(values) // bins
        means = np.add.reduceat(np.asarray(values, float), edges[:-1]) / np.diff(edges)
        points = np.interp(np.linspace(0, bins - 1, 2 * columns), np.arange(bins), means)
        low, high = means.min(), means.max()
        labels |= {0: f"{high:.4g}" if high > low else "", height - 1: f"{low:.4g}"}
        depths = (rows - 1 - np.rint((points - low) / (high - low or 1) * (rows - 1))).astype(int).tolist()
        for x, ends in enumerate(zip(depths[:1] + depths, depths, strict=False)):
            for row in range(min(ends), max(ends) + 1):
                cells[row // 4][x // 2] |= _DOTS[x % 2][row % 4]
    curve = ["".join(chr(_BRAILLE + dots) if dots else " " for dots in line) for line in cells]
    return [f"{labels.get(row, ''):>{MARGIN - 2}} │{line}" for row, line in enumerate(curve)]

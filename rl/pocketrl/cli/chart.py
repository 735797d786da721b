"""A line chart in braille characters."""

from collections.abc import Sequence

_BLANK = 0x2800
_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))  # by column, then by row from the top
_LABEL = 10
MARGIN = _LABEL + 2  # characters left of the curve


def chart(values: Sequence[float], width: int, height: int, share: float = 1.0) -> list[str]:
    """`height` lines of `width` characters that plot finite `values`, evenly spaced, across `share` of the width."""
    columns, rows = max(width - MARGIN, 1), 4 * height
    cells = [[_BLANK] * columns for _ in range(height)]
    low, high = (min(values), max(values)) if len(values) else (0.0, 0.0)
    points = max(round(2 * columns * min(share, 1)), 1) if len(values) else 0
    previous = None
    for x in range(points):
        left, part = divmod(x * (len(values) - 1) / max(points - 1, 1), 1)
        value = values[int(left)] * (1 - part) + values[min(int(left) + 1, len(values) - 1)] * part
        y = round(min(max((high - value) / (high - low), 0), 1) * (rows - 1)) if high > low else rows - 1
        start = y if previous is None else previous
        for row in range(min(start, y), max(start, y) + 1):
            cells[row // 4][x // 2] |= _DOTS[x % 2][row % 4]
        previous = y
    labels = {0: high, height - 1: low} if high > low else {height - 1: low} if points else {}
    return [
        (f"{labels[row]:{_LABEL}.4g} ┤" if row in labels else f"{'':{_LABEL}} │") + "".join(map(chr, line))
        for row, line in enumerate(cells)
    ]

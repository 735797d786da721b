"""The graph as a picture: values flow to the right, and gradients back to the left."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from pocketautograd import drawing
from pocketautograd.printing import Row, format_number
from pocketdemos.playground.sheet import Sheet
from pocketenvs.colours import AMBER, BACKGROUND, BLUE, GREEN, INK, MUTED, PANEL, RAISED, STONE, TILE, mix
from pocketenvs.drawing import Area, Canvas

WIDTH, HEIGHT = 122, 78  # of a node
ACROSS, DOWN = 188, 104  # from one node to the next
GAP = ACROSS - WIDTH
LARGEST_SCALE = 1.3
_EASED = np.array([(t, t * t * (3 - 2 * t)) for t in np.linspace(0, 1, 17)])


def figure(number: float) -> str:
    """A number, short and typeset."""
    return format_number(number, 4).replace("-", "−")


@lru_cache(maxsize=1)
def arrange(rows: tuple[tuple[int, ...], ...]) -> tuple[list[Area], list[list[np.ndarray]]]:
    """Given each row's parents: a box for each row, and a curve from each of its parents."""
    columns, levels = drawing.arrange(rows)
    taken: dict[int, list[float]] = defaultdict(list)
    for column, level in zip(columns, levels, strict=True):
        taken[column].append(level)
    boxes = [Area(column * ACROSS, level * DOWN, WIDTH, HEIGHT) for column, level in zip(columns, levels, strict=True)]
    return boxes, [
        [_edge(boxes, taken, parent, number, slot, len(parents)) for slot, parent in enumerate(parents)]
        for number, parents in enumerate(rows)
    ]


class Diagram:
    """Draws a sheet's graph, zoomed and panned as the user left it, and knows what is under the mouse."""

    def __init__(self) -> None:
        self.zoom, self.shift = 1.0, np.zeros(2)
        self._inputs: dict[str, tuple[Canvas, Area]] = {}

    def input_at(self, pixel: tuple[int, int]) -> str | None:
        """The name of the input drawn at a pixel."""
        return next((name for name, (c, box) in self._inputs.items() if c.rect(box).collidepoint(pixel)), None)

    def draw(self, outer: Canvas, area: Area, sheet: Sheet, progress: float) -> None:
        """`progress` (0 to 1) is how far the latest step's gradients have travelled."""
        boxes, edges = arrange(tuple(row.parents for row in sheet.rows))
        left, top = min(box.x for box in boxes), min(box.y for box in boxes)
        whole = Area(left, top, WIDTH - left, max(box.bottom for box in boxes) - top).inset(-8, -16)
        whole = whole.inset(min((whole.width - area.width / LARGEST_SCALE) / 2, 0), 0)
        fitted = outer.part(area).fit(whole)
        centre = np.array(outer.pixel(area.centre))
        x, y = centre + (fitted.origin - centre + self.shift) * self.zoom
        canvas = Canvas(outer.surface, fitted.scale * self.zoom, (x, y))

        visible = outer.rect(area.inset(-10))
        outer.surface.set_clip(visible)
        done, gradients, latest = set(sheet.operations[: sheet.steps]), sheet.gradients(), sheet.latest()
        for number, curves in enumerate(edges):
            for path in curves:
                canvas.curve(path, mix(PANEL, AMBER, 0.55) if number in done else STONE, bold=canvas.scale > 0.4)
        paths = edges[latest[0].source] if latest else []
        for path in paths:
            canvas.curve(path, AMBER, bold=True)
            if progress < 1:
                spot = tuple(path[round((1 - progress) * (len(path) - 1))])
                canvas.glow(spot, 22, AMBER)
                canvas.disc(spot, 5, AMBER)
        self._inputs = {}
        for number, (row, box) in enumerate(zip(sheet.rows, boxes, strict=True)):
            if canvas.rect(box).colliderect(visible):
                active = sheet.steps > 0 and number == sheet.operations[sheet.steps - 1]
                is_input = not row.op and row.name in sheet.variables
                _node(canvas, box, row, gradients.get(number), is_input, active)
                if is_input:
                    self._inputs[row.name] = canvas, box
        for slot, (flow, path) in enumerate(zip(latest, paths, strict=True)):
            x, y = path[-len(_EASED) // 2]
            _tag(canvas, (x, y + (20 if slot else -20)), f"× {figure(flow.slope)}")
        outer.surface.set_clip(None)


def _edge(
    boxes: Sequence[Area], levels: Mapping[int, list[float]], parent: int, child: int, slot: int, slots: int
) -> np.ndarray:
    """A curve from a parent's right side to a child's left, through the gaps between the boxes on its way."""
    start, end = boxes[parent], boxes[child]
    y = start.centre[1]
    stops = [(start.right, y)]
    for x in range(round(start.x) + ACROSS, round(end.x), ACROSS):
        middles = (level * DOWN + HEIGHT / 2 for level in levels[x // ACROSS])
        if (middle := next((middle for middle in middles if abs(y - middle) < DOWN / 2), None)) is not None:
            below = end.centre[1] > middle or (end.centre[1] == middle and slot)
            stops += [(x - GAP, y), (x, y := middle + (DOWN if below else -DOWN) / 2)]
    if stops[-1][0] < end.x - GAP:
        stops.append((end.x - GAP, y))
    stops.append((end.x, end.centre[1] + 24 * (slot - (slots - 1) / 2)))
    points = np.array(stops)
    return np.asarray((points[:-1, None] + np.diff(points, axis=0)[:, None] * _EASED).reshape(-1, 2))


def _node(canvas: Canvas, box: Area, row: Row, gradient: float | None, is_input: bool, active: bool) -> None:
    canvas.box(box.inset(-2), AMBER if active else BLUE if is_input else RAISED, 12)
    canvas.box(box, mix(TILE, BLUE, 0.12) if is_input else TILE, 10)
    if canvas.scale < 0.3:
        return
    title = row.heading if len(row.heading) <= 24 else row.heading[:22] + "…"
    size = min(14 * (WIDTH - 14) / max(canvas.measure(title, 14, bold=True), 1), 14)
    canvas.text(title, (box.centre[0], box.y + 16), size, BLUE if is_input else INK, "center", bold=True)
    shown = ("value", figure(row.source.data), GREEN), ("grad", "?" if gradient is None else figure(gradient), AMBER)
    for line, (name, text, colour) in enumerate(shown):
        y = box.y + 41 + 21 * line
        canvas.text(name, (box.x + 10, y), 11, MUTED)
        canvas.text(
            text, (box.right - 10, y), 15 if len(text) < 9 else 12, STONE if text == "?" else colour, "midright"
        )


def _tag(canvas: Canvas, at: tuple[float, float], text: str) -> None:
    width = canvas.measure(text, 12, bold=True) + 14
    canvas.box(Area(at[0] - width / 2, at[1] - 10, width, 20), AMBER, 10)
    canvas.text(text, at, 12, BACKGROUND, "center", bold=True)

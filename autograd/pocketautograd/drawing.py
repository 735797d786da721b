"""The graph behind a `Value` or a `Tensor`, as a picture."""

from collections import defaultdict
from collections.abc import Sequence

from pocketautograd.printing import graph_rows
from pocketautograd.tensor import Tensor
from pocketautograd.value import Value

MOST_NODES = 500
LETTER, LINE, MOST_LETTERS = 7.3, 17, 36  # pixels across and down, and the longest line


class Picture(str):
    """The text of an SVG file, which a notebook shows as a picture."""

    def _repr_svg_(self) -> str:
        return str(self)


def draw_graph(root: Value | Tensor) -> Picture:
    """The graph behind `root`, with each value and gradient, from its inputs on the left."""
    from html import escape

    if len(rows := graph_rows(root)) > MOST_NODES:
        raise ValueError(f"the graph has {len(rows):,} nodes, and a picture holds {MOST_NODES}; use print_graph")
    labels = [[x.heading, f"value {x.value}", x.gradient and f"gradient {x.gradient}"] for x in rows]
    labels = [[line if len(line) <= MOST_LETTERS else line[: MOST_LETTERS - 1] + "…" for line in x] for x in labels]
    width, height = round(LETTER * max(len(line) for label in labels for line in label)) + 18, 3 * LINE + 12
    columns, levels = arrange([row.parents for row in rows])
    xs, ys = [8 + (x - min(columns)) * (width + 44) for x in columns], [8 + y * (height + 16) for y in levels]
    edges, boxes = [], []
    for row, label, x, y in zip(rows, labels, xs, ys, strict=True):
        for left, top in ((xs[parent] + width, ys[parent] + height / 2) for parent in row.parents):
            edges.append(
                f'<path d="M{left} {top}H{x - 44}C{x - 22} {top} {x - 22} {y + height / 2} {x} {y + height / 2}"/>'
            )
        fill = "#fff" if row.op else "#e3efff"
        boxes.append(f'<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="8" fill="{fill}" stroke="#7b879e"/>')
        for i, (line, colour) in enumerate(zip(label, ("#111827", "#1d4ed8", "#b45309"), strict=True)):
            boxes.append(f'<text x="{x + 9}" y="{y + 2 + LINE * (i + 1)}" fill="{colour}">{escape(line)}</text>')
    size = f'width="{max(xs) + width + 8}" height="{max(ys) + height + 8}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="12">'
    return Picture("\n".join([head, '<g fill="none" stroke="#7b879e">', *edges, "</g>", *boxes, "</svg>"]))


def arrange(rows: Sequence[Sequence[int]]) -> tuple[list[int], list[float]]:
    """Given each row's parents: its column, of which the last is 0, and its level from the top.

    A node is as far right as its users allow, and level with its inputs where there is room.
    """
    columns = [0] * len(rows)
    for number in reversed(range(len(rows))):
        for parent in rows[number]:
            columns[parent] = min(columns[parent], columns[number] - 1)
    taken: dict[int, list[float]] = defaultdict(list)
    levels: list[float] = []
    for number, parents in enumerate(rows):
        if parents:
            level = sum(levels[parent] for parent in parents) / len(parents)
        else:
            level = max(taken[columns[number]], default=-1) + 1
        while any(abs(level - other) < 1 for other in taken[columns[number]]):
            level += 0.25
        levels.append(level)
        taken[columns[number]].append(level)
    return columns, levels

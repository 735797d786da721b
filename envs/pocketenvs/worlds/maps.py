"""GridWorld's text maps: reading, checking and writing them."""

import os
from collections import deque
from pathlib import Path

import numpy as np

FLOOR, WALL, PIT, GOAL = range(4)
LETTERS = ".#XG"
LEGEND = "S (start), G (goal), # (wall), X (pit) and . (floor)"
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
"""Up, right, down and left, as (rows, columns)."""

MAX_SIDE = 100
MAX_CHARACTERS = 100_000

Cell = tuple[int, int]


def read_map(layout: str | os.PathLike[str]) -> tuple[np.ndarray, Cell]:
    """Return the cells (rows, columns) and the start of a map, given as its text or as the path of a file."""
    if not isinstance(layout, str | os.PathLike):
        raise ValueError(f"layout must be the text of a map or the path of a file, not {layout!r}.")
    if isinstance(layout, str) and (
        "\n" in layout or "\r" in layout or set(layout.upper()) <= set(LETTERS + "S \ufeff")
    ):
        return parse_map(layout)
    try:
        with Path(layout).open(encoding="utf-8-sig") as file:
            return parse_map(file.read(MAX_CHARACTERS + 1))
    except OSError as error:
        raise ValueError(f"Cannot read the map {os.fspath(layout)!r}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ValueError(f"The map {os.fspath(layout)!r} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise ValueError(f"{os.fspath(layout)}: {error}") from None


def parse_map(text: str) -> tuple[np.ndarray, Cell]:
    """Return the cells and the start. Errors count lines and columns from 1, as an editor does."""
    too_large = f"A map has at most {MAX_SIDE} rows and {MAX_SIDE} columns"
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{too_large}, and this one has over {MAX_CHARACTERS:,} characters.")
    lines = text.removeprefix("\ufeff").splitlines()
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if not filled:
        raise ValueError(f"The map is empty. Draw it with {LEGEND}.")
    top = filled[0]
    lines = lines[top : filled[-1] + 1]
    rows = [line.strip() for line in lines]

    def place(cell: Cell) -> str:
        line = lines[cell[0]]
        return f"line {top + cell[0] + 1}, column {len(line) - len(line.lstrip()) + cell[1] + 1}"

    if max(len(rows), len(rows[0])) > MAX_SIDE:
        raise ValueError(f"{too_large}, and this one has {len(rows)} and {len(rows[0])}.")
    for r, row in enumerate(rows):
        for c, letter in enumerate(row):
            if letter not in "SsGgXx#.":
                raise ValueError(f"The map has {letter!r} at {place((r, c))}. Use {LEGEND}.")
        if len(row) != len(rows[0]):
            raise ValueError(
                f"The map is ragged: line {top + r + 1} has {len(row)} cells, but line {top + 1} has {len(rows[0])}."
            )

    def only(letter: str, meaning: str) -> Cell:
        found = [(r, c) for r, row in enumerate(rows) for c in range(len(row)) if row[c].upper() == letter]
        if not found:
            raise ValueError(
                f"The map has no {meaning} in lines {top + 1} to {top + len(rows)}. Mark one with {letter}."
            )
        if len(found) > 1:
            raise ValueError(
                f"The map has a {meaning} at {place(found[0])} and another at {place(found[1])}. Keep one."
            )
        return found[0]

    start, goal = only("S", "start"), only("G", "goal")
    cells = np.array([[LETTERS.index(letter) for letter in row.upper().replace("S", ".")] for row in rows], np.int64)
    if distance(cells, start) is None:
        raise ValueError(
            f"The goal at {place(goal)} cannot be reached from the start at {place(start)}: walls or pits cut it off."
        )
    return cells, start


def format_map(cells: np.ndarray, start: Cell) -> str:
    """Return the text that `parse_map` reads back as these cells and this start."""
    letters = np.array(list(LETTERS))[cells]
    letters[start] = "S"
    return "".join("".join(row) + "\n" for row in letters)


def distance(cells: np.ndarray, start: Cell) -> int | None:
    """Return the fewest steps from `start` to the goal, or None if there is no way."""
    steps, frontier = {start: 0}, deque([start])
    while frontier:
        here = frontier.popleft()
        if cells[here] == GOAL:
            return steps[here]
        for down, right in MOVES:
            there = here[0] + down, here[1] + right
            inside = 0 <= there[0] < cells.shape[0] and 0 <= there[1] < cells.shape[1]
            if inside and there not in steps and cells[there] in (FLOOR, GOAL):
                steps[there] = steps[here] + 1
                frontier.append(there)
    return None

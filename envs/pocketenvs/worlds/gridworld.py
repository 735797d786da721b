"""Find the way across a map, round walls and past pits."""

import os

import numpy as np
from gymnasium import spaces

from pocketautograd import Generator, Tensor, full, where
from pocketenvs.arguments import whole
from pocketenvs.simulator import Simulator, State
from pocketenvs.worlds.maps import FLOOR, GOAL, LETTERS, MOVES, PIT, WALL, distance, format_map, read_map

LAYOUT = """
S....#..
.##..#..
...X....
.#...##.
.#.#....
...#.X#.
X#....#.
...#...G
"""
STEP_REWARD = -0.01


class GridWorld(Simulator):
    """A maze. `layout` is a text map or its path: S start, G goal, # wall, X pit, . floor.

    Observation: six integers. The agent's cell and the goal's (row × columns + column), then what lies up, right, down
    and left of the agent (0 floor, 1 wall or edge, 2 pit, 3 goal). Since the goal is seen, experience from before
    it moved doesn't contradict experience from after.
    Actions: 0 up, 1 right, 2 down, 3 left. Walking into a wall or the edge goes nowhere.
    Reward: 1 at the goal, −1 in a pit, otherwise −0.01.
    Ending: terminated at the goal or in a pit; truncated after `max_steps` (twice the number of cells, at least 100).
    Info: `success`, whether the goal was reached.

    `put` and `move_goal` edit the map at any time, with no recompile.
    """

    render_fps = 8
    """Moves a second on screen."""
    interchangeable = True
    """No copy depends on another."""

    def __init__(self, layout: str | os.PathLike[str] = LAYOUT, max_steps: int | None = None) -> None:
        cells, self.start = read_map(layout)
        self.rows, self.columns = cells.shape
        self.cells = Tensor(cells)
        """(rows, columns): 0 floor, 1 wall, 2 pit, 3 goal. Change it with `put`."""
        self._shortest = distance(cells, self.start)
        self._goal = Tensor(np.array(np.argmax(cells == GOAL), np.int64))
        self._views, self._outcomes = map(Tensor, _tables(cells))
        self.max_steps = max(100, 2 * cells.size) if max_steps is None else whole("max_steps", max_steps, 1)
        """The moves after which an episode is truncated."""
        self.observation_space = spaces.MultiDiscrete([cells.size] * 2 + [len(LETTERS)] * len(MOVES))
        """MultiDiscrete (6,): two cells, then four kinds of neighbour."""
        self.action_space = spaces.Discrete(len(MOVES))
        """Discrete(4): up, right, down, left."""

    def reset(self, rng: Generator, n: int) -> State:
        """The start's `row` and `column`, each (n,)."""
        return {"row": full((n,), self.start[0], np.int64), "column": full((n,), self.start[1], np.int64)}

    def step(self, state: State, action: Tensor, rng: Generator) -> tuple[State, Tensor, Tensor]:
        """Move one cell in the direction `action` (n,)."""
        outcome = self._outcomes[self._cell(state), action]
        kind, state = (
            outcome & 3,
            {"row": (outcome >> 16).astype(np.int64), "column": (outcome >> 8 & 255).astype(np.int64)},
        )
        reward = where(kind == GOAL, 1.0, where(kind == PIT, -1.0, STEP_REWARD))
        return state, reward, (kind == GOAL) | (kind == PIT)

    def observe(self, state: State, rng: Generator) -> Tensor:
        """(n, 6)."""
        return self._views[self._cell(state)]

    def info(self, state: State) -> dict[str, Tensor]:
        """`success`, (n,) bool."""
        return {"success": self._cell(state) == self._goal}

    @property
    def goal(self) -> tuple[int, int]:
        """The goal's (row, column)."""
        return divmod(int(self._goal), int(self.columns))

    @property
    def layout(self) -> str:
        """The map as it now stands, as text."""
        return format_map(self.cells.numpy(), self.start)

    def shortest_path(self) -> int:
        """Return the fewest steps from the start to the goal."""
        assert self._shortest is not None, "put and read_map keep the goal within reach"
        return self._shortest

    def move_goal(self, row: int, column: int) -> None:
        """Move the goal to a cell, counted from 0."""
        self.put(row, column, "G")

    def put(self, row: int, column: int, letter: str) -> None:
        """Make a cell floor ("."), a wall ("#"), a pit ("X") or the goal ("G"), unless that leaves no way to a goal."""
        cell = whole("row", row, 0, self.rows - 1), whole("column", column, 0, self.columns - 1)
        if letter not in list(LETTERS):
            raise ValueError(f"A cell is one of {', '.join(map(repr, LETTERS))}, not {letter!r}.")
        if cell == self.start:
            raise ValueError(f"The start, {cell}, must stay clear.")
        cells = self.cells.numpy()
        if letter == "G":
            cells[self.goal] = FLOOR
        cells[cell] = LETTERS.index(letter)
        if (shortest := distance(cells, self.start)) is None:
            raise ValueError(f"{letter!r} at {cell} would leave no way to the goal.")
        self._shortest = shortest
        self.cells.assign(cells)
        self._goal.assign(np.array(np.argmax(cells == GOAL), np.int64))
        for table, values in zip((self._views, self._outcomes), _tables(cells), strict=True):
            table.assign(values)

    def _cell(self, state: State) -> Tensor:
        cell: Tensor = state["row"] * self.columns + state["column"]
        return cell


def _tables(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell its observation, and for each move from it a byte each: the new row and column, and what it met."""
    (row, column), (down, right) = np.indices(cells.shape).reshape(2, -1, 1), np.transpose(MOVES)
    kinds = np.pad(cells, 1, constant_values=WALL)[row + down + 1, column + right + 1].astype(np.int64)
    views = np.column_stack([np.arange(cells.size), np.full(cells.size, np.argmax(cells == GOAL)), kinds])
    outcomes = (row + down * (kinds != WALL)) << 16 | (column + right * (kinds != WALL)) << 8 | kinds
    return views, outcomes.astype(np.int32)

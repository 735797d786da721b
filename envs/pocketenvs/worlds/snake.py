"""Eat, grow, and don't hit a wall or yourself."""

from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from pocketautograd import Generator, Tensor, arange, as_tensor, concatenate, full, loop, maximum, stack, where, zeros
from pocketenvs.arguments import nearest, whole
from pocketenvs.simulator import Simulator, State
from pocketenvs.subsets import Subset, for_copies

START_LENGTH = 3
MAX_SIZE = 62  # A row of the board fits the bits of an int64, with one to carry into.
UP, RIGHT, DOWN, LEFT = range(4)
TURNS = (0, 3, 1)
"""Quarter turns clockwise for the actions straight, left and right."""

_MOVES = ("straight", "left", "right")
_CLASSIC = (
    *(f"danger {move}" for move in _MOVES),
    *(f"heading {way}" for way in ("up", "right", "down", "left")),
    *(f"food {way}" for way in ("up", "right", "down", "left")),
)
FEATURES = {
    "classic": _CLASSIC,
    "room": _CLASSIC + tuple(f"{sense} {move}" for sense in ("room", "tail", "closer") for move in _MOVES),
    "board": ("head", "food", "body", "time to free"),
}
"""The name of each number in the observation, or of each plane of the board, by view."""


class Ahead(NamedTuple):
    """Where some moves lead. Each tensor is (n, moves); `row` and `column` stay on the board."""

    row: Tensor
    column: Tensor
    deadly: Tensor
    eats: Tensor


class Snake(Simulator):
    """Snake on a `size` × `size` board, starting at length 3.

    Observation, `view="classic"`: 11 flags. Danger straight, left and right; heading up, right, down, left; food up,
    right, down, left of the head.
    `view="room"` adds 9 numbers that show dead ends, three each for straight, left and right: the room that the head
    could reach after that move, as a share of the free cells; whether it could reach the tail; whether the move is
    towards the food.
    `view="board"` is the board itself, (size, size, 4), turned so that the snake heads up. Its planes mark the head,
    the food and the body, and give the moves until each cell is free, as a share of size².
    Actions: 0 straight, 1 left, 2 right. The tail moves first, so the head may take its place.
    Reward: 1 for food, −1 for a crash.
    Ending: terminated by a crash, or by filling the board, which wins; truncated after 2 × size² steps without food.
    Info: `score`, the food eaten.

    In the state, `body` (n, size²) holds the moves until each cell is free: the length at the head, 1 at the tail.
    `head` and `food` are cells, row × size + column; `food` is −1 on a full board.
    """

    render_fps = 12
    """Moves a second on screen."""
    interchangeable = True
    """No copy depends on another."""

    def __init__(self, size: int = 10, view: str = "classic") -> None:
        if not isinstance(view, str) or view not in FEATURES:
            raise ValueError(f"view must be 'classic', 'room' or 'board', not {view!r}.{nearest(str(view), FEATURES)}")
        self.size = whole("size", size, START_LENGTH, MAX_SIZE)
        """The cells along each side of the board."""
        self.view = view
        """One of "classic", "room" or "board"."""
        sides = (self.size, self.size) if view == "board" else ()
        self.observation_space = spaces.Box(0, 1, (*sides, len(FEATURES[view])), np.float32)
        """Box within 0 to 1: (11,), (20,) or (size, size, 4), by `view`."""
        self.action_space = spaces.Discrete(len(TURNS))
        """Discrete(3): straight, left, right."""
        self._turns = Tensor(np.array(TURNS, np.int64))
        self._cells = Tensor(np.arange(self.size**2, dtype=np.int32))
        if view == "board":
            grid = self._cells.numpy().reshape(sides)
            self._turned = Tensor(np.stack([np.rot90(grid, heading).ravel() for heading in range(4)]))

    def reset(self, rng: Generator, n: int) -> State:
        """A snake in the middle row that heads right, and food on a random free cell."""
        head = self.size // 2 * self.size + max(self.size // 2, START_LENGTH - 1)
        body = where(self._cells <= head, maximum(self._cells - (head - START_LENGTH), 0), 0)
        spot = rng.integers(self.size**2 - START_LENGTH, n)
        return {
            "body": body.broadcast_to((n, self.size**2)),
            "head": full((n,), head, np.int64),
            "heading": full((n,), RIGHT, np.int64),
            "food": where(spot > head - START_LENGTH, spot + START_LENGTH, spot),
            "length": full((n,), START_LENGTH, np.int64),
            "hunger": zeros((n,), np.int64),
        }

    def step(self, state: State, action: Tensor, rng: Generator) -> tuple[State, Tensor, Tensor]:
        """Turn by `action` (n,), and move one cell."""
        heading = (state["heading"] + self._turns[action]) & 3
        row, column, crashed, ate = (value[:, 0] for value in self._ahead(state, heading[:, None]))
        head = where(crashed, state["head"], row * self.size + column)
        length = state["length"] + ate.astype(np.int64)
        body = maximum(state["body"] - (~(ate | crashed)).astype(np.int32)[:, None], 0)
        body = where(self._cells == head.astype(np.int32)[:, None], length.astype(np.int32)[:, None], body)
        won = length == self.size**2

        food = state["food"].clone()

        def place_food(some: Subset) -> None:
            free = (some.gather(body) == 0).astype(np.int32)
            skipped = rng.integers(maximum(self.size**2 - some.gather(length), 1), some.n)
            some.scatter(food, where(some.gather(won), -1, (free.cumsum(axis=1) <= skipped[:, None]).sum(axis=1)))

        for_copies(ate, place_food)
        hunger = where(ate, 0, state["hunger"] + 1)
        state = {"body": body, "head": head, "heading": heading, "food": food, "length": length, "hunger": hunger}
        return state, ate.astype(np.float32) - crashed.astype(np.float32), crashed | won

    def observe(self, state: State, rng: Generator) -> Tensor:
        """(n, 11), (n, 20) or (n, size, size, 4), by `view`."""
        if self.view == "board":
            return self._board(state)
        heading = state["heading"][:, None]
        ways = (heading + self._turns) & 3
        ahead = self._ahead(state, ways)
        food = where(state["food"] < 0, state["head"], state["food"])
        down, right = food // self.size - state["head"] // self.size, food % self.size - state["head"] % self.size
        towards_food = stack([down < 0, right > 0, down > 0, right < 0], axis=1)
        features = [ahead.deadly, heading == arange(4), towards_food]
        if self.view == "room":
            features += [*self._room(state, ahead), towards_food[arange(ways.shape[0])[:, None], ways]]
        return concatenate([feature.astype(np.float32) for feature in features], axis=1)

    def truncated(self, state: State) -> Tensor:
        """(n,) bool: it has starved."""
        return state["hunger"] >= 2 * self.size**2

    def info(self, state: State) -> dict[str, Tensor]:
        """`score`, (n,): the food eaten."""
        return {"score": state["length"] - START_LENGTH}

    def _board(self, state: State) -> Tensor:
        cells = self._turned[state["heading"]]
        body = state["body"][arange(len(cells))[:, None], cells]
        marks = [cells == state["head"][:, None], cells == state["food"][:, None], body > 0]
        planes = [*(mark.astype(np.float32) for mark in marks), body.astype(np.float32) / self.size**2]
        return stack(planes, axis=2).reshape(-1, self.size, self.size, len(planes))

    def _ahead(self, state: State, ways: Tensor) -> Ahead:
        """Look one cell from the head in each of the directions `ways`, (n, moves)."""
        head = state["head"][:, None]
        row = head // self.size + (ways == DOWN).astype(np.int64) - (ways == UP).astype(np.int64)
        column = head % self.size + (ways == RIGHT).astype(np.int64) - (ways == LEFT).astype(np.int64)
        # Off the board, this is the head's own cell, which is as deadly as the wall.
        row, column = row.clip(0, self.size - 1), column.clip(0, self.size - 1)
        cell = row * self.size + column
        deadly = state["body"][arange(cell.shape[0])[:, None], cell] > 1
        return Ahead(row, column, deadly, cell == state["food"][:, None])

    def _room(self, state: State, ahead: Ahead) -> tuple[Tensor, Tensor]:
        """For each move, (n, 3): the share of the free cells that the head can then reach, and whether the tail too."""
        # One integer a row and one bit a cell, with the copies last so that vectors run along them: (size, 3, n).
        size, word = self.size, np.int32 if self.size < 31 else np.int64
        lines, body = arange(size, dtype=word), state["body"].T.reshape(size, size, 1, -1)
        empty, last, next_to_last = (
            reduce(or_, [(body[:, column] == moves).astype(word) << column for column in range(size)])
            for moves in range(3)
        )
        row, column, deadly, eats = (x.T for x in ahead)
        free, tail = where(eats, empty, empty | last), where(eats, last, next_to_last)  # after eating, the tail stays
        head = ((lines[:, None, None] == row.astype(word)) & ~deadly).astype(word) << column.astype(word)

        reach = _flood(head, free)
        room = as_tensor(np.bitwise_count(reach[1:-1] ^ head)).astype(np.float32).sum(axis=0).T
        free_cells = size**2 - state["length"][:, None] - ahead.eats.astype(np.int64)
        return room / maximum(free_cells, 1).astype(np.float32), ((_spread(reach) & tail) != 0).any(axis=0).T


def _spread(cells: Tensor) -> Tensor:
    """The cells of a board of row bits, with an empty row at each end, and their four neighbours."""
    return cells[1:-1] | cells[1:-1] << 1 | cells[1:-1] >> 1 | cells[:-2] | cells[2:]


def _flood(seed: Tensor, free: Tensor) -> Tensor:
    """The cells of `free` that are connected to `seed`, all as row bits, with an empty row added at each end."""
    reach, halfway = (zeros((len(seed) + 2, *seed.shape[1:]), seed.dtype) for _ in range(2))
    reach[1:-1] = seed

    def grow(_: Tensor) -> Tensor:
        for old, new in ((reach, halfway), (halfway, reach)):
            grown = _spread(old) & free
            new[1:-1] = grown | ((grown + free) ^ free) & free  # The sum's carry runs along a whole stretch of cells.
        return (reach == halfway).all()

    loop(len(seed) ** 2, grow)
    return reach

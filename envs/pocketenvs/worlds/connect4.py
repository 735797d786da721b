"""Two players drop stones, to get four in a row."""

import numpy as np
from gymnasium import spaces

from pocketautograd import Generator, Tensor, arange, stack, where, zeros
from pocketenvs.simulator import Simulator, State

ROWS, COLUMNS, LINE = 6, 7, 4


def _lines() -> np.ndarray:
    """The cells [LINE, 69] of every row, column and diagonal of four."""
    cells, steps = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS), np.arange(LINE)
    windows = np.lib.stride_tricks.sliding_window_view
    squares = windows(cells, (LINE, LINE))
    found = (
        windows(cells, LINE, 0),
        windows(cells, LINE, 1),
        squares[..., steps, steps],
        squares[..., steps, steps[::-1]],
    )
    return np.concatenate([lines.reshape(-1, LINE) for lines in found]).T


LINES = _lines()


class ConnectFour(Simulator):
    """Connect Four, for two seats that take turns. Seat 0 moves first.

    Observation: (6, 7, 2), with rows from the top. Plane 0 has the seat's own stones, and plane 1 the other's.
    Actions: a column. The mask leaves out the full ones, and a seat that plays one loses.
    Reward: 1 for a win, −1 for a loss, and otherwise 0.
    Ending: terminated by four in a row, or a full board.
    """

    seats = 2
    """Two players."""
    render_fps = 3
    """Moves a second on screen."""
    interchangeable = True
    """No copy depends on another."""

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 1, (ROWS, COLUMNS, 2), np.int8)
        """Box (6, 7, 2) of 0 and 1."""
        self.action_space = spaces.Discrete(COLUMNS)
        """Discrete(7): a column, from the left."""

    def reset(self, rng: Generator, n: int) -> State:
        """`board` is 0 where it is empty, and else 1 more than the seat whose stone is there."""
        return {"board": zeros((n, ROWS, COLUMNS), np.int8), "moves": zeros(n, np.int64)}

    def turn(self, state: State) -> Tensor:
        """(n,): the seat that moves next."""
        return state["moves"] % 2

    def step(self, state: State, action: Tensor, rng: Generator) -> tuple[State, Tensor, Tensor]:
        """Drop the mover's stone into the column `action` (n,). The reward is (n, 2), by seat."""
        board, n, mover = state["board"], len(action), self.turn(state)
        room = (board[arange(n), :, action] == 0).sum(axis=1)
        cell, stone = (room - 1) * COLUMNS + action, (mover + 1).astype(np.int8).unsqueeze(1)
        cells = where(arange(ROWS * COLUMNS) == cell.unsqueeze(1), stone, board.reshape(n, -1))
        won = (cells == stone)[:, LINES].all(axis=1).any(axis=1)
        result = where(room == 0, -1.0, where(won, 1.0, 0.0)) * (1 - 2 * mover)
        state = {"board": cells.reshape(board.shape), "moves": state["moves"] + 1}
        return state, stack([result, -result], axis=1), (result != 0) | (state["moves"] == ROWS * COLUMNS)

    def observe(self, state: State, rng: Generator) -> Tensor:
        """(n, 2, 6, 7, 2): the board as each seat sees it."""
        owners = np.array([[1, 2], [2, 1]], np.int8).reshape(1, 2, 1, 1, 2)
        return state["board"].reshape(-1, 1, ROWS, COLUMNS, 1) == owners

    def mask(self, state: State) -> Tensor:
        """(n, 2, 7): the columns with room, for each seat."""
        return stack([state["board"][:, 0] == 0] * 2, axis=1)

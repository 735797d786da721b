"""One agent learns tic-tac-toe by playing both seats, and then faces a random player.

Run it with `python examples/tictactoe.py`.
"""

from collections import Counter

import numpy as np
from gymnasium import spaces

from pocketrl import DQN

GRID = np.arange(9).reshape(3, 3)
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
SYMMETRIES = np.array([np.rot90(grid, turns).ravel() for grid in (GRID, GRID.T) for turns in range(4)])
DIGITS = 3 ** np.arange(9)


class Board:
    """Seats 0 and 1 take turns. Each move turns the board to a standard side, so that like positions look alike."""

    def __init__(self) -> None:
        self.marks = np.zeros((2, 9), bool)
        self.turn = 0
        self.winner: int | None = None
        self.moves = 0

    def view(self) -> np.ndarray:
        """The mover's marks, then the opponent's, so that both seats see the same game."""
        return self.marks[::-1] if self.turn else self.marks

    def free(self) -> np.ndarray:
        """The legal moves."""
        return ~(self.marks[0] | self.marks[1])

    def play(self, cell: int) -> None:
        """Mark `cell` for the seat whose turn it is."""
        self.marks[self.turn, cell] = True
        mine = self.marks[self.turn].tolist()
        if any(mine[a] and mine[b] and mine[c] for a, b, c in LINES):
            self.winner = self.turn
        self.turn, self.moves = 1 - self.turn, self.moves + 1
        codes = (self.marks[0] + 2 * self.marks[1])[SYMMETRIES] @ DIGITS
        self.marks = self.marks[:, SYMMETRIES[codes.argmin()]]

    @property
    def over(self) -> bool:
        """Whether someone has won, or the board is full."""
        return self.winner is not None or self.moves == 9


def learn(games: int = 10_000, seed: int = 0) -> DQN:
    """Train by self-play. Plenty of exploration shows the agent the odd positions that a random player leads to."""
    board_space, move_space = spaces.MultiBinary((2, 9)), spaces.Discrete(9)
    agent = DQN(board_space, move_space, seed=seed, hidden=(128, 64), lr=2e-3, n_step=1, train_every=4, epsilon_end=0.5)
    for _ in range(games):
        board, seats = Board(), agent.match(2)
        while not board.over:
            board.play(seats[board.turn].act(board.view(), mask=board.free()))
        for number, seat in enumerate(seats):
            if board.winner is not None:
                seat.reward(0.2 if board.winner == number else -1)  # so that no win is worth risking a loss
            seat.end()
    return agent


def against_random(agent: DQN, games: int = 1000, seed: int = 0) -> Counter[str]:
    """How many games the agent won, drew and lost, moving first in half of them."""
    rng, results = np.random.default_rng(seed), Counter[str]()
    for game in range(games):
        board, seat = Board(), game % 2
        while not board.over:
            if board.turn == seat:
                board.play(agent.policy(board.view(), mask=board.free()))
            else:
                board.play(rng.choice(np.flatnonzero(board.free())))
        results["drew" if board.winner is None else "won" if board.winner == seat else "lost"] += 1
    return results


if __name__ == "__main__":
    results = against_random(learn())
    print(f"Against a random player: won {results['won']}, drew {results['drew']}, lost {results['lost']}")

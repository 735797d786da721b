"""One agent learns tic-tac-toe by playing both seats, and then faces a random player.

Run it with `python examples/tictactoe.py`.
"""

from collections import Counter

import numpy as np
from gymnasium import spaces

from pocketrl import DQN

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class Board:
    """Seats 0 and 1 take turns."""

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

    @property
    def over(self) -> bool:
        """Whether someone has won, or the board is full."""
        return self.winner is not None or self.moves == 9


def learn(games: int = 20_000, seed: int = 0) -> DQN:
    """Train by self-play. Plenty of exploration shows the agent the odd positions that a random player leads to."""
    agent = DQN(
        spaces.MultiBinary((2, 9)),
        spaces.Discrete(9),
        seed=seed,
        hidden=(128, 64),
        n_step=1,
        epsilon_end=0.4,
        lr=2e-3,
        lr_halflife=50_000,
    )
    for _ in range(games):
        board, seats = Board(), [agent.episode(), agent.episode()]
        while not board.over:
            board.play(seats[board.turn].act(board.view(), mask=board.free()))
        for number, seat in enumerate(seats):
            if board.winner is not None:
                seat.reward(1 if board.winner == number else -1)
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

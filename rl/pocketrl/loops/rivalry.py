"""Tells from their returns whether a game's seats are opponents."""

from typing import Any

import numpy as np

from pocketautograd import Stateful, Tensor, concatenate, maximum, when, where, zeros
from pocketrl.experience.transitions import counter

SEATS = 8  # that are compared, at most
GAMES = 32  # between verdicts
SURE = 4.0  # standard errors by which a correlation must be below 0


class Rivalry(Stateful):
    """The `verdict` is 1 if some seat's gain tends to be another's loss, -1 if returns vary and none does, and else 0.

    It correlates the changes from game to game, which a common trend can't mislead, and leaves out what the games'
    lengths explain, such as a cost for each step.
    """

    def __init__(self) -> None:
        self.verdict, self.games = counter(), counter()
        self.previous, self.products = zeros(SEATS + 1, np.float64), zeros((SEATS + 1, SEATS + 1), np.float64)

    def members(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "games": self.games, "previous": self.previous, "products": self.products}

    def add(self, returns: Tensor, length: Tensor) -> None:
        """Take in a game's `returns` [seats], which are NaN for a seat that stayed empty."""
        known = concatenate([where(returns.isfinite(), returns, 0), zeros(SEATS, np.float64)])[:SEATS]
        figures = concatenate([known, length.astype(np.float64).reshape(1)])
        change = where(self.games > 0, figures - self.previous, 0)
        self.products += change.unsqueeze(1) * change
        self.previous.assign(figures)
        self.games += 1
        when(self.games % GAMES == 0, self._judge)

    def _judge(self) -> None:
        whole, with_length, diagonal = self.products[:-1, :-1], self.products[:-1, -1], np.arange(SEATS)
        left = whole - with_length.unsqueeze(1) * with_length / maximum(self.products[-1, -1], 1e-9)
        spread = (maximum(left[diagonal, diagonal], 0) + 1e-9 * whole[diagonal, diagonal]).sqrt()
        opposed = left * self.games.astype(np.float64).sqrt() < -SURE * spread.unsqueeze(1) * spread
        self.verdict.assign(where(opposed.any(), 1, where((whole != 0).any(), -1, 0)))

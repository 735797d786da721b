"""Asks an agent what it makes of each cell of a GridWorld."""

import numpy as np

from pocketautograd import Generator, Tensor
from pocketenvs import GridWorld
from pocketenvs.colours import GREEN, RED, TEAL, TILE, Colour, mix
from pocketenvs.worlds.maps import FLOOR
from pocketrl.agent import Agent

EFFORT = 50_000  # network inputs in one look, which keeps it to a millisecond or two
SHADES = 32


def heat(value: float) -> Colour:
    """The colour of a value from −1 to 1. Most values lie near 1, so the scale spreads those out."""
    if value < 0:
        return mix(TILE, RED, round(-value * SHADES) / SHADES * 0.6)
    share = round(min(value, 1) ** 1.5 * SHADES) / SHADES
    return mix(TILE, mix(TEAL, GREEN, share * share), 0.75 * share)


class Survey:
    """The value and the best action of each cell. A large map is brought up to date a part at a time."""

    def __init__(self, world: GridWorld, agent: Agent) -> None:
        self.world, self.agent = world, agent
        self.values = np.zeros((world.rows, world.columns))
        self.actions = np.zeros((world.rows, world.columns), int)
        self._next = 0

    def look(self) -> None:
        """Bring the next cells up to date: all of them, on a map of up to about 12 × 12."""
        cells = self.values.size
        chosen = (self._next + np.arange(min(max(EFFORT // (2 * cells), 1), cells))) % cells
        self._next = int(chosen[-1]) + 1
        rows, columns = np.divmod(chosen, self.world.columns)
        obs = self.world.observe({"row": Tensor(rows), "column": Tensor(columns)}, Generator(0)).numpy()
        self.values[rows, columns] = np.nan_to_num(self.agent.values(obs))
        self.actions[rows, columns] = self.agent.batch_scores(obs).argmax(axis=1)

    def floor(self) -> list[tuple[int, int]]:
        """Return the (row, column) of each cell where the agent has a choice to make."""
        return [(row, column) for row, column in np.argwhere(self.world.cells.data == FLOOR).tolist()]

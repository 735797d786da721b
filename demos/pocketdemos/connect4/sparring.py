"""A person's games against the agent, and the agent's training in between."""

import warnings
from collections import Counter

from pocketdemos.curve import Curve
from pocketenvs import ConnectFour
from pocketenvs.tables import SimulatorTable
from pocketrl.agent import Agent
from pocketrl.errors import UsageError

LEVELS = ("easy", "medium", "hard")


class Sparring:
    """The person has `seat`, which changes with each game. `now` and `before` are the board around the last move."""

    def __init__(self, agent: Agent, steps: float) -> None:
        self.agent, self.world, self._last_step = agent, ConnectFour(), agent.steps + steps
        self._table, self.ratings, self.results = SimulatorTable(self.world), Curve(), Counter[str]()
        self.level, self.seat = len(LEVELS) - 1, 1
        if self.learning:
            agent.compile("connect4")
        self.new_game()

    @property
    def learning(self) -> bool:
        """Whether the agent has training left to do."""
        return bool(self.agent.steps < self._last_step)

    @property
    def result(self) -> str | None:
        """For the person: won, drew or lost. None while the game goes on."""
        turn = self._turns[self.seat]
        return {1: "won", 0: "drew", -1: "lost"}[int(turn.reward)] if turn.terminated else None

    @property
    def legal(self) -> list[int]:
        """The columns that the person may play now."""
        turn = self._turns[self.seat]
        return [column for column, free in enumerate(turn.mask) if free and turn.moving]

    def status(self) -> str:
        """What the person is to do or know."""
        endings = {"won": "You win!", "drew": "A draw.", "lost": "It wins."}
        return endings.get(self.result or "", "Your move." if self.legal else "Its move.")

    def study(self, seconds: float, steps: int | None = None) -> None:
        """Train for that long, or for that many steps."""
        if self.learning:
            most = int(min(self._last_step - self.agent.steps, steps or 2**40))
            self.agent.train("connect4", most, seconds=seconds, every=most)
            self.ratings.add(self.agent.steps, self.agent.rating or 0)

    def choose_level(self, level: int) -> None:
        """From the next move on. The hardest is the agent as it learns, and so is any that it can't yet offer."""
        self.level, self.opponent = level, self.agent
        if level < len(LEVELS) - 1:
            try:
                with warnings.catch_warnings(action="ignore"):  # the person sees the rating
                    self.opponent = self.agent.levels(len(LEVELS))[level]
            except UsageError:
                self.level = len(LEVELS) - 1
        self._life = self.opponent.episode(learn=False)

    def new_game(self) -> None:
        """Start one, with the seats swapped."""
        self.seat, self._turns = 1 - self.seat, self._table.reset()
        self.now = self.before = self._table.stepper.runner.snapshot()
        self.choose_level(self.level)

    def drop(self, column: int) -> bool:
        """Play the person's move, and return whether it was legal."""
        if legal := column in self.legal:
            self._move(self.seat, column)
        return legal

    def reply(self) -> int | None:
        """Play the agent's move, if it is its turn, and return the column."""
        if not (turn := self._turns[1 - self.seat]).moving:
            return None
        self._move(turn.seat, column := int(self._life.act(turn.obs, turn.mask)))
        return column

    def _move(self, seat: int, column: int) -> None:
        self._turns = self._table.step({seat: column})
        self.before, self.now = self.now, self._table.stepper.runner.snapshot()
        if self.result is not None:
            self.results[self.result] += 1


def rated(agent: Agent) -> str:
    """Its rating, in a few characters."""
    return "–" if agent.rating is None else f"{agent.rating:,.0f}"

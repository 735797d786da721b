"""Self-play in a PettingZoo environment, which is stepped from Python."""

import math
from time import perf_counter
from typing import Any

from pocketenvs.tables import Turn, table_of
from pocketrl.algorithms.base import derived_seed
from pocketrl.errors import UsageError
from pocketrl.loops.history import History
from pocketrl.loops.matches import Matches
from pocketrl.loops.tripwires import Tripwires


class TableLoop:
    """Self-play in a PettingZoo environment. Between calls it holds the news that the seats haven't yet heard."""

    def __init__(self, matches: Matches, env: Any) -> None:
        self._matches, self._learner, self._env, self._table = matches, matches.game.learner, env, table_of(env)
        self.streams, self.programs = self._learner.stream, matches.game.programs
        self._wires, self.endings_owed = Tripwires(), 0
        self._turns: list[Turn] = []

    def prepare(self) -> None:
        """Compile."""
        self._matches.opened_pool()
        for name in (f"explore{self._matches.game.suffix}", "observe_life", "improve", "deal", "score"):
            self.programs[name]

    def release(self) -> bool:
        """Let go of the running game. Returns whether there is one that nobody else has stepped or reset."""
        return self._wires.lift()

    def run(self, until: int, deadline: float, history: History) -> None:
        """Go on until the learner has taken `until` steps, or `perf_counter` passes `deadline`."""
        learner, game, running = self._learner, self._matches.game, bool(self._wires)
        if not self.release():
            self.endings_owed = running
            self._start(derived_seed(learner.seed, "training", learner.steps))
        while learner.steps < until:
            actions = {turn.seat: self._tell(turn, history) for turn in self._turns}
            if not learner.settings.auto_update:
                with learner.lock:
                    game.update(deadline - perf_counter())
            self._turns = self._table.step({turn.seat: actions[turn.seat] for turn in self._turns if turn.moving})
            if not self._turns:
                self._finish()
            if perf_counter() >= deadline:
                break
        self._wires.lay(self._env.unwrapped)

    def _start(self, seed: int | None) -> None:
        self._turns = self._table.reset(seed)
        if not self._turns:
            raise UsageError("The environment has no agents after reset(); list them in its `agents`.")
        with self._learner.lock:
            self._lives = self._matches.start(self._table.seats)

    def _finish(self) -> None:
        for seat, life in enumerate(self._lives):
            if not life.ended and life.moves:
                name = self._env.possible_agents[seat]
                raise UsageError(f"The game ended, but {name} was never told that it had terminated or truncated.")
            if not life.ended:  # it never joined in, and so has no return
                life.total = math.nan
                life.end()
        self.endings_owed = 0
        self._start(None)

    def _tell(self, turn: Turn, history: History) -> Any:
        if (life := self._lives[turn.seat]).ended:
            name = self._env.possible_agents[turn.seat]
            if turn.moving:
                raise UsageError(f"{name} acts again after its episode has ended.")
            if turn.reward:
                raise UsageError(
                    f"{name} is paid {turn.reward} after its episode has ended, and can't learn from that. To share in "
                    "its team's result, let it stay until the game's end, with actions that do nothing."
                )
            return None
        life.reward(turn.reward)
        if turn.moving:
            return life.act(turn.obs, turn.mask)
        if not (turn.terminated or turn.truncated):
            return None
        obs, mask = turn.state()
        life.end() if turn.terminated else life.truncate(obs, mask=mask)
        if life.learns and life.moves:
            history.add_episode(life.total, life.moves, self._learner.steps)
        return None

"""A game of several seats as one player's environment, in which a policy is evaluated against opponents."""

from collections import Counter
from collections.abc import Callable
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np

from pocketautograd import Generator
from pocketenvs import Simulator
from pocketenvs.nesting import listed
from pocketenvs.tables import SimulatorTable, Turn, table_of
from pocketrl.errors import UsageError
from pocketrl.learner import Learner
from pocketrl.loops.pool import random_actions
from pocketrl.loops.programs import Programs
from pocketrl.loops.staging import Staging, reward_of

type Player = Callable[[Any, Any], Any]  # from an observation and a mask to an action


class RandomPlayer(Staging):
    """A `Player` for whom each legal action is as likely."""

    def __init__(self, learner: Learner) -> None:
        super().__init__(1, learner.observations, learner.actions)
        self.rng, start = Generator(0), self.start
        play = {"play": lambda: self.action.assign(random_actions(learner, start.obs, start.mask, self.rng))}
        self._programs = Programs(learner, play, {})  # type: ignore[arg-type]

    def __call__(self, obs: Any, mask: Any) -> Any:
        self.start.write_obs(obs)
        self.start.write_mask(mask)
        self._programs["play"]()
        return self.read_action()


class Versus(gymnasium.Env[Any, Any]):
    """A game as one player's environment. That has each seat in turn, and a new `opponent()` has each of the others.

    With no `opponent`, they play at random, as all do for their first `opening` moves. The last `info` has the
    player's `seat`, and its `outcome`: 1, a half or 0, as its return is above, at or below the others' mean.
    A game that ends before the player's first move takes one step all the same, whose action is ignored.
    """

    def __init__(self, learner: Learner, env: Any, opponent: Callable[[], Player] | None, opening: int) -> None:
        self._table, self._random, self.simulator = table_of(env), RandomPlayer(learner), env
        self.observation_space, self.action_space = self._table.observation_space, self._table.action_space
        self._opponent, self._opening, self._checked = opponent or (lambda: self._random), opening, _Referee(learner)
        self.seats, self.next_seat = self._table.seats, 0
        self.games = set[int]()  # a hash of the moves and rewards of each that has ended

    def draw_simulator(self) -> None:
        """Have `render` return pictures, if the game is a Simulator. Any other renders as it was made to."""
        if isinstance(game := self.simulator, Simulator):
            self._table = table = SimulatorTable(game, "rgb_array")
            self._draw, self.render_mode, self.metadata = (
                table.stepper.render,
                "rgb_array",
                {"render_fps": game.render_fps},
            )
        else:
            self._draw, self.render_mode, self.metadata = game.render, getattr(game, "render_mode", None), game.metadata

    def render(self) -> Any:
        return self._draw()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._random.rng.seed(seed)
        for deal in range(self.seats):  # since a seat may stay empty
            self._seat, self._paid, self._game = (self.next_seat + deal) % self.seats, 0.0, 0
            self._players = {seat: self._opponent() for seat in range(self.seats) if seat != self._seat}
            self._returns, self._moves = dict[int, float](), Counter[int]()
            if (turn := self._play(self._table.reset(seed))) is not None:
                self._lost_turn, seen = None if turn.moving else turn, self._seen(turn)
                obs, mask = turn._replace(obs=seen, truncated=not turn.moving).state()
                return obs, self._info(turn.info, mask)
        raise UsageError("The game ended with no player in it.")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.next_seat = (self._seat + 1) % self.seats
        turn = self._lost_turn or self._play(self._apply(self._actions | {self._seat: action}))
        if turn is None:
            raise UsageError(f"The game ended, but seat {self._seat} was never told so.")
        others, (obs, mask) = dict(self._returns), turn._replace(obs=self._seen(turn)).state()
        own, info = others.pop(self._seat), self._info(turn.info, mask)
        if not turn.moving:
            mean = fmean(others.values() or [own])
            info |= {"seat": self._seat, "outcome": 1.0 if own > mean else 0.5 * (own == mean)}
            self.games.add(hash((self._game, self._seat, *self._returns.values())))
        reward, self._paid = own - self._paid, own
        return obs, reward, turn.terminated, turn.truncated, info

    def _play(self, turns: list[Turn]) -> Turn | None:
        """Go on until the player must move, or else to the game's end. Returns the last that it was told."""
        own = None
        while turns:
            self._actions, waiting = {}, False
            for turn in turns:
                seat = turn.seat
                self._returns[seat] = self._returns.get(seat, 0.0) + reward_of(turn.reward)
                self._moves[seat] += bool(turn.moving)
                own = turn if seat == self._seat and (turn.moving or turn.terminated or turn.truncated) else own
                if turn.moving and self._moves[seat] <= self._opening:
                    self._actions[seat] = self._random(turn.obs, turn.mask)
                elif turn.moving and seat != self._seat:
                    self._actions[seat] = self._checked(turn, self._players[seat](turn.obs, turn.mask))
                else:
                    waiting |= bool(turn.moving)
            if waiting:
                break
            turns = self._apply(self._actions)
        return own

    def _apply(self, actions: dict[int, Any]) -> list[Turn]:
        moves = (np.asarray(part).tobytes() for x in actions.values() for part in listed(self.action_space, x))
        self._game = hash((self._game, *moves))
        return self._table.step(actions)

    def _seen(self, turn: Turn) -> Any:
        """PettingZoo may show nothing to a player who is out."""
        return self.observation_space.sample() if turn.obs is None else turn.obs

    @staticmethod
    def _info(info: dict[str, Any], mask: Any) -> dict[str, Any]:
        return {**info, "action_mask": mask}


class _Referee(Staging):
    """Refuses an opponent's illegal move, which many games would count as a win for the agent."""

    def __init__(self, learner: Learner) -> None:
        super().__init__(1, learner.observations, learner.actions)
        start, self._actions = self.start, learner.actions
        judge = {"judge": lambda: learner.actions.check(self.action, learner.check_state(start.obs, start.mask))}
        self._programs = Programs(learner, judge, {})

    def __call__(self, turn: Turn, action: Any) -> Any:
        try:
            self.start.write_obs(turn.obs)
            self.start.write_mask(turn.mask)
            self._actions.write(self.action_rows, action)
            self._programs["judge"]()
        except UsageError as error:
            raise UsageError(f"The opponent in seat {turn.seat} played {action!r}, but {error}") from None
        return action

"""Serves a game that owns its loop: each call packs its arguments into staging tensors and makes one native call."""

from __future__ import annotations

import math
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from pocketautograd import loop, minimum, zeros
from pocketautograd.dtypes import Array
from pocketrl.errors import Diverged, UsageError
from pocketrl.loops.feeds import View, flags
from pocketrl.loops.program import at_step, program
from pocketrl.memory.transitions import Streams, Transitions
from pocketrl.state import counter

if TYPE_CHECKING:
    from pocketrl.agent import Agent

CALL_SECONDS = 0.02  # the longest native call, so that Ctrl-C gets its turn


class Game:
    """The staging tensors and programs behind `policy`, `act`, `observe`, `update` and `Episode`."""

    def __init__(self, agent: Agent) -> None:
        self.agent, actions = agent, agent.actions
        self.now, self.next = (View(1, agent.observations, actions) for _ in range(2))
        self.action, self.reward, self.ending = zeros((1, *actions.shape), actions.dtype), zeros(1), zeros(2, bool)
        self.action_row, self._reward, self._ending = self.action.data[0, ...], self.reward.data, self.ending.data
        self.read_action = actions.reader(self.action_row)
        self.scores = zeros((1, max(actions.mask_width, 1)))
        self.life = Streams(1, agent.observations.width)  # of whichever Episode is speaking
        self._owed, self._allowed = counter(), counter()
        self._owed_now = self._owed.data
        self._update_seconds = 0.0
        self._asked: tuple[Any, bytes] = (None, b"")  # the latest observation acted on, and its numbers at the time

    def compile(self) -> None:
        """Compile every program now."""
        for name in ("best", "explore", "_take", "take_life", "_improve", *["rate"] * bool(self.now.mask is not None)):
            getattr(self, name)

    def decide(self, program: Any, obs: Any, mask: Any) -> Any:
        """Run `best`, `explore` or `rate` on one state, and return the staged action."""
        try:
            self.now.write_obs(obs)
            self.now.write_mask(mask)
            program()
        except (UsageError, Diverged) as error:
            raise at_step(error, self.agent.steps + 1, observation=obs, mask=mask) from None
        self._asked = obs, self.now.obs_rows.tobytes()
        return self.read_action()

    def observe(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, ending: Any, mask: Any, next_mask: Any
    ) -> None:
        """Record one transition of the agent's own stream."""
        try:
            self.now.write_obs(obs)
            self.now.write_mask(mask)
            self.agent.actions.write(self.action_row, action)
            self.stage_outcome(number(reward), next_obs, next_mask, ending := flags(*ending))
            if obs is self._asked[0] and self.now.obs_rows.tobytes() == self.next.obs_rows.tobytes():
                # A game that updates one array in place has overwritten `obs` since it asked for the action.
                self.now.obs_rows[...] = np.frombuffer(self._asked[1], np.float32)
            if mask is not None and next_mask is None and not ending[0]:
                raise UsageError("mask was given without next_mask; pass next_mask too, unless the episode terminated")
            self._take()
            self._asked = None, b""
        except UsageError as error:
            values = {"observation": obs, "action": action, "reward": reward, "next_observation": next_obs}
            raise at_step(error, self.agent.steps + 1, **values, mask=mask, next_mask=next_mask) from None
        self.learn_if_automatic()

    def stage_outcome(self, reward: float, next_obs: Any, next_mask: Any, ending: Any) -> None:
        """Pack the second half of a transition. With no `next_obs`, a terminal one stays where it was."""
        if next_obs is None and ending[0]:
            self.next.obs_rows[...] = self.now.obs_rows
        else:
            self.next.write_obs(next_obs)
        self.next.write_mask(next_mask)
        self._reward[0] = reward
        self._ending[0], self._ending[1] = ending

    def learn_if_automatic(self) -> None:
        """After a transition, do the updates that it made due."""
        if self._owed_now and self.agent.settings.auto_update:
            self.update(math.inf)

    def update(self, seconds: float) -> int:
        """Do due updates while they should fit in `seconds`, but at least one. Return how many."""
        improve, allowed, agent = self._improve, self._allowed.data, self.agent
        now, count = perf_counter(), 0
        deadline = now + seconds
        while True:
            span = min((deadline - now) / 2, CALL_SECONDS)
            allowed[...] = max(int(span / self._update_seconds), 1) if self._update_seconds else 1
            try:
                improve()
            except Diverged as error:
                raise at_step(error, agent.steps) from None
            start, now, done = now, perf_counter(), allowed.item()
            if done:
                count += done
                self._update_seconds = (now - start) / done
            if not self._owed_now or now + 1.5 * self._update_seconds > deadline:
                return count

    @program
    def best(self) -> None:
        self.action.assign(self.agent.checked_best_action(self.now.obs, self.now.mask))

    @program
    def explore(self) -> None:
        self.agent.check_state(self.now.obs, self.now.mask)
        self.action.assign(self.agent.choose(self.now.obs, self.now.mask).action)

    @program
    def rate(self) -> None:
        self.agent.check_state(self.now.obs, self.now.mask)
        self.scores.assign(self.agent.action_scores(self.now.obs, self.now.mask))

    @program
    def _take(self) -> None:
        self._take_into(self.agent.stream)

    @program
    def take_life(self) -> None:
        self.life.obs.assign(self.now.obs)
        self._take_into(self.life)

    @program
    def _improve(self) -> None:
        self._allowed.assign(minimum(self._allowed, self.agent.due()))
        loop(self._allowed, lambda _: self.agent.improve())
        self._owed.assign(self.agent.due())

    def _take_into(self, stream: Streams) -> None:
        now, after = self.now, self.next
        ending = self.ending[:1], self.ending[1:]
        self.agent.take(
            Transitions(now.obs, now.mask, self.action, self.reward, after.obs, after.mask, *ending), stream
        )
        self._owed.assign(self.agent.due())


class Episode:
    """The life of one character, or one game of one seat. Any number may be open on one agent.

    A transition runs from one of its decisions to its next, with all the rewards that arrived in between.
    """

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._decision: tuple[Array, Array | None, Array] | None = None
        self._reward = 0.0
        self._last, self._total = 0, 0.0
        self.ended = False

    def act(self, obs: Any, *, mask: Any = None) -> Any:
        """Complete this character's previous transition, and choose its next action, with exploration."""
        game = self._agent.game
        with self._agent.lock:
            self._complete(obs, mask, (False, False))
            action = game.decide(game.explore, obs, mask)
            legal = None if mask is None else game.now.mask_rows[0].copy()
            self._decision = game.now.obs_rows.copy(), legal, game.action_row.copy()
        return action

    def reward(self, amount: float) -> None:
        """Add to the reward of the latest decision. Before the first there is none to credit, and it is dropped."""
        self._require_open()
        try:
            value = number(amount)
        except UsageError as error:
            raise at_step(error, self._agent.steps + 1) from None
        if self._decision is not None:
            self._reward += value

    def end(self) -> None:
        """The episode is over, and nothing more can be earned: a death, a win or a loss."""
        with self._agent.lock:
            self._complete(None, None, (True, False))

    def truncate(self, obs: Any, *, mask: Any = None) -> None:
        """The episode is cut short at `obs`, where it could have gone on: a time limit, or the player quitting."""
        with self._agent.lock:
            self._complete(obs, mask, (False, True))

    def _complete(self, obs: Any, mask: Any, ending: tuple[bool, bool]) -> None:
        self._require_open()
        game, decided = self._agent.game, self._decision is not None
        if self._decision is not None:
            game.now.obs_rows[...], earlier_mask, game.action_row[...] = self._decision
            game.now.write_mask(earlier_mask)
            last, total = game.life.last.data, game.life.total.data
            last[0], total[0] = self._last, self._total
            try:
                game.stage_outcome(self._reward, obs, mask, ending)
                game.take_life()
            except UsageError as error:
                raise at_step(error, self._agent.steps + 1, next_observation=obs, next_mask=mask) from None
            self._decision, self._reward, self._last, self._total = None, 0.0, last.item(), total.item()
        self.ended = any(ending)
        if decided:
            game.learn_if_automatic()

    def _require_open(self) -> None:
        if self.ended:
            raise UsageError("This episode has ended; start another with agent.episode().")


def number(reward: Any) -> float:
    """A reward as a finite float."""
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"a reward must be one number, not {reward!r}") from None
    if not abs(value) < 3e38:
        raise UsageError(f"a reward must be finite, not {reward!r}")
    return value

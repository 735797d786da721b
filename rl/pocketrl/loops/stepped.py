"""Training in a Gymnasium environment: its step in Python, then one native call to store, update and act."""

from __future__ import annotations

from time import perf_counter
from typing import TYPE_CHECKING, Any

from pocketautograd import loop, zeros
from pocketrl.errors import Diverged, UsageError
from pocketrl.loops.feeds import feed_of
from pocketrl.loops.history import History
from pocketrl.loops.program import at_step, program
from pocketrl.memory.transitions import Streams, Transitions

if TYPE_CHECKING:
    from pocketrl.agent import Agent


class SteppedLoop:
    """Between calls it holds an action that has been chosen and not yet applied."""

    def __init__(self, agent: Agent, env: Any) -> None:
        self._agent = agent
        self._feed = feed = feed_of(env, agent.observations, agent.actions)
        self.streams = Streams(feed.n, agent.observations.width)
        self._mask = None if feed.start.mask is None else zeros(feed.start.mask.shape, bool)
        self._log_prob = zeros(feed.n)
        self._running = False

    def prepare(self) -> None:
        """Compile."""
        self._turn  # noqa: B018

    def interrupt(self) -> None:
        """Abandon the running episodes."""
        self._running = False

    def run(self, until: int, deadline: float, history: History) -> None:
        """Go on until the agent has taken `until` steps, or `perf_counter` passes `deadline`."""
        agent, feed = self._agent, self._feed
        turn, step, lock, steps = self._turn, feed.step, agent.lock, agent.steps
        running, self._running = self._running, False  # after an exception, the episodes start afresh
        try:
            if not running:
                self.streams.cut(True)
                feed.reset(agent.derived_seed("training", steps))
                with lock:
                    turn()
            while steps < until:
                made, ended = step()
                with lock:
                    turn()
                steps += made
                for _, episode_return, length, _ in ended:
                    for name, value in (("returns", episode_return), ("lengths", length), ("ends", steps)):
                        history.extend(name, (value,))
                if perf_counter() >= deadline:
                    break
        except (UsageError, Diverged) as error:
            raise at_step(error, steps + 1, **feed.values()) from None
        self._running = True

    @program
    def _turn(self) -> None:
        agent, feed = self._agent, self._feed
        outcome, ending = (feed.outcome.obs, feed.outcome.mask), (feed.terminated, feed.truncated)
        step = Transitions(
            self.streams.obs, self._mask, feed.action, feed.reward, *outcome, *ending, self._log_prob, feed.valid
        )
        obs, mask = feed.current()
        agent.check_outcome(step)
        agent.check_state(obs, mask)
        agent.record(step, self.streams)
        loop(agent.due(), lambda _: agent.improve())
        action, log_prob = agent.choose(obs, mask)
        for staged, value in zip(
            (self.streams.obs, self._mask, feed.action, self._log_prob), (obs, mask, action, log_prob), strict=True
        ):
            if staged is not None and value is not None:
                staged.assign(value)

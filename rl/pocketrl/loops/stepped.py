"""Training in a Gymnasium environment: its step in Python, then one native call to store, act and update."""

from time import perf_counter
from typing import Any

from gymnasium.vector import SyncVectorEnv

from pocketautograd import loop, zeros
from pocketrl.algorithms.base import derived_seed
from pocketrl.errors import Diverged, UsageError
from pocketrl.experience.transitions import Transitions
from pocketrl.learner import Learner
from pocketrl.loops.copies import Copies
from pocketrl.loops.feeds import feed_of
from pocketrl.loops.history import History
from pocketrl.loops.overlap import Overlap
from pocketrl.loops.programs import Programs
from pocketrl.loops.tripwires import Tripwires


class SteppedLoop:
    """Between calls it holds an action that has been chosen and not yet applied."""

    def __init__(self, learner: Learner, env: Any) -> None:
        self._learner, self._feed = learner, feed_of(env, learner.observations, learner.actions)
        self.streams = learner.new_streams(self._feed.n)
        self.programs = Programs(learner, {}, {"turn": self._turn})
        self._mask = None if self._feed.start.mask is None else zeros(self._feed.start.mask.shape, bool)
        self._log_prob, self._overlap = zeros(self._feed.n), Overlap(learner)
        self._wires = Tripwires()
        self.endings_owed = 0  # for the episodes that someone else has cut short

    def prepare(self) -> Any:
        """Compile."""
        return self.programs.current("turn").run

    def release(self) -> bool:
        """Let go of the running episodes. Returns whether there are any that nobody else has stepped or reset."""
        return self._wires.lift() and not (isinstance(self._feed.env, Copies) and self._feed.env.stranded)

    def run(self, until: int, deadline: float, history: History) -> None:
        """Go on until the learner has taken `until` steps, or `perf_counter` passes `deadline`."""
        feed, program = self._feed, self.programs.current("turn")
        step, lock, steps = feed.step, self._learner.lock, self._learner.steps
        try:
            with self._overlap.turns(program) as turn:
                running = bool(self._wires)
                if not self.release():
                    self.endings_owed = feed.n * running
                    self.streams.cut(True)
                    feed.reset(derived_seed(self._learner.seed, "training", steps))
                    with lock:
                        turn()
                while steps < until:
                    made, ended = step()
                    with lock:
                        turn()
                    steps += made
                    for _, episode_return, length, _ in ended:
                        self.endings_owed -= 1
                        history.add_episode(episode_return, length, steps)
                    if perf_counter() >= deadline:
                        break
        except (UsageError, Diverged) as error:
            raise feed.blame(error, steps + 1) from None
        core = feed.env.unwrapped
        inner = [env.unwrapped for env in core.envs] if isinstance(core, SyncVectorEnv) else []
        self._wires.lay(core, *inner)

    def _turn(self) -> None:
        self._overlap.turn(self._act) if self._learner.experience.overwrites else self._act()

    def _act(self) -> None:
        learner, feed = self._learner, self._feed
        outcome, ending = (feed.outcome.obs, feed.outcome.mask), (feed.terminated, feed.truncated)
        step = Transitions(
            self.streams.obs, self._mask, feed.action, feed.reward, *outcome, *ending, self._log_prob, feed.valid
        )
        obs, mask = feed.current()
        learner.check_outcome(step)
        learner.check_state(obs, mask)
        learner.record(step, self.streams)
        if not learner.experience.overwrites:  # a rollout's actions must come from the policy that learns from them
            loop(learner.due(), lambda _: learner.improve())
        staged = self.streams.obs, self._mask, feed.action, self._log_prob
        for buffer, value in zip(staged, (obs, mask, *learner.choose(obs, mask, self.streams.memory)), strict=True):
            if buffer is not None and value is not None:
                buffer.assign(value)

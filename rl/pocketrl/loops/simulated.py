"""Training in a `Simulator`: acting, stepping, storing and updating all happen inside one native call."""

import hashlib
from time import perf_counter
from typing import Any

import numpy as np

from pocketautograd import Program, Stateful, Tensor, is_compiling, loop, ones, stack, when, zeros
from pocketenvs import Runner, Step
from pocketenvs.nesting import over
from pocketrl.errors import Diverged, UsageError
from pocketrl.experience.transitions import Transitions, counter
from pocketrl.fingerprints import fingerprints
from pocketrl.learner import Learner
from pocketrl.loops.game import CALL_SECONDS
from pocketrl.loops.history import History
from pocketrl.loops.programs import Programs
from pocketrl.loops.staging import at_step
from pocketrl.spaces.leaves import joined

LOG_ROWS = 1024


class SimulatedLoop(Stateful):
    """Each tick is one update if any is due, and else one step of every copy. So a call may end after any tick."""

    endings_owed = 0  # nobody else steps its copies

    def __init__(self, learner: Learner, runner: Runner) -> None:
        self._learner, self.runner, space = learner, runner, runner.simulator.action_space
        self._rows, axes = runner.n * runner.simulator.seats, runner.action_axes
        self.streams, self.programs = learner.new_streams(self._rows), Programs(learner, {}, {"ticks": self._ticks})
        self._world = Program(runner.step, action=over(space, lambda part: zeros((*axes, *part.shape), part.dtype)))
        self._until, self._work_budget, self._owed, self._logged = counter(), counter(), counter(), counter()
        self._infos: list[str] | None = None
        self._work_per_second = 0.0  # work is roughly rows through a network
        self.broken = False  # by an error in the middle of a step

    def members(self) -> dict[str, Any]:
        return {"runner": self.runner, "streams": self.streams}

    def checksum(self) -> str:
        """A text that is equal for worlds with equal rules, in any process."""
        if not is_compiling():
            return hashlib.sha256(repr(fingerprints(vars(self.runner.simulator))).encode()).hexdigest()[:16]
        traced = Program(self.runner.step, **self._world.buffers).traced
        changing = set(map(id, traced.written))
        rules = [
            str(traced.tracer.graph).encode(),
            *(x.data.tobytes() for x in traced.tensors if id(x) not in changing),
        ]
        return hashlib.sha256(b"".join(rules)).hexdigest()[:16]

    def prepare(self) -> Any:
        """Compile, for the world as it now is."""
        if self._infos is None or self._world.refresh():
            figures = self.runner.simulator.info(self.runner.values())
            self._infos = [name for name, value in figures.items() if value.ndim == 1]
            self._log = zeros((LOG_ROWS + self._rows, 3 + len(self._infos)), np.float64)
            self.programs.clear()
        if is_compiling():
            self._world.traced  # noqa: B018
        return self.programs.current("ticks").run

    def run(self, until: int, deadline: float, history: History) -> None:
        """Go on until the learner has taken `until` steps and owes no update, or `perf_counter` passes `deadline`."""
        learner, ticks, budget = self._learner, self.prepare(), self._work_budget.data
        if self.broken:
            self.runner.reset()
            self._abandon(ones(self._rows, bool))
            self.broken = False
        self._until.data[...] = until
        while True:
            start = perf_counter()
            budget[...] = work = 1 + int(self._work_per_second * max(min(CALL_SECONDS, (deadline - start) / 2), 0))
            try:
                with learner.lock:
                    ticks()
            except BaseException as error:
                self.broken = isinstance(error, Exception) or not is_compiling()  # Ctrl-C waits for a native call
                if isinstance(error, UsageError | Diverged):
                    culprit = learner.observations.culprit(self._packed(self.runner.obs).numpy())
                    raise at_step(
                        error, learner.steps + 1, dict.fromkeys(("observation", "next observation"), culprit)
                    ) from None
                raise
            finally:
                self._drain(history)
            now = perf_counter()
            # Slow to trust a high speed: a tick may cost far more in the next phase than in this one.
            speed = (work - budget.item()) / (now - start)
            self._work_per_second = min(speed, 2 * self._work_per_second or speed)
            if now >= deadline or (learner.steps >= until and not self._owed.data):
                return

    def _drain(self, history: History) -> None:
        if count := self._logged.data.item():
            names = ("returns", "lengths", "ends", *(f"info.{name}" for name in self._infos or ()))
            for name, values in zip(names, self._log.data[:count].T.tolist(), strict=True):
                history.extend(name, values)
            self._logged.data[...] = 0

    def _ticks(self) -> None:
        learner = self._learner

        def learn() -> None:
            learner.improve()
            self._work_budget -= 3 * learner.experience.batch_size

        def tick(_: Tensor) -> Tensor:
            self._owed.assign(learner.due())
            finished = (self._owed == 0) & (learner.algorithm.steps >= self._until)
            when(self._owed > 0, learn, lambda: when(~finished, self._play))
            return finished | (self._work_budget <= 0) | (self._logged >= LOG_ROWS)

        self._abandon(self.streams.jumped(self._packed(self.runner.obs)))  # someone may have moved the runner
        loop(2**62, tick)
        self.streams.obs.assign(self._packed(self.runner.obs))
        self._owed.assign(learner.due())

    def _abandon(self, which: Tensor) -> None:
        """The episodes of these streams have been cut short from outside."""
        self.streams.cut(which)

    def _play(self) -> None:
        learner, runner = self._learner, self.runner
        obs, mask = self._packed(runner.obs), runner.mask
        action, log_prob = learner.choose(obs, mask, self.streams.memory)
        result = self._step(action)
        next_obs, ending = self._packed(result.obs), (result.terminated, result.truncated)
        step = Transitions(obs, mask, action, result.reward, next_obs, result.mask, *ending, log_prob)
        learner.check_outcome(step)
        learner.record(step, self.streams)
        self._log_episodes(result.done, result.returns, result.lengths, result.info)

    def _step(self, action: Tensor) -> Step:
        """Step the world by a row of `action` for each seat that moves."""
        runner, nested = self.runner, self._learner.actions.nested(action)
        self._work_budget -= 2 * len(action) + 4
        step: Step = self._world.inline(
            action=over(
                runner.simulator.action_space,
                lambda part, x: x.astype(part.dtype).reshape((*runner.action_axes, *part.shape)),
                nested,
            )
        )
        return step

    def _log_episodes(self, done: Tensor, returns: Tensor, lengths: Tensor, info: dict[str, Tensor]) -> None:
        def log(row: Tensor) -> None:
            figures = [returns[row], lengths[row], self._learner.algorithm.steps]
            figures += [info[name][row // self.runner.simulator.seats] for name in self._infos or ()]
            self._log[self._logged] = stack([figure.astype(np.float64) for figure in figures])
            self._logged += 1

        when(done.any(), lambda: loop(self._rows, lambda row: when(done[row], lambda: log(row))))

    def _packed(self, obs: Any) -> Tensor:
        leaves, dtype = self._learner.observations.leaves, self._learner.observations.dtype
        return joined([leaf.of(obs).reshape(self._rows, -1).astype(dtype) for leaf in leaves])

"""Training in a `Simulator`: acting, stepping, storing and updating all happen inside one native call."""

from __future__ import annotations

from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from pocketautograd import Tensor, is_compiling, loop, stack, when, zeros
from pocketenvs import Runner, Step
from pocketrl.errors import Diverged, UsageError
from pocketrl.loops.history import History
from pocketrl.loops.program import at_step, program
from pocketrl.memory.transitions import Streams, Transitions
from pocketrl.state import Part, counter

if TYPE_CHECKING:
    from pocketrl.agent import Agent

CALL_SECONDS = 0.02  # so that Ctrl-C and other threads get their turn
LOG_ROWS = 1024


class SimulatedLoop(Part):
    """Each tick is one update if any is due, and else one step of every copy. So a call may end after any tick."""

    def __init__(self, agent: Agent, runner: Runner) -> None:
        self._agent, self.runner = agent, runner
        self.streams = Streams(runner.n, agent.observations.width)
        self._until, self._fuel, self._owed, self._logged = counter(), counter(), counter(), counter()
        self._infos = [name for name, value in runner.simulator.info(runner.state).items() if value.ndim == 1]
        self._log = zeros((LOG_ROWS + runner.n, 3 + len(self._infos)), np.float64)
        self._fuel_per_second = 0.0
        self.broken = False  # by an error in the middle of a step

    def prepare(self) -> None:
        """Compile."""
        self._ticks  # noqa: B018

    def run(self, until: int, deadline: float, history: History) -> None:
        """Go on until the agent has taken `until` steps and owes no update, or `perf_counter` passes `deadline`."""
        agent, ticks = self._agent, self._ticks
        if self.broken:
            self.runner.reset()
            self.streams.cut(True)
            self.broken = False
        self._until.data[...] = until
        while True:
            start = perf_counter()
            self._fuel.data[...] = fuel = 1 + int(
                self._fuel_per_second * max(min(CALL_SECONDS, (deadline - start) / 2), 0)
            )
            try:
                with agent.lock:
                    ticks()
            except BaseException as error:
                self.broken = isinstance(error, Exception) or not is_compiling()  # Ctrl-C waits for a native call
                if isinstance(error, UsageError | Diverged):
                    raise at_step(error, agent.steps + 1) from None
                raise
            finally:
                self._drain(history)
            now = perf_counter()
            # Slow to trust a high speed: a tick may cost far more in the next phase than in this one.
            speed = (fuel - self._fuel.data.item()) / (now - start)
            self._fuel_per_second = min(speed, 2 * self._fuel_per_second or speed)
            if now >= deadline or (agent.steps >= until and not self._owed.data):
                return

    def _drain(self, history: History) -> None:
        if count := self._logged.data.item():
            names = ("returns", "lengths", "ends", *(f"info.{name}" for name in self._infos))
            for name, values in zip(names, self._log.data[:count].T.tolist(), strict=True):
                history.extend(name, values)
            self._logged.data[...] = 0

    @program
    def _ticks(self) -> None:
        agent = self._agent

        def tick(_: Tensor) -> Tensor:
            self._owed.assign(agent.due())
            finished = (self._owed == 0) & (agent.clock >= self._until)
            when(self._owed > 0, self._learn, lambda: when(~finished, self._play))
            return finished | (self._fuel <= 0) | (self._logged >= LOG_ROWS)

        self.streams.resume(self._packed(self.runner.obs))  # someone may have moved the runner since the last call
        loop(2**62, tick)
        self.streams.obs.assign(self._packed(self.runner.obs))
        self._owed.assign(agent.due())

    def _learn(self) -> None:
        self._agent.improve()
        self._fuel -= 3 * self._agent.batch_rows  # fuel is roughly rows through a network

    def _play(self) -> None:
        agent, runner = self._agent, self.runner
        obs, mask = self._packed(runner.obs), None if runner.mask is None else runner.mask.detach()
        agent.check_state(obs, mask)
        action, log_prob = agent.choose(obs, mask)
        space = runner.simulator.action_space
        result = runner.step(action.reshape(runner.n, *space.shape or ()).astype(np.dtype(space.dtype)))
        next_obs, ending = self._packed(result.obs), (result.terminated, result.truncated)
        step = Transitions(obs, mask, action, result.reward, next_obs, result.mask, *ending, log_prob)
        agent.check_outcome(step)
        agent.record(step, self.streams)
        done = result.done
        when(done.any(), lambda: loop(runner.n, lambda i: when(done[i], lambda: self._write_log(result, i))))
        self._fuel -= 2 * runner.n + 4

    def _write_log(self, result: Step, copy: Tensor) -> None:
        figures = [result.returns[copy], result.lengths[copy], self._agent.clock]
        figures += [result.info[name][copy] for name in self._infos]
        self._log[self._logged] = stack([figure.astype(np.float64) for figure in figures])
        self._logged += 1

    def _packed(self, obs: Tensor) -> Tensor:
        return obs.reshape(self.runner.n, -1).astype(np.float32)

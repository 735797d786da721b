"""Self-play in a `Simulator` of several seats, compiled with the learner and its pool."""

from typing import Any

import numpy as np

from pocketautograd import Tensor, arange, check, full, loop, when, where, zeros
from pocketenvs import Runner, Step
from pocketenvs.subsets import Subset, choose, for_copies
from pocketrl.errors import UsageError
from pocketrl.experience.transitions import Transitions, counter
from pocketrl.learner import Learner
from pocketrl.loops.pool import Pool
from pocketrl.loops.simulated import SimulatedLoop

GAMES_PER_RIVAL = 0.5  # for each copy. All the copies face one rival, which changes once its last game is over.


class SelfPlayLoop(SimulatedLoop):
    """Each seat of each copy is a stream, whose transitions run from one of its decisions to its next."""

    def __init__(self, learner: Learner, runner: Runner, pool: Pool) -> None:
        super().__init__(learner, runner)
        rows, actions, streams = self._rows, learner.actions, self.streams
        self._pool, self._seats = pool, runner.simulator.seats
        self._hero, self._rival, self._dealt = full(runner.n, -1, np.int64), counter(), counter()
        self._rival_memory = None if streams.memory is None else zeros(streams.memory.shape, streams.memory.dtype)
        self._waiting, self._reward = zeros(rows, bool), zeros(rows)  # since a decision of the learner's
        self._decision = {
            "obs": zeros(streams.obs.shape, streams.obs.dtype),
            "action": zeros((rows, *actions.shape), actions.dtype),
            "log_prob": zeros(rows),
            **({} if runner.mask is None else {"mask": ~zeros((rows, actions.mask_width), bool)}),
        }

    def members(self) -> dict[str, Any]:
        games = {"hero": self._hero, "rival": self._rival, "dealt": self._dealt, "rival_memory": self._rival_memory}
        return super().members() | games | {"waiting": self._waiting, "reward": self._reward, "move": self._decision}

    def _abandon(self, which: Tensor) -> None:
        games = self._per_seat(which.reshape(-1, self._seats).any(axis=1))
        super()._abandon(games)
        self._waiting.assign(self._waiting & ~games)
        self._forget(games)

    def _play(self) -> None:
        result = self._step(self._decide())
        self._complete(result)
        when(result.done.any(), lambda: self._next_games(result))

    def _decide(self) -> Tensor:
        """The actions of the seats that move. The learner's are held until their outcomes are known."""
        runner, turn = self.runner, self.runner.simulator.turn(self.runner.values())
        if turn is not None:
            wrong = f"{type(runner.simulator).__name__}.turn must return a seat from 0 to {self._seats - 1}"
            check((turn >= 0) & (turn < self._seats), wrong, UsageError)
        rows = arange(self._rows) if turn is None else arange(runner.n) * self._seats + turn
        movers = slice(None) if turn is None else rows
        obs, mask, memory = (
            None if x is None else x.reshape(self._rows, -1)[movers]
            for x in (self._packed(runner.obs), runner.mask, self.streams.memory)
        )
        assert obs is not None
        chosen, log_prob = self._learner.choose(obs, mask, memory)
        hero, action = self._hero[rows // self._seats], chosen.clone()
        own, decision = (hero < 0) | (hero == rows % self._seats), {"obs": obs, "mask": mask, "action": chosen}
        for name, value in (decision | {"log_prob": log_prob}).items():
            if value is not None:
                self._decision[name][movers] = value
        self._waiting[movers], self._reward[movers] = own, 0

        def by_rival(some: Subset) -> None:
            before = None if self._rival_memory is None else self._rival_memory[rows]
            legal, known = (None if x is None else some.gather(x) for x in (mask, before))
            theirs, remembered = self._pool.play(self._rival, some.gather(obs), legal, known)
            some.scatter(action, theirs)
            if self._rival_memory is not None and before is not None:
                self._rival_memory[some.gather(rows)] = remembered

        for_copies(~own, by_rival)
        return action

    def _complete(self, result: Step) -> None:
        """Record the decisions of the seats that move next, and of all those whose game has ended."""
        learner, held, done = self._learner, self._decision, self._per_seat(result.done)
        self._reward += result.reward.reshape(-1)
        valid, mask = self._waiting & (done | self.runner.moving.reshape(-1)), result.mask
        if mask is not None:  # a game may be cut short on another's turn
            mask = mask.reshape(self._rows, -1)
            mask = mask | ~learner.actions.playable(mask).unsqueeze(1)
        outcome = where(valid, self._reward, 0), self._packed(result.obs), mask
        ending = self._per_seat(result.terminated), self._per_seat(result.truncated)
        step = Transitions(held["obs"], held.get("mask"), held["action"], *outcome, *ending, held["log_prob"], valid)
        learner.check_outcome(step._replace(reward=result.reward.reshape(-1), terminated=step.terminated | ~valid))
        lengths = self.streams.length + 1
        learner.record(step, self.streams)
        self._waiting.assign(self._waiting & ~valid)
        self._log_episodes(done & valid, result.returns.reshape(-1), lengths, result.info)

    def _next_games(self, result: Step) -> None:
        pool, n, done = self._pool, self.runner.n, result.done
        quota = max(int(GAMES_PER_RIVAL * n), 1)

        def change_rival() -> None:
            self._rival.assign(pool.draw())
            self._dealt.assign(0)

        def score(copy: Tensor) -> None:
            pool.score(self._hero[copy], self._rival, result.returns[copy], result.lengths[copy])
            self._hero[copy] = -1

        def deal(copy: Tensor) -> None:
            self._hero[copy] = hero = pool.deal(self._seats, self._dealt < quota)
            self._dealt += hero >= 0

        loop(n, lambda copy: when(done[copy], lambda: score(copy)))
        when((self._dealt >= quota) & (self._hero < 0).all(), change_rival)
        loop(n, lambda copy: when(done[copy], lambda: deal(copy)))
        self._forget(self._per_seat(done))

    def _forget(self, rows: Tensor) -> None:
        if (memory := self._rival_memory) is not None:
            memory.assign(choose(rows, zeros(memory.shape, memory.dtype), memory))

    def _per_seat(self, flags: Tensor) -> Tensor:
        return flags.unsqueeze(1).broadcast_to(len(flags), self._seats).reshape(-1)

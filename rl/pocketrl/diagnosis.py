"""Plays an environment at random for a few seconds, and says what would stop an agent from learning it."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain, combinations, count, takewhile
from time import perf_counter
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from pocketautograd import Generator, Program, where, zeros
from pocketautograd.dtypes import Array
from pocketenvs import Simulator, SimulatorEnv, SimulatorError, check_simulator
from pocketenvs.nesting import choices
from pocketrl.errors import UsageError
from pocketrl.learner import Learner
from pocketrl.loops.evaluation import STEP_CAP
from pocketrl.loops.feeds import SingleFeed
from pocketrl.loops.pool import random_actions
from pocketrl.loops.versus import Versus

PATIENCE = 4  # times as long, while no reward has told one action from another
HOLDS = (1, 30, 1, 6, 1, 40)  # steps for which each action is held, about, in successive episodes
FEW_CHOICES = 8  # that are compared in pairs


class Finding(NamedTuple):
    """A `serious` one stops learning or misleads it. Any other is worth knowing."""

    serious: bool
    text: str


class Report(NamedTuple):
    """The findings, the returns of uniformly random episodes, and the median seconds of a step."""

    findings: list[Finding]
    returns: list[float]
    steps: int
    episodes: int
    step_seconds: float


class _Episode(NamedTuple):
    seed: int
    obs: Array  # packed, with one more row than there are steps
    rewards: Array
    terminated: bool
    ended: bool


class _Player:
    """Random legal play that can be repeated exactly, or with some of each action changed."""

    def __init__(self, learner: Learner, env: Any) -> None:
        self.feed = feed = SingleFeed(env, 1, learner.observations, learner.actions)
        self._rng, self._redrawn, self.seconds = Generator(0), zeros(feed.action.shape, bool), list[float]()

        def act() -> None:
            first, second = (random_actions(learner, *feed.current(), self._rng) for _ in range(2))
            feed.action.assign(where(self._redrawn, second, first))

        def check() -> None:
            learner.observations.check(feed.outcome.obs, "next observation")

        self._act, self._check = Program(act, ()).run, Program(check, ()).run

    def play(
        self, seed: int, most: int, deadline: float = math.inf, redrawn: Any = False, swap: Any = None
    ) -> _Episode:
        """One episode. The numbers of an action that are `redrawn` differ, and `swap[0]` becomes `swap[1]`."""
        hold = HOLDS[seed % len(HOLDS)]
        feed, state, holds = self.feed, self._rng.state.data, np.random.default_rng(seed)
        self._rng.seed(seed)
        self._redrawn.data[...] = redrawn
        if isinstance(feed.env, Versus):
            feed.env.next_seat = seed // 2 % feed.env.seats
        rewards, ended, held, renew = list[float](), False, state.copy(), 0
        try:
            feed.reset(seed)
            rows = [feed.start.obs_rows.copy()]
            while not ended and len(rewards) < most and (not rewards or perf_counter() < deadline):
                if len(rewards) == renew:
                    held, renew = (
                        state.copy(),
                        renew + (1 if hold == 1 else int(holds.integers(hold // 2, hold * 3 // 2))),
                    )
                state[...] = held  # the same random numbers give the same action, while it is legal
                self._act()
                if swap is not None and feed.action_rows == swap[0]:
                    feed.action_rows[...] = swap[1]
                start, ended = perf_counter(), bool(feed.step()[1])
                self.seconds.append(perf_counter() - start)
                self._check()
                if not np.isfinite(reward := feed.rewards.item()):
                    raise UsageError("the reward is NaN or infinite")
                rows.append(feed.outcome.obs_rows.copy())
                rewards.append(reward)
        except UsageError as error:
            raise feed.blame(error, len(rewards) + 1) from None
        return _Episode(seed, np.concatenate(rows), np.array(rewards), ended and feed.terminations.item(), ended)


def diagnose(learner: Learner, env: Any, seconds: float) -> Report:
    """For an environment with the spaces of `learner`."""
    try:
        if isinstance(world := env.simulator if isinstance(env, Versus) else env, Simulator):
            check_simulator(world)
    except SimulatorError as error:
        return Report([Finding(True, str(error))], [], 0, 0, 0.0)
    if not isinstance(env := SimulatorEnv(env) if isinstance(env, Simulator) else env, gymnasium.Env):
        raise UsageError(f"This is a {type(env).__name__}; check one of its environments alone.")
    player, survey = _Player(learner, env), _Survey(learner)
    start, findings = perf_counter(), list[Finding]()
    try:
        for seed in count():
            patient = survey.is_flat() or not survey.lengths
            if seed > 1 and perf_counter() > start + seconds * (PATIENCE if patient else 2 / 3):
                break
            survey.add(player.play(seed, survey.most_steps, perf_counter() + seconds))
        findings += _replays(learner, player, seconds / 3, survey)
        findings += survey.findings()
    except UsageError as error:
        findings.append(Finding(True, f"{error}"))
    cost = float(np.median(player.seconds)) if player.seconds else 0.0
    return Report(findings, survey.returns, survey.steps, survey.lengths.total(), cost)


class _Clock:
    """Looks for an input that tells the last decision of the longest episodes from all their earlier ones."""

    def __init__(self) -> None:
        self._length = 1

    def add(self, obs: Array) -> None:
        if len(obs) < max(self._length, 2):
            return
        # Stones on a board count the moves between them, as a clock does alone.
        seen = np.column_stack([obs, obs.sum(1), np.count_nonzero(obs, 1)])
        earlier, last = seen[:-1], seen[-1]
        ranges = np.array([earlier.max(0), -earlier.min(0), last, -last])
        if len(obs) > self._length:
            self._length, self._last, self._ranges, self._unique = len(obs), last, ranges, np.ones(len(last), bool)
        self._ranges = np.maximum(self._ranges, ranges)
        self._unique &= (last == self._last) & (earlier != last).all(0)

    def exists(self) -> bool:
        """Whether one has a value of its own then or, in spite of noise, a range of its own."""
        return bool(self._unique.any() or (self._ranges[:2] < -self._ranges[:1:-1]).any())


class _Survey:
    """What many episodes have in common."""

    def __init__(self, learner: Learner) -> None:
        self._observations = observations = learner.observations
        self.low, self.high = np.full(observations.width, np.inf), np.full(observations.width, -np.inf)
        self.rewards, self.returns, self.steps, self.longest = set[float](), list[float](), 0, 0
        self.lengths, self.terminations = Counter[int](), Counter[int]()
        self.most_steps = min(STEP_CAP, 2**26 // observations.width + 1)
        self.marked: dict[str, _Episode] = {}  # the first, the best and the worst
        self._changes, self._clock = False, _Clock()  # whether the observation has, within an episode

    def add(self, episode: _Episode) -> None:
        length, total = len(episode.rewards), episode.rewards.sum()
        self.low, self.high = np.minimum(self.low, episode.obs.min(0)), np.maximum(self.high, episode.obs.max(0))
        self.rewards |= {episode.rewards.min(), episode.rewards.max()}
        self.steps, self.longest = self.steps + length, max(self.longest, length)
        self._changes = self._changes or bool((episode.obs[1:] != episode.obs[0]).any())
        for name, sign in (("first", 0), ("best", 1), ("worst", -1)):
            if name not in self.marked or sign * total > sign * self.marked[name].rewards.sum():
                self.marked[name] = episode
        if episode.ended:
            self.lengths[length] += 1
            self.returns += [total] * (HOLDS[episode.seed % len(HOLDS)] == 1)
        if episode.terminated:
            self.terminations[length] += 1
            self._clock.add(episode.obs[:-1])

    def is_flat(self) -> bool:
        """Whether nothing earned has depended on the play. A constant reward does, if some episodes end early."""
        early = any(length < self.longest for length in self.terminations)
        return len(self.rewards) < 2 and not (early and any(self.rewards))

    def findings(self) -> Iterator[Finding]:
        yield from self._outside()
        if self.is_flat():
            (reward,) = self.rewards
            yield Finding(
                True,
                f"The reward never varies: it was {reward:g} on all {self.steps:,} steps, so no action looks better "
                "than another. If there is a prize that random play never finds, reward progress toward it, start some "
                "episodes near it, or let the agent imitate a recording.",
            )
        if not self.lengths:
            yield Finding(
                self.longest >= min(1000, self.most_steps),
                f"No episode ended, in up to {self.longest:,} steps. Then there is no return to report, and a stuck "
                "agent stays stuck. Add a time limit: gymnasium.wrappers.TimeLimit, or a Simulator's max_steps.",
            )
        at_end, before = self.terminations[self.longest], max(self.lengths[self.longest - i] for i in (1, 2, 3))
        if self.longest > 1 and at_end >= 4 * (before + 1) and not self._clock.exists():
            yield Finding(
                True,
                f"{at_end:,} episodes terminated after exactly {self.longest:,} steps, and the observation has no "
                "clock. That looks like a time limit, which must be reported as truncated, not terminated; or else the "
                "agent learns that ordinary states are worthless. If the deadline is part of the task, show the time "
                "that is left.",
            )
        yield from self._constant()

    def _outside(self) -> Iterator[Finding]:
        for leaf in self._observations.leaves:
            if isinstance(box := leaf.space, spaces.Box):
                low, high = (seen[leaf.start : leaf.stop] for seen in (self.low, self.high))
                floor, ceiling = (bound.astype(self._observations.dtype).ravel() for bound in (box.low, box.high))
                slack = 1e-6 * np.maximum(np.abs(low), np.abs(high))
                for i in np.flatnonzero((low < floor - slack) | (high > ceiling + slack))[:1]:
                    yield Finding(
                        True,
                        f"obs{leaf.name_at(leaf.start + int(i))} ranged from {low[i]:g} to {high[i]:g}, outside its "
                        f"space, which is from {floor[i]:g} to {ceiling[i]:g}. Widen the space, or mend the value.",
                    )

    def _constant(self) -> Iterator[Finding]:
        still = self.low == self.high
        if not self._changes and self.longest > 1:
            if not still.all():
                yield Finding(False, "The observation never changes within an episode. Does step return a stale one?")
            elif not all(_has_one_value(leaf.space) for leaf in self._observations.leaves):
                yield Finding(
                    True, "The observation never changes, so the agent is blind. Is it built from the live state?"
                )
            return
        dense = [x for x in self._observations.leaves if len(x.shape) < 2 and x.path not in self._observations.items]
        if names := [f"obs{leaf.name_at(i)}" for leaf in dense for i in range(leaf.start, leaf.stop) if still[i]]:
            listed = ", ".join(names[:6]) + f" and {len(names) - 6} more" * (len(names) > 6)
            yield Finding(False, f"Some inputs never change: {listed}. That does no harm, unless they were meant to.")


def _replays(learner: Learner, player: _Player, seconds: float, survey: _Survey) -> Iterator[Finding]:
    """Play the same seeds again, alike and then with other actions."""
    actions, parts = learner.actions, int(np.prod(player.feed.action.shape))
    most = int(np.clip(seconds / 4 / np.median(player.seconds), 10, max(survey.longest, 10)))

    def idle(**changes: Any) -> bool:
        """Whether they change nothing: in the best and the worst episode, and then in others while there is time."""
        deadline, seeds = perf_counter() + seconds / 2, [survey.marked[name].seed for name in ("best", "worst")]
        others = takewhile(lambda seed: seed < 6 or perf_counter() < deadline, count())
        return all(_alike(player.play(x, most), player.play(x, most, **changes)) for x in chain(seeds, others))

    # The first episode was played before any state could be left over.
    if not all(_alike(episode, player.play(episode.seed, most)) for episode in survey.marked.values()):
        yield Finding(
            True,
            "The same seed and actions gave two different episodes, so reset ignores its seed, or leaves some state as "
            "it was. Set all of the state in reset, call super().reset(seed=seed), and draw every random number from "
            "self.np_random. The actions' effects weren't checked.",
        )
    elif idle(redrawn=True):
        yield Finding(True, "The action has no effect: other actions gave the same observations, rewards and endings.")
    elif parts > 1:
        for name, place in list(_parts(learner))[:32]:
            if idle(redrawn=np.arange(parts).reshape(player.feed.action.shape) == place):
                yield Finding(True, f"{name} has no effect: changing it changed no observation, reward or ending.")
    elif (
        isinstance(space := actions.space, spaces.Discrete) and space.n <= FEW_CHOICES and not _masked(learner, player)
    ):
        for pair in combinations(range(space.start, space.start + space.n), 2):
            if idle(swap=pair):
                yield Finding(
                    False, "Actions {} and {} always did the same. One of them may have no effect.".format(*pair)
                )
                break


def _parts(learner: Learner) -> Iterator[tuple[str, int]]:
    """The name of each number of an action that can vary, and its place in the packed action."""
    for leaf in learner.actions.leaves:
        fixed = np.ravel(leaf.space.low == leaf.space.high if isinstance(leaf.space, spaces.Box) else False)
        for i in np.flatnonzero(~fixed & (choices(leaf.space)[1] != 1)).tolist():
            yield f"action{leaf.name_at(leaf.start + i)}", leaf.start + i


def _has_one_value(space: Any) -> bool:
    return bool((space.low == space.high).all() if isinstance(space, spaces.Box) else getattr(space, "n", 2) == 1)


def _masked(learner: Learner, player: _Player) -> bool:
    return player.feed.outcome.masked or learner.legal(player.feed.start.obs, None) is not None


def _alike(first: _Episode, second: _Episode) -> bool:
    """As far as both were played."""
    steps, cut = min((len(x.rewards), not x.ended) for x in (first, second))
    if not cut and any(len(x.rewards) > steps for x in (first, second)):
        return False
    return np.array_equal(first.obs[: steps + 1], second.obs[: steps + 1]) and np.array_equal(
        first.rewards[:steps], second.rewards[:steps]
    )

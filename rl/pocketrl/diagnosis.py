"""Plays an environment at random for a few seconds, and says what would stop an agent from learning it."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations, count, takewhile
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
        self, seed: int, most: int, deadline: float, hold: int = 1, redrawn: Any = False, swap: Any = None
    ) -> _Episode:
        """One episode. The numbers of an action that are `redrawn` differ, and `swap[0]` becomes `swap[1]`."""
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
        return _Episode(np.concatenate(rows), np.array(rewards), ended and feed.terminations.item(), ended)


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
            hold = HOLDS[seed % len(HOLDS)]
            survey.add(player.play(seed, survey.most_steps, perf_counter() + seconds, hold), uniform=hold == 1)
        findings += survey.findings()
        findings += _replays(learner, player, seconds / 3, survey.longest)
    except UsageError as error:
        findings.append(Finding(True, f"{error}"))
    cost = float(np.median(player.seconds)) if player.seconds else 0.0
    return Report(findings, survey.returns, survey.steps, survey.lengths.total(), cost)


class _Survey:
    """What many episodes have in common."""

    def __init__(self, learner: Learner) -> None:
        self._observations = observations = learner.observations
        self.low, self.high = np.full(observations.width, np.inf), np.full(observations.width, -np.inf)
        self.rewards, self.returns, self.steps, self.longest = set[float](), list[float](), 0, 0
        self.lengths, self.terminations = Counter[int](), Counter[int]()
        self.most_steps = min(STEP_CAP, 2**26 // observations.width + 1)
        self._clocks: dict[int, tuple[Array, Array]] = {}  # by length: a last state, and what marks it in every episode

    def add(self, episode: _Episode, *, uniform: bool) -> None:
        length = len(episode.rewards)
        self.low, self.high = np.minimum(self.low, episode.obs.min(0)), np.maximum(self.high, episode.obs.max(0))
        self.rewards |= {episode.rewards.min(), episode.rewards.max()}
        self.steps, self.longest = self.steps + length, max(self.longest, length)
        if episode.ended:
            self.lengths[length] += 1
            self.returns += [episode.rewards.sum()] * uniform
        if episode.terminated:
            self.terminations[length] += 1
            # Stones on a board count the moves between them, as a clock does alone.
            seen = np.column_stack([episode.obs, episode.obs.sum(1), np.count_nonzero(episode.obs, 1)])[:-1]
            last, marks = self._clocks.get(length, (seen[-1], np.ones(seen.shape[1], bool)))
            self._clocks = {length: (last, marks & (seen[-1] == last) & (seen[:-1] != last).all(0))} | {
                other: clock for other, clock in self._clocks.items() if other > length
            }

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
        if self.longest > 1 and at_end >= 4 * (before + 1) and not self._clocks[self.longest][1].any():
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
                        f"obs{leaf.name_at(leaf.start + i)} ranged from {low[i]:g} to {high[i]:g}, outside its "
                        f"space, which is from {floor[i]:g} to {ceiling[i]:g}. Widen the space, or mend the value.",
                    )

    def _constant(self) -> Iterator[Finding]:
        still = self.low == self.high
        if still.all() and self.longest > 1:
            yield Finding(
                True, "The observation never changes, so the agent is blind. Is it built from the live state?"
            )
            return
        dense = [x for x in self._observations.leaves if len(x.shape) < 2 and x.path not in self._observations.items]
        if names := [f"obs{leaf.name_at(i)}" for leaf in dense for i in range(leaf.start, leaf.stop) if still[i]]:
            listed = ", ".join(names[:6]) + f" and {len(names) - 6} more" * (len(names) > 6)
            yield Finding(False, f"Some inputs never change: {listed}. That does no harm, unless they were meant to.")


def _replays(learner: Learner, player: _Player, seconds: float, longest: int) -> Iterator[Finding]:
    """Play the same seeds again, alike and then with other actions."""
    actions, parts = learner.actions, int(np.prod(player.feed.action.shape))
    most = int(np.clip(seconds / 4 / np.median(player.seconds), 10, max(longest, 10)))

    def alike(seed: int, **changes: Any) -> bool:
        first, second = (player.play(seed, most, np.inf, HOLDS[seed % 4], **x) for x in ({}, changes))
        return all(np.array_equal(x, y) for x, y in zip(first, second, strict=True))  # type: ignore[arg-type]

    def idle(**changes: Any) -> bool:
        deadline = perf_counter() + seconds / 2
        return _always(lambda seed: alike(seed, **changes), lambda seed: seed < 8 or perf_counter() < deadline)

    if not _always(alike, lambda seed: seed < 4):
        yield Finding(
            True,
            "The same seed and actions gave two different episodes, so reset ignores its seed, or some state outlives "
            "it. Runs can't be repeated or compared, and the actions' effects weren't checked. Call "
            "super().reset(seed=seed), and draw every random number from self.np_random.",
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


def _masked(learner: Learner, player: _Player) -> bool:
    return player.feed.outcome.masked or learner.legal(player.feed.start.obs, None) is not None


def _always(holds: Callable[[int], bool], goes_on: Callable[[int], bool]) -> bool:
    """Whether `holds` for seeds from 0, for as long as it `goes_on`."""
    return all(map(holds, takewhile(goes_on, count())))

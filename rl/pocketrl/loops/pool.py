"""The earlier selves that an agent plays against, so that it doesn't go round in circles, and their Elo ratings."""

import math
import warnings
from typing import Any

import numpy as np

from pocketautograd import Generator, Stateful, Tensor, arange, concatenate, full, loop, no_grad, when, where, zeros
from pocketautograd.dtypes import Array
from pocketrl.algorithms.base import derived_seed
from pocketrl.errors import UsageError
from pocketrl.experience.transitions import counter
from pocketrl.learner import Learner
from pocketrl.loops.rivalry import Rivalry
from pocketrl.networks.distributions import stochastic_policy

SLOTS = 17  # random play, which is rated 0, and then the snapshots
GROWTH, LEAST_STEPS, LEAST_GAMES = 1.08, 2000, 32  # from one snapshot to the next: times the steps, and at least these
KEPT = 0.4  # what the earlier results still count for, after a snapshot
LEAST_WEIGHT = 0.05  # so that an opponent that is always beaten is still met now and then
ELO = 400 / math.log(10)  # points for each unit of the log-odds of winning
_OF_A_POLICY = ("rating", "rivalry.verdict", "rated")


class Pool(Stateful):
    """Deals out games, scores them, and keeps snapshots of the policy. Its tensor code takes one game at a time.

    In a game against the pool, the learner has one seat, the `hero`, and a `rival` slot has the others.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner, self.rng, live = learner, Generator(derived_seed(learner.seed, "pool")), self._live(learner)
        self.weights = {name: zeros((SLOTS, *x.shape), x.dtype) for name, x in live.items()}
        self.count, self.steps, self.ratings = Tensor(1), zeros(SLOTS, np.int64), zeros(SLOTS)
        self.games, self.points = zeros(SLOTS), zeros(SLOTS)  # the learner's, lately, against each
        self.rating, self.rated = zeros(()), counter()  # the learner's, and all the games that went into it
        self.next_steps, self.next_rated, self.credit = Tensor(LEAST_STEPS), Tensor(LEAST_GAMES), zeros(())
        self.rivalry = Rivalry()
        self._playing, self._loaded = {name: zeros(x.shape, x.dtype) for name, x in live.items()}, counter()

    @staticmethod
    def _live(learner: Learner) -> dict[str, Tensor]:
        """The weights that play the rated games, so that a snapshot is as strong as its rating says."""
        state = learner.state_dict()
        return {name: state[name] for name in learner.policy_state()}

    def members(self) -> dict[str, Any]:
        slots = {"weights": self.weights, "count": self.count, "steps": self.steps, "ratings": self.ratings}
        results = {"games": self.games, "points": self.points, "rating": self.rating, "rated": self.rated}
        plans = {"next_steps": self.next_steps, "next_rated": self.next_rated, "credit": self.credit}
        return slots | results | plans | {"rivalry": self.rivalry, "rng": self.rng.state}

    def deal(self, seats: Tensor | int, rival_free: Tensor | bool = True) -> Tensor:
        """The hero's seat in a new game, or -1 if the learner has all the seats."""
        told, share = self._learner.settings.competitive, self._learner.algorithm.settings.pool_share
        competitive = self.rivalry.verdict > 0 if told is None else told
        self.credit.assign(where(competitive, self.credit + share, 0))
        against_pool = (self.credit >= 1) & rival_free
        self.credit -= against_pool
        return where(against_pool, self.rng.integers(seats), -1)

    def score(self, hero: Tensor, rival: Tensor, returns: Tensor, length: Tensor) -> None:
        """Take in a finished game. `returns` [seats] are NaN for a seat that stayed empty."""

        def tally() -> None:
            # Seat against seat, so that equals score a half whatever the teams are. Beside a win, a tie is a teammate.
            ours = returns[hero]
            won, lost, tied = ((x.sum()).astype(np.float32) for x in (ours > returns, ours < returns, ours == returns))
            drawn, others = where(won + lost == 0, (tied - 1).clip(0), 0), (won + lost + tied - 1).clip(1)
            self.games[rival] += (won + lost + drawn) / others
            self.points[rival] += (won + drawn / 2) / others
            self.rated += 1

        when(hero >= 0, tally)
        if self._learner.settings.competitive is None:
            when(hero < 0, lambda: self.rivalry.add(returns, length))

    def draw(self) -> Tensor:
        """The next rival. The less often one is beaten, the likelier it is (Vinyals et al., 2019)."""
        self._rate()
        when((self._learner.algorithm.steps >= self.next_steps) & (self.rated >= self.next_rated), self._snapshot)
        won = (self.points + ((self.rating - self.ratings) / ELO).sigmoid()) / (self.games + 1)
        return self.rng.categorical((1 - won + LEAST_WEIGHT).log().masked(arange(SLOTS) < self.count))

    @no_grad()
    def play(self, rival: Tensor, obs: Tensor, mask: Tensor | None, memory: Tensor | None) -> tuple[Tensor, Any]:
        """The rival's checked actions, which vary as the learner's own do, and its memory afterwards."""
        learner = self._learner

        def load() -> None:
            for name, weights in self._playing.items():
                weights.assign(self.weights[name][rival])
            self._loaded.assign(rival)

        when(rival != self._loaded, load)
        action, policy = random_actions(learner, obs, mask, self.rng).clone(), learner.policy(self._playing)
        features, remembered = learner.perceive(policy, obs, memory)
        when(
            rival > 0, lambda: action.assign(learner.actions.decode(policy.explore(features, learner.legal(obs, mask))))
        )
        return action, remembered

    def _rate(self) -> None:
        """Find the likeliest rating, with one draw against the latest snapshot to keep it finite."""
        bounds = self.rating + np.array([-2000, 2000], np.float32)

        def halve(_: Tensor) -> None:
            middle = bounds.mean()
            expected = (self.games * ((middle - self.ratings) / ELO).sigmoid()).sum()
            surplus = self.points.sum() - expected + 0.5 - ((middle - self._latest_rating()) / ELO).sigmoid()
            bounds[where(surplus > 0, 0, 1)] = middle

        loop(16, halve)
        self.rating.assign(bounds.mean())

    def _latest_rating(self) -> Tensor:
        return self.ratings[self.steps.argmax()]

    def _snapshot(self) -> None:
        """In a full pool, it replaces the one that is most like its neighbours in age, so that all ages stay."""
        steps, ages = self._learner.algorithm.steps, self.steps.astype(np.float32) ** (1 / 3)
        gaps = ages - ages.unsqueeze(1)
        later = where(gaps > 0, gaps, steps.astype(np.float32) ** (1 / 3) - ages.unsqueeze(1)).min(axis=1)
        span = later + where(gaps < 0, -gaps, math.inf).min(axis=1)
        slot = where(self.count < SLOTS, self.count, span.argmin())
        for name, weights in self._live(self._learner).items():
            self.weights[name][slot] = weights.detach()
        self.steps[slot], self.ratings[slot], self.games[slot], self.points[slot] = steps, self.rating, 0, 0
        self.games *= KEPT
        self.points *= KEPT
        self.count += self.count < SLOTS
        self.next_steps.assign((steps.astype(np.float64) * GROWTH).astype(np.int64).clip(steps + LEAST_STEPS))
        self.next_rated.assign(self.rated + LEAST_GAMES)
        self._loaded.assign(0)

    def levels(self, count: int) -> list[dict[str, Array]]:
        """A policy file's arrays for the snapshots that divide the way from random play into `count` even parts."""
        top, ratings, chosen = float(self.rating), self.ratings.data, list[int]()
        weaker = sorted((slot for slot in range(1, int(self.count)) if 0 < ratings[slot] < top), key=ratings.item)
        if len(weaker) < count - 1:
            raise UsageError(
                f"Its pool has {len(weaker)} snapshots that are rated above random play and below the agent itself, "
                f"and {count} levels need {count - 1}; train it for longer, or ask for fewer."
            )
        for level in range(1, count):
            spare = weaker[: len(weaker) - (count - 1 - level)]
            chosen.append(min(spare, key=lambda slot: abs(ratings[slot] - top * level / count)))
            weaker = weaker[weaker.index(chosen[-1]) + 1 :]
        if (np.diff([0, *ratings[chosen], top])[1:] < top / count / 3).any():
            warnings.warn(
                "Some of these levels are about as strong as each other, since the agent was never in between. "
                "For a weaker opponent, play one with a temperature.",
                stacklevel=3,
            )
        columns = {**self.weights, "steps": self.steps, "pool.rating": self.ratings}
        return [{name: np.array(x.data[slot]) for name, x in columns.items()} for slot in chosen]

    def arrays(self, policy_only: bool) -> dict[str, Array]:
        """Views of all that there is to save, which leaves out the unused slots."""
        return {
            f"pool.{name}": x.data[1 : int(self.count)] if name.startswith("weights.") else x.data
            for name, x in self.state_dict().items()
            if name in _OF_A_POLICY or not policy_only
        }

    def load(self, arrays: dict[str, Array], policy_only: bool) -> None:
        """The inverse of `arrays`. Raises ValueError if they can't be true."""
        if not 1 <= (count := int(arrays.get("pool.count", 1))) <= SLOTS:
            raise ValueError(f"it claims a pool of {count}")
        self.count.assign(count)
        for name, target in self.arrays(policy_only).items():
            if (arrays[name].shape, arrays[name].dtype) != (target.shape, target.dtype):
                raise ValueError(f"{name!r} is {arrays[name].dtype} {arrays[name].shape}")
            target[...] = arrays[name]
        if not ((self.points >= 0) & (self.points <= self.games) & (self.steps >= 0)).all():
            raise ValueError("its pool's results don't agree")


def random_actions(learner: Learner, obs: Tensor, mask: Tensor | None, rng: Generator) -> Tensor:
    """Checked actions, of which each legal one is as likely."""
    actions, n, mask = learner.actions, len(obs), learner.check_state(obs, mask)
    amounts = actions.outputs - actions.mask_width
    parts = [zeros((n, actions.mask_width)), rng.uniform((n, amounts), -1.0, 1.0)]
    outputs = concatenate([part for part in parts if part.size], axis=1)
    return actions.decode(stochastic_policy(outputs, full(amounts, -math.inf), actions, mask).sample(rng))

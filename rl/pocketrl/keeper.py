"""Which weights `policy` uses. The latest ones jitter, and now and then collapse; these do neither."""

from copy import deepcopy

import numpy as np

from pocketautograd import Tensor, full, maximum, minimum, nn, when, where, zeros
from pocketrl.scaling import Moments, Scaling
from pocketrl.state import Part, blend, counter

AVERAGE_SHARE = 0.03  # the average reaches back over this share of all updates so far,
AVERAGE_UPDATES = 5000  # and over no more than this many
TRIAL_EPISODES = 8  # a trial lasts at least this many episodes,
TRIAL_SHARE = 0.02  # and this share of all steps so far,
TRIAL_STEPS = 20_000  # up to this many
SLUMP = 1.5  # standard errors below the best trial
EXPIRY_SHARE = 0.5  # the best trial is forgotten once training has gone on for this share again,
EXPIRY_STEPS = 250_000  # or for this many steps


class Brain(nn.Module):
    """All that turns an observation into an action: the acting network, its input scaling and its unit of reward."""

    def __init__(self, network: nn.Module, width: int) -> None:
        self.network = network
        self.scaling = Scaling((width,))
        self.unit = full((), 1.0)


class Keeper(Part):
    """Keeps `shipped`: a running average of the live brain or, during a slump, that average at its best.

    Training is cut into trials, each scored by the mean return of its training episodes. A trial clearly below
    the best one is a slump. The best expires, since it may be the world that has changed.
    """

    def __init__(self, live: Brain, stride: int) -> None:
        self._live, self._stride = live, stride
        self.shipped, self.average, self.best = deepcopy(live), deepcopy(live), deepcopy(live)
        self.trial, self.trial_start = Moments(()), counter()
        self.best_score, self.best_error = zeros((), np.float64), zeros((), np.float64)
        self.best_expiry = counter()
        self.slump = zeros((), bool)

    def follow(self, updates: Tensor) -> None:
        """Account for update number `updates`, counted from 0."""

        def average() -> None:
            reach = minimum(updates * AVERAGE_SHARE, AVERAGE_UPDATES)
            blend(self.average, self._live, self._stride / (reach + self._stride))
            when(~self.slump, lambda: blend(self.shipped, self.average))

        when(updates % self._stride == 0, average)

    def score(self, episode_return: Tensor, steps: Tensor) -> None:
        """Account for a training episode that ended at step `steps`."""
        self.trial.add(episode_return.reshape(1))
        long_enough = steps - self.trial_start >= minimum(steps * TRIAL_SHARE, TRIAL_STEPS)
        when((self.trial.count >= TRIAL_EPISODES) & long_enough, lambda: self._judge(steps))

    def forget(self) -> None:
        """Stop comparing with earlier trials, which were run in another world."""
        self.best_expiry.assign(0)
        self.slump.assign(False)
        self._start_trial()
        blend(self.shipped, self.average)

    def _judge(self, steps: Tensor) -> None:
        score, error = self.trial.mean.detach(), self.trial.variance() / self.trial.count
        record = (score >= self.best_score) | (steps >= self.best_expiry)

        def keep() -> None:
            blend(self.best, self.average)
            self.best_score.assign(score)
            self.best_error.assign(error)
            self.best_expiry.assign(steps + minimum(steps * EXPIRY_SHARE, EXPIRY_STEPS).astype(np.int64))

        when(record, keep)
        self.slump.assign(
            where(record, False, score < self.best_score - SLUMP * maximum(error + self.best_error, 0).sqrt())
        )
        when(self.slump, lambda: blend(self.shipped, self.best))
        self.trial_start.assign(steps)
        self._start_trial()

    def _start_trial(self) -> None:
        for tensor in self.trial.state_dict().values():
            tensor.assign(0)

"""Which weights `policy` uses. The latest ones jitter, and now and then collapse; these do neither."""

from copy import deepcopy

import numpy as np

from pocketautograd import Tensor, full, minimum, nn, when, where, zeros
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
RUIN = 0.25  # a trial that keeps less than this share of the gain since the first trial is a ruin,
CLEAR_GAIN = 4.0  # if that gain was this many standard errors
PATIENCE_SHARE = 0.3  # the agent is lost once ruin has lasted for this share of its earlier steps,
PATIENCE_STEPS = (5_000, 100_000)  # within these bounds


class Brain(nn.Module):
    """All that turns an observation into an action: the acting network, its input scaling and its unit of reward."""

    def __init__(self, network: nn.Module, width: int) -> None:
        self.network = network
        self.scaling = Scaling((width,))
        self.unit = full((), 1.0)


class Score(Part):
    """A trial's mean return, and the variance of that mean."""

    def __init__(self) -> None:
        self.mean, self.variance = zeros((), np.float64), zeros((), np.float64)

    def exceeds(self, other: "Score", standard_errors: float) -> Tensor:
        """Whether this one is higher by more than chance."""
        return self.mean - other.mean > standard_errors * (self.variance + other.variance).sqrt()


class Keeper(Part):
    """Keeps `shipped`: a running average of the live brain or, during a slump, that average at its best.

    Training is cut into trials, each scored by the mean return of its training episodes. A trial clearly below
    the best one is a slump. The best expires, since it may be the world that has changed; and if for long the agent
    does little better than it did at first, it is `lost`.
    """

    def __init__(self, live: Brain, stride: int) -> None:
        self._live, self._stride = live, stride
        self.shipped, self.average, self.best = deepcopy(live), deepcopy(live), deepcopy(live)
        self.trial, self.trial_start, self.trials = Moments(()), counter(), counter()
        self.first_score, self.best_score, self.last_score = Score(), Score(), Score()
        self.best_expiry, self.last_sound = counter(), counter()
        self.slump, self.lost = zeros((), bool), zeros((), bool)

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

    def release(self) -> None:
        """Let go of the best weights, which were meant for another world."""
        self.best_expiry.assign(0)
        self.slump.assign(False)
        self._start_trial()
        blend(self.shipped, self.average)

    def restart(self) -> None:
        """Forget every trial."""
        self.release()
        self.trials.assign(0)
        self.lost.assign(False)

    def _judge(self, steps: Tensor) -> None:
        first, best, last = self.first_score, self.best_score, self.last_score
        last.mean.assign(self.trial.mean)
        last.variance.assign(self.trial.variance() / self.trial.count)
        when(self.trials == 0, lambda: blend(first, last))
        when(self.trials == 0, lambda: blend(best, last))
        ruin = best.exceeds(first, CLEAR_GAIN) & (last.mean < first.mean + RUIN * (best.mean - first.mean))

        def keep() -> None:
            blend(self.best, self.average)
            blend(best, last)
            self.best_expiry.assign(steps + minimum(steps * EXPIRY_SHARE, EXPIRY_STEPS).astype(np.int64))

        when((last.mean >= best.mean) | ((steps >= self.best_expiry) & ~ruin), keep)
        self.slump.assign(best.exceeds(last, SLUMP) & (self.best_expiry > 0))
        when(self.slump, lambda: blend(self.shipped, self.best))
        self.last_sound.assign(where(ruin, self.last_sound, steps))
        self.lost.assign(steps - self.last_sound >= (self.last_sound * PATIENCE_SHARE).clip(*PATIENCE_STEPS))
        self.trials += 1
        self.trial_start.assign(steps)
        self._start_trial()

    def _start_trial(self) -> None:
        for tensor in self.trial.state_dict().values():
            tensor.assign(0)

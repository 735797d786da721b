"""The distributions over coded actions that a policy network's outputs stand for. All are batch first."""

import math

from pocketautograd import Generator, Tensor, where
from pocketrl.spaces import actions

LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


class Categorical:
    """One choice from logits [n, choices], or several from [n, parts, choices]."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits
        self.log_probs = logits.log_softmax()

    def sample(self, rng: Generator) -> Tensor:
        """A random action."""
        return rng.categorical(self.logits)

    def mode(self) -> Tensor:
        """The likeliest action."""
        return self.logits.argmax(axis=-1)

    def log_prob(self, action: Tensor) -> Tensor:
        """Of each row's action: [n]."""
        return _per_row(self.log_probs.pick(action))

    def entropy(self) -> Tensor:
        """Of each row: [n], in nats."""
        return -_per_row(self.log_probs.exp() * self.log_probs)


class ClippedGaussian:
    """Independent Gaussians [n, k], clipped to the bounds of a Box.

    An action at a bound has the probability of the whole tail beyond it (Fujita and Maeda, 2018). So the gradient is
    that of the unclipped sample on average, though only the action that the environment saw is stored.
    """

    def __init__(self, mean: Tensor, log_std: Tensor, box: actions.Box) -> None:
        self.mean, self.log_std, self.box = mean, log_std, box

    def sample(self, rng: Generator) -> Tensor:
        """A random action, not yet clipped."""
        return self.mean + self.log_std.exp() * rng.normal(self.mean.shape)

    def mode(self) -> Tensor:
        """The likeliest action, not yet clipped."""
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        """Of each row's clipped action: [n]."""
        z = (action - self.mean) * (-self.log_std).exp()
        at_high, at_low = action >= self.box.coded_high, action <= self.box.coded_low
        density = -0.5 * z * z - self.log_std - LOG_ROOT_TAU
        tail = _log_tail(where(at_high, z, -z))
        return _per_row(where(at_high & at_low, 0, where(at_high | at_low, tail, density)))

    def entropy(self) -> Tensor:
        """Before clipping, in nats. It is the same for every row."""
        return (self.log_std + 0.5 + LOG_ROOT_TAU).sum()


def _log_tail(z: Tensor) -> Tensor:
    """log P(Z > z) for a standard normal Z, by a logistic fit to P that is within 0.0002 of it."""
    return -(z * (1.5976 + 0.070566 * z * z)).softplus()


def _per_row(x: Tensor) -> Tensor:
    return x if x.ndim == 1 else x.reshape(len(x), -1).sum(axis=1)

"""The distributions over coded actions that a policy network's outputs stand for. All are batch first.

`sample` at a `temperature` below 1 keeps closer to the mode, and above 1 strays further.
"""

import math
from typing import Any, Protocol

import numpy as np

from pocketautograd import Generator, Tensor, concatenate, nn, where
from pocketrl.spaces import actions

LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)
FIRST_LOG_STD = -0.5  # of coded actions, which run from -1 to 1
LOG_STD = (-5.0, 1.0)


class Distribution(Protocol):
    """What an algorithm's policy must offer."""

    def mode(self) -> Tensor:
        """The best actions."""

    def sample(self, rng: Generator, temperature: Tensor | float = 1.0) -> Tensor:
        """Random actions."""


class Categorical:
    """One choice from logits [n, choices], or several from [n, parts, choices]."""

    def __init__(self, logits: Tensor) -> None:
        self.logits, self.log_probs = logits, logits.log_softmax()

    def mode(self) -> Tensor:
        """The likeliest choices: [n], or [n, parts]."""
        return self.logits.argmax(axis=-1)

    def sample(self, rng: Generator, temperature: Tensor | float = 1.0) -> Tensor:
        """Choices drawn with the probabilities raised to the power 1 / `temperature`."""
        if isinstance(temperature, float) and temperature == 1:
            return rng.categorical(self.logits)
        return rng.categorical((self.log_probs / temperature).masked(self.logits > -1e29))

    def log_prob(self, action: Tensor) -> Tensor:
        """Of each row's action: [n]."""
        return _per_row(self.log_probs.pick(action))

    def entropy(self) -> Tensor:
        """Of each row: [n], in nats."""
        return -_per_row(self.log_probs.exp() * self.log_probs)


class Gaussian:
    """Independent Gaussians [n, k]. An action beyond the bounds of its Box is clipped on its way out."""

    def __init__(self, mean: Tensor, std: Tensor | float) -> None:
        self.mean, self.std = mean, std

    def mode(self) -> Tensor:
        """The means [n, k]."""
        return self.mean

    def sample(self, rng: Generator, temperature: Tensor | float = 1.0) -> Tensor:
        """Draws [n, k], with the variance multiplied by `temperature`."""
        return self.mean + self.std * temperature**0.5 * rng.normal(self.mean.shape)


class ClippedGaussian(Gaussian):
    """An action at a bound has the probability of the whole tail beyond it (Fujita and Maeda, 2018).

    So the gradient is that of the unclipped sample on average, though only the applied action is stored.
    """

    def __init__(self, mean: Tensor, log_std: Tensor, box: actions.Box) -> None:
        super().__init__(mean, log_std.exp())
        self.log_std, self.box = log_std, box

    def log_prob(self, action: Tensor) -> Tensor:
        """Of each row's clipped action: [n]."""
        z = (action - self.mean) * (-self.log_std).exp()
        at_high, at_low = action >= self.box.coded_high, action <= self.box.coded_low
        density, beyond = -0.5 * z * z - self.log_std - LOG_ROOT_TAU, where(at_high, z, -z)
        tail = -(beyond * (1.5976 + 0.070566 * beyond * beyond)).softplus()  # a logistic fit, within 0.0002
        return _per_row(where(at_high & at_low, 0, where(at_high | at_low, tail, density)))

    def entropy(self) -> Tensor:
        """Before clipping, in nats. It is the same for every row."""
        return (self.log_std + 0.5 + LOG_ROOT_TAU).sum()


class SquashedGaussian:
    """The tanh of independent Gaussians [n, k]."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def mode(self) -> Tensor:
        """The tanh of the means [n, k]."""
        return self.mean.tanh()

    def sample(self, rng: Generator, temperature: Tensor | float = 1.0) -> Tensor:
        """Draws [n, k], with the variance before the tanh multiplied by `temperature`."""
        return Gaussian(self.mean, self.log_std.exp()).sample(rng, temperature).tanh()

    def sample_with_log_prob(self, rng: Generator) -> tuple[Tensor, Tensor]:
        """Actions [n, k] and their log-densities [n]. Gradients flow through both."""
        noise = rng.normal(self.mean.shape)
        unsquashed = self.mean + self.log_std.exp() * noise
        log_slope = 2 * (math.log(2) - unsquashed - (-2 * unsquashed).softplus())  # log(1 - tanh²), stably
        return unsquashed.tanh(), (-0.5 * noise * noise - self.log_std - LOG_ROOT_TAU - log_slope).sum(axis=1)


class Joint:
    """Independent choices and quantities, side by side as `actions.Mixed` codes them."""

    def __init__(self, choices: Categorical, quantities: ClippedGaussian, mixed: actions.Mixed) -> None:
        self.choices, self.quantities, self._mixed = choices, quantities, mixed

    def mode(self) -> Tensor:
        return concatenate([self.choices.mode().astype(np.float32), self.quantities.mode()], axis=1)

    def sample(self, rng: Generator, temperature: Tensor | float = 1.0) -> Tensor:
        chosen = self.choices.sample(rng, temperature).astype(np.float32)
        return concatenate([chosen, self.quantities.sample(rng, temperature)], axis=1)

    def log_prob(self, action: Tensor) -> Tensor:
        """Of each row's action: [n]."""
        chosen, amounts = self._mixed.apart(action)
        return self.choices.log_prob(chosen) + self.quantities.log_prob(amounts)

    def entropy(self) -> Tensor:
        """Of each row: [n], in nats."""
        return self.choices.entropy() + self.quantities.entropy()


def first_log_std(space: actions.Actions) -> Tensor | None:
    """The parameter that `stochastic_policy` needs, if any of the actions are quantities."""
    return None if space.box is None else nn.Parameter(np.full(space.box.shape, FIRST_LOG_STD, np.float32))


def stochastic_policy(
    outputs: Tensor, log_std: Tensor | None, space: actions.Actions, mask: Tensor | None
) -> Categorical | ClippedGaussian | Joint:
    """The distribution whose logits, and then means, are `outputs` [n, outputs]."""
    width, parts = space.mask_width, list[Any]()
    if width:
        logits, choices = outputs[:, :width].masked(mask), getattr(space, "choices", space)
        parts.append(
            Categorical(choices.split(logits, -1e30) if isinstance(choices, actions.MultiDiscrete) else logits)
        )
    if (box := space.box) is not None and log_std is not None:
        # Once rounded, a Gaussian much narrower than one step would no longer have the density that it claims.
        least = np.float32(np.where(box.whole, np.log(0.5 / box.radius), LOG_STD[0]))
        parts.append(ClippedGaussian(outputs[:, width:], log_std.clip(least, LOG_STD[1]), box))
    return Joint(parts[0], parts[1], space) if isinstance(space, actions.Mixed) else parts[0]


def _per_row(x: Tensor) -> Tensor:
    return x if x.ndim == 1 else x.reshape(len(x), -1).sum(axis=1)

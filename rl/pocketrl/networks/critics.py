"""A critic with batch normalisation, which needs no target network (CrossQ; Bhatt et al., 2024)."""

import math
from itertools import pairwise

import numpy as np

from pocketautograd import Tensor, nn, ones, zeros
from pocketrl.networks.encoders import Encoder
from pocketrl.settings import Settings

MOMENTUM = 0.01
EPSILON = 1e-3


class BatchNorm(nn.Module):
    """Standardises each column: by the batch itself while it is `fitting`, and otherwise by running statistics."""

    def __init__(self, units: int) -> None:
        self.weight, self.bias = nn.Parameter(np.ones(units, np.float32)), nn.Parameter(np.zeros(units, np.float32))
        self.mean, self.variance = zeros(units), ones(units)

    def forward(self, x: Tensor, fitting: bool) -> Tensor:
        mean = x.mean(axis=0) if fitting else self.mean
        centred = x - mean
        variance = (centred * centred).mean(axis=0) if fitting else self.variance
        if fitting:
            self.mean += MOMENTUM * (mean.detach() - self.mean)
            self.variance += MOMENTUM * (variance.detach() - self.variance)
        return centred * (self.weight / (variance + EPSILON).sqrt()) + self.bias


class BatchNormCritic(nn.Module):
    """From features [n, inputs] and actions [n, actions] to values [n].

    The action has its own first weights, so that the actor's gradient costs nothing for the features.
    """

    def __init__(self, settings: Settings, encoder: Encoder | None, inputs: int, actions: int, seed: int) -> None:
        rng, sizes = np.random.default_rng(seed), [*settings.hidden, 1]
        self.encoder, inputs = encoder, inputs if encoder is None else encoder.outputs
        self.state, self.action = (
            nn.Linear(size, sizes[0], bias, seed=rng, gain=math.sqrt(size / (inputs + actions)))
            for size, bias in ((inputs, True), (actions, False))
        )
        self.layers = [nn.Linear(n, m, seed=rng) for n, m in pairwise(sizes)]
        self.norms, self.activation = list(map(BatchNorm, settings.hidden)), nn.ACTIVATIONS[settings.activation]

    def forward(self, obs: Tensor, action: Tensor, fitting: bool = False) -> Tensor:
        x: Tensor = self.state(obs if self.encoder is None else self.encoder(obs)) + self.action(action)
        for norm, layer in zip(self.norms, self.layers, strict=True):
            x = layer(self.activation(norm(x, fitting)))
        return x.squeeze(1)

"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature."""

import math
from copy import deepcopy

from pocketautograd import Tensor, concatenate, minimum, nn, no_grad, optim
from pocketrl.agents.distributions import LOG_ROOT_TAU
from pocketrl.agents.off_policy import OffPolicy
from pocketrl.learner import Choice
from pocketrl.memory.replay import Batch
from pocketrl.settings import SACSettings
from pocketrl.state import blend

LOG_STD = (-10.0, 2.0)
FIRST_TEMPERATURE = 0.1  # in typical rewards per nat


class Critics(nn.Module):
    """Two estimates of an action's value. Taking the lower offsets the actor's pull toward their errors."""

    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        self.first, self.second = first, second

    def both(self, features: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Each critic's values [n]."""
        pair = concatenate([features, action], axis=1)
        return self.first(pair).squeeze(1), self.second(pair).squeeze(1)

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        return minimum(*self.both(features, action))


class SAC(OffPolicy):
    """Learns bounded Box actions from replayed experience, in few steps."""

    name = "sac"
    accepts = ("Box",)
    settings: SACSettings

    def build(self) -> None:
        super().build()
        size = self.actions.outputs
        self.set_network(2 * size, output_gain=0.1)
        self.critics = Critics(*(self.make_network(self.observations.inputs + size, 1) for _ in range(2)))
        self.targets = deepcopy(self.critics)
        self.log_temperature = Tensor(math.log(FIRST_TEMPERATURE), requires_grad=True)
        self.actor_optimizer = optim.Adam([*self.network.parameters(), self.log_temperature])
        self.critic_optimizer = optim.Adam(self.critics.parameters())

    def sample(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [n, k], a Gaussian squashed by tanh, and their log-densities [n]. Gradients flow through both."""
        outputs, size = self.network(features), self.actions.outputs
        mean, log_std = outputs[:, :size], outputs[:, size:].clip(*LOG_STD)
        noise = self.rng.normal(mean.shape)
        unsquashed = mean + log_std.exp() * noise
        log_slope = 2 * (math.log(2) - unsquashed - (-2 * unsquashed).softplus())  # log(1 - tanh²), stably
        return unsquashed.tanh(), (-0.5 * noise * noise - log_std - LOG_ROOT_TAU - log_slope).sum(axis=1)

    def choose(self, obs: Tensor, mask: Tensor | None) -> Choice:
        with no_grad():
            action, _ = self.sample(self.features(obs))
        return Choice(self.decoded(action))

    def critic_loss(self, batch: Batch, features: Tensor) -> Tensor:
        """The error against the soft Bellman target."""
        with no_grad():
            following = self.features(batch.next_obs)
            action, log_prob = self.sample(following)
            soft_value = self.targets(following, action) - self.log_temperature.exp() * log_prob
            target = batch.reward + batch.discount * soft_value
        first, second = self.critics.both(features, batch.action)
        return 0.5 * (nn.mse(first, target) + nn.mse(second, target))

    def actor_loss(self, features: Tensor) -> Tensor:
        """The actor seeks value and entropy; the temperature rises while the entropy is below its target."""
        action, log_prob = self.sample(features)
        actor = (self.log_temperature.detach().exp() * log_prob - self.critics(features, action)).mean()
        shortfall = log_prob.detach().mean() + self.dial.target_entropy * self.actions.outputs
        return actor - self.log_temperature * shortfall

    def improve(self) -> None:
        batch = self.next_batch()
        features = self.features(batch.obs)
        loss = self.critic_loss(batch, features)
        self.descend(loss, self.critic_optimizer)
        self.descend(self.actor_loss(features), self.actor_optimizer)
        blend(self.targets, self.critics, self.dial.tau)
        self.count_update(loss)

    def best_action(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        with no_grad():
            outputs = self.kept.network(self.features(obs, self.kept))
        return self.actions.decode(outputs[:, : self.actions.outputs].tanh())

    def state_values(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        with no_grad():
            action = self.actions.encode(self.best_action(obs, mask))
            return self.critics(self.features(obs), action) * self.brain.unit

"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature."""

import math
from dataclasses import dataclass
from typing import Any

from pocketautograd import Tensor, concatenate, minimum, nn, no_grad
from pocketrl.algorithms.off_policy import OffPolicy, ReplaySettings
from pocketrl.experience.replay import ReplayBatch
from pocketrl.networks.distributions import SquashedGaussian
from pocketrl.settings import setting

LOG_STD = (-10.0, 2.0)
FIRST_TEMPERATURE = 0.1  # in typical rewards per nat


@dataclass(frozen=True, kw_only=True)
class SACSettings(ReplaySettings):
    """The settings of `SAC`."""

    lr: float = 2e-3
    batch_size: int = 128
    tau: float = setting(0.01, "How far the target critics move toward the critics at each update.", high=1, live=True)
    target_entropy: float = setting(-1.0, "The entropy to hold, in nats per action dimension.", -100, 1, live=True)


class SACAlgorithm(OffPolicy):
    """Learns bounded Box actions from replayed experience, in few steps."""

    Settings = SACSettings
    accepts, default_steps = ("Box",), 20_000

    def build(self) -> None:
        self.network = self.make_network(self.inputs, 2 * self.actions.outputs, output_gain=0.1)
        self.critics = [self.make_network(self.inputs + self.actions.outputs, 1) for _ in range(2)]
        self.targets = self.make_target(self.critics)
        self.log_temperature = nn.Parameter(math.log(FIRST_TEMPERATURE))
        self.actor_optimizer = self.make_optimizer([*self.network.parameters(), self.log_temperature])
        self.critic_optimizer = self.make_optimizer(x for critic in self.critics for x in critic.parameters())

    def members(self) -> dict[str, Any]:
        own = {"critics": self.critics, "targets": self.targets, "log_temperature": self.log_temperature}
        optimizers = {"actor_optimizer": self.actor_optimizer, "critic_optimizer": self.critic_optimizer}
        return super().members() | own | optimizers

    def distribution(self, obs: Tensor, mask: Tensor | None = None) -> SquashedGaussian:
        outputs, size = self.network(obs), self.actions.outputs
        return SquashedGaussian(outputs[:, :size], outputs[:, size:].clip(*LOG_STD))

    def q(self, critics: list[nn.Module], obs: Tensor, action: Tensor) -> list[Tensor]:
        """Each critic's values [n]. Taking the lower offsets the actor's pull toward their errors."""
        pair = concatenate([obs, action], axis=1)
        return [critic(pair).squeeze(1) for critic in critics]

    def critic_loss(self, batch: ReplayBatch) -> Tensor:
        """The error against the soft Bellman target."""
        with no_grad():
            action, log_prob = self.distribution(batch.next_obs).sample_with_log_prob(self.rng)
            soft_value = minimum(*self.q(self.targets, batch.next_obs, action)) - self.log_temperature.exp() * log_prob
            target = batch.reward + batch.discount * soft_value
        first, second = self.q(self.critics, batch.obs, batch.action)
        return 0.5 * (nn.mse(first, target) + nn.mse(second, target))

    def actor_loss(self, obs: Tensor) -> Tensor:
        """The actor seeks value and entropy; the temperature rises while the entropy is below its target."""
        action, log_prob = self.distribution(obs).sample_with_log_prob(self.rng)
        actor = (self.log_temperature.detach().exp() * log_prob - minimum(*self.q(self.critics, obs, action))).mean()
        shortfall = log_prob.detach().mean() + self.settings.target_entropy * self.actions.outputs
        return actor - self.log_temperature * shortfall  # type: ignore[no-any-return]

    def update(self, batch: ReplayBatch) -> Tensor:
        self.gradient_step(loss := self.critic_loss(batch), self.critic_optimizer)
        self.gradient_step(self.actor_loss(batch.obs), self.actor_optimizer)
        self.sync_targets(self.settings.tau)
        return loss

    def value(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return minimum(*self.q(self.critics, obs, self.distribution(obs).mode())) * self.scaling.unit

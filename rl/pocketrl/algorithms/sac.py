"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature."""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

from pocketautograd import Tensor, concatenate, minimum, nn, no_grad, when, zeros
from pocketrl.algorithms.base import CLONED_LOG_STD, CRITIC_WARMUP, derived_seed, faded
from pocketrl.algorithms.off_policy import OffPolicy, ReplaySettings
from pocketrl.errors import SettingError
from pocketrl.experience.demonstrations import DemonstrationBatch
from pocketrl.experience.replay import ReplayBatch
from pocketrl.networks import factory
from pocketrl.networks.critics import BatchNormCritic
from pocketrl.networks.distributions import SquashedGaussian
from pocketrl.networks.noise import PinkNoise
from pocketrl.settings import setting
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import Observations

LOG_STD = (-10.0, 2.0)
FIRST_NOISE = 2.0  # the pink noise's deviation, before the tanh
CLONED_TEMPERATURE = 0.01  # of the usual first one, whose bonus for dawdling would outweigh a rare reward
FEW_JOINTS = 6  # with more, old actions stray so far from the policy that the rewards of several steps mislead
SMALL_TASK = 11  # inputs and actions together, at most
FOR_ROBOTS = {
    "hidden": (128, 128),
    "layer_norm": True,
    "batch_norm": True,
    "lr": 1e-3,
    "actor_every": 3,
    "target_entropy": -0.5,
    "warmup": 5000,  # an early, confident policy settles for the first gait that it finds, even one on its back
    "initial_temperature": 1.0,
    "explore_steps": 0,
    "emphasize_recent": False,
}


@dataclass(frozen=True, kw_only=True)
class SACSettings(ReplaySettings):
    """The settings of `SAC`."""

    lr: float = 2e-3
    batch_size: int = 128
    tau: float = setting(0.01, "How far the target critics move toward the critics at each update.", high=1, live=True)
    target_entropy: float = setting(-1.0, "The entropy to hold, in nats per action dimension.", -100, 1, live=True)
    initial_temperature: float = setting(0.1, "The entropy's first weight, in typical rewards per nat.", 1e-6, 1e6)
    batch_norm: bool = setting(False, "Normalise the critics by the batch, in place of targets and tau (CrossQ).")
    emphasize_recent: bool = setting(True, "Replay recent transitions more often, so as to follow a changing world.")
    actor_every: int = setting(1, "Updates of the critics for each one of the actor.", 1)
    explore_steps: int = setting(10_000, "Steps over which extra noise, correlated in time, fades away.", live=True)


class SACAlgorithm(OffPolicy):
    """Learns bounded Box actions from replayed experience, in few steps."""

    Settings = SACSettings
    accepts, default_steps = ("Box",), 20_000
    figures: ClassVar[tuple[str, ...]] = ("mean_q", "entropy", "temperature")
    loaded_actor: nn.Module | None = None  # as it was in a policy-only file

    @classmethod
    def defaults(cls, observations: Observations, actions: Actions, given: Any) -> dict[str, Any]:
        robot = FOR_ROBOTS | {"n_step": 3 if actions.outputs <= FEW_JOINTS else 1}
        large = observations.inputs + actions.outputs > SMALL_TASK
        return (robot if large else {}) | super().defaults(observations, actions, given)

    @classmethod
    def imitation_defaults(cls, actions: Actions) -> dict[str, Any]:
        """A rare reward must reach the first steps before the pull of the recording fades (Vecerik et al., 2017)."""
        return {"n_step": 3} if actions.outputs <= FEW_JOINTS else {}

    def build(self) -> None:
        self.network = self.make_network(self.inputs, 2 * self.actions.outputs, output_gain=0.1)
        self.critics = [self._make_critic(number) for number in range(2)]
        self.targets = [] if self.settings.batch_norm else self.make_target(self.critics)
        self.log_temperature = nn.Parameter(math.log(self.settings.initial_temperature))
        self._pink_noise = PinkNoise(self._seed)
        self.actor_optimizer = self.make_optimizer([*self.network.parameters(), self.log_temperature])
        self.critic_optimizer = self.make_optimizer(x for critic in self.critics for x in critic.parameters())
        if self.settings.batch_norm:  # with no target to hold it back, momentum overshoots
            self.actor_optimizer.betas = self.critic_optimizer.betas = (0.5, 0.999)

    def _make_critic(self, number: int) -> nn.Module:
        if not self.settings.batch_norm:
            return self.make_network(self.inputs + self.actions.outputs, 1)
        if self._factory is not None:
            raise SettingError("batch_norm is for the standard critics; leave it out with network=.")
        seed = derived_seed(self._seed, "critic", number)
        encoder = factory.encoder(self.settings, self.blocks, self.inputs, seed)
        return BatchNormCritic(self.settings, encoder, self.inputs, self.actions.outputs, seed)

    def members(self) -> dict[str, Any]:
        own = {"critics": self.critics, "targets": self.targets, "log_temperature": self.log_temperature}
        optimizers = {"actor_optimizer": self.actor_optimizer, "critic_optimizer": self.critic_optimizer}
        return super().members() | own | optimizers | {"loaded_actor": self.loaded_actor}

    def distribution(self, obs: Tensor, mask: Tensor | None = None) -> SquashedGaussian:
        outputs, size = self.network(obs), self.actions.outputs
        return SquashedGaussian(outputs[:, :size], outputs[:, size:].clip(*LOG_STD))

    def explore(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """A draw from the policy. Its white noise alone would dither on the spot, so at first pink noise is added."""
        policy, share = self.distribution(obs), self.exploration_decay()
        drift = zeros(policy.mean.shape)
        when(share > 0, lambda: drift.assign(self._pink_noise(self.steps // len(obs), drift.shape)))
        return SquashedGaussian(policy.mean + FIRST_NOISE * share * drift, policy.log_std).sample(self.rng)

    def q(self, critics: list[nn.Module], obs: Tensor, action: Tensor) -> list[Tensor]:
        """Each critic's values [n]. Taking the lower offsets the actor's pull toward their errors."""
        if self.settings.batch_norm:
            return [critic(obs, action) for critic in critics]
        pair = concatenate([obs, action], axis=1)
        return [critic(pair).squeeze(1) for critic in critics]

    def critic_loss(self, batch: ReplayBatch) -> Tensor:
        """The error against the soft Bellman target."""
        with no_grad():
            action, log_prob = self.distribution(batch.next_obs).sample_with_log_prob(self.rng)
        (first, second), following = self._present_and_next(batch, action)
        with no_grad():
            target = batch.reward + batch.discount * (minimum(*following) - self.log_temperature.exp() * log_prob)
        self.log("mean_q", first.mean() * self.scaling.unit)
        return 0.5 * (nn.mse(first, target) + nn.mse(second, target))

    def _present_and_next(self, batch: ReplayBatch, next_action: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        if not self.settings.batch_norm:
            with no_grad():
                following = self.q(self.targets, batch.next_obs, next_action)
            return self.q(self.critics, batch.obs, batch.action), following
        # In one batch, both kinds of pair are normalised alike.
        pairs, n = (concatenate([batch.obs, batch.next_obs]), concatenate([batch.action, next_action])), len(batch.obs)
        values = [critic(*pairs, fitting=True) for critic in self.critics]
        return [value[:n] for value in values], [value[n:] for value in values]

    def actor_loss(self, obs: Tensor) -> Tensor:
        """The actor seeks value and entropy; the temperature rises while the entropy is below its target."""
        action, log_prob = (policy := self.distribution(obs)).sample_with_log_prob(self.rng)
        actor = (self.log_temperature.detach().exp() * log_prob - minimum(*self.q(self.critics, obs, action))).mean()
        if self.loaded_actor is not None:  # kickstarting (Schmitt et al., 2018), with its earlier self as the teacher
            drift = nn.mse(policy.mode(), self.loaded_actor(obs)[:, : self.actions.outputs].tanh().detach())
            actor = actor + self.settings.imitation_weight * faded(self.updates, CRITIC_WARMUP) * drift
        self.log("entropy", -log_prob.mean())
        self.log("temperature", self.log_temperature.exp())
        shortfall = log_prob.detach().mean() + self.settings.target_entropy * self.actions.outputs
        return actor - self.log_temperature * shortfall  # type: ignore[no-any-return]

    def update(self, batch: ReplayBatch) -> Tensor:
        self.gradient_step(loss := self.critic_loss(batch), self.critic_optimizer)

        def improve_actor() -> None:
            self.gradient_step(self.actor_loss(batch.obs), self.actor_optimizer)

        every = self.settings.actor_every
        improve_actor() if every == 1 else when(self.updates % every == 0, improve_actor)
        self.sync_targets(self.settings.tau)
        return loss

    def pretraining_loss(self, batch: DemonstrationBatch, returns: Tensor) -> Tensor:
        spread = self.network(batch.obs)[:, self.actions.outputs :] - CLONED_LOG_STD
        return self.imitation_loss(batch) + (spread * spread).mean()

    def start_cloning(self) -> None:
        super().start_cloning()
        self.log_temperature.assign(self.log_temperature.detach() + math.log(CLONED_TEMPERATURE))

    def anchor_policy(self, anchored: bool = True) -> None:
        self.loaded_actor = deepcopy(self.network).eval() if anchored else None
        for parameter in self.loaded_actor.parameters() if self.loaded_actor else ():
            parameter.requires_grad = False

    def value(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return minimum(*self.q(self.critics, obs, self.distribution(obs).mode())) * self.scaling.unit

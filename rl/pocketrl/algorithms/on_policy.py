"""What REINFORCE and PPO share: a stochastic policy, a critic, and fresh rollouts."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pocketautograd import Tensor, maximum, nn, no_grad, when, where
from pocketrl import limits
from pocketrl.algorithms.base import IMITATION_HALFLIFE, IMITATION_WEIGHT, Algorithm, derived_seed
from pocketrl.experience.demonstrations import DemonstrationBatch
from pocketrl.experience.rollout import Rollout, RolloutBatch, SequenceRollout
from pocketrl.experience.table import transition_columns
from pocketrl.experience.transitions import Streams, Transitions
from pocketrl.networks import factory
from pocketrl.networks.distributions import Categorical, ClippedGaussian, Joint, first_log_std, stochastic_policy
from pocketrl.networks.memory import Recurrent
from pocketrl.settings import Settings, setting
from pocketrl.spaces.scaling import Moments

EARLY_ENTROPY = 25  # times the setting: without it, a policy settles on avoiding harm before it has seen any reward
MEMORY_SPAN = 100  # steps: the longest that a new GRU's units remember
# Players that chase each other's best reply go round in circles. With short steps and a lasting bonus for entropy, they
# settle near an equilibrium (Sokota et al., 2023).
LASTING_ENTROPY = {"choice_entropy": 0.24, "explore_steps": 0}


@dataclass(frozen=True, kw_only=True)
class RolloutSettings(Settings):
    """What the algorithms that learn from fresh rollouts share."""

    max_grad_norm: float = 1.0
    rollout_steps: int | None = setting(
        None, "Steps per environment between updates. Default: 2,048 (PPO) or 512 shared among them.", 1, 2**30
    )
    entropy: float = setting(0.01, "Weight of the bonus for keeping actions varied.", live=True)
    explore_steps: int = setting(
        100_000, "For discrete actions, steps over which entropy falls from 25 times itself.", live=True
    )
    choice_entropy: float = setting(0.0, "For discrete actions, a further weight of that bonus, which never fades.")
    value_weight: float = setting(0.5, "Weight of the value error in the loss.", live=True)
    recurrent: bool = setting(False, "Remember each episode with a GRU, of as many units as the first hidden layer.")
    sequence_steps: int = setting(128, "If recurrent, the steps that a gradient reaches back.", 1, 2**16)
    imitation_weight: float = setting(1.0, IMITATION_WEIGHT, live=True)
    imitation_halflife: int = setting(20_000, IMITATION_HALFLIFE, 1, live=True)


class OnPolicy(Algorithm):
    """An actor and a critic that learn from `RolloutBatch`es, whose advantages and targets are standardised.

    A subclass need only write `objective`. Its settings may add `batch_size`, `epochs` and `gae_lambda`.
    """

    Settings = RolloutSettings
    accepts = ("Discrete", "MultiDiscrete", "Box", "unbounded Box", "Mixed")
    figures: ClassVar[tuple[str, ...]] = ("entropy", "value_loss", "explained_variance")
    default_rollout: ClassVar[int] = 2048
    experience: Rollout

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if (settings := self.settings).recurrent:
            seed, units = derived_seed(self._seed, "core"), (*settings.hidden, 64)[0]
            limits.require(
                3 * units * (units + self.inputs),
                limits.PARAMETERS,
                "The GRU would have {} parameters",
                "make hidden smaller",
            )
            front = factory.encoder(settings, self.blocks, self.inputs, seed)
            self.core = Recurrent(self.inputs, units, MEMORY_SPAN, front, np.random.default_rng(seed))
            self.inputs, self.blocks = self.core.outputs, []

    def build(self) -> None:
        self.network = self.make_network(self.inputs, self.actions.outputs, output_gain=0.01)
        self.critic, self.returns = self.make_network(self.inputs, 1), Moments(())
        self.log_std = first_log_std(self.actions)
        parameters = [
            *self.network.parameters(),
            *self.critic.parameters(),
            *(self.core.parameters() if self.core else ()),
        ]
        if self.log_std is not None:
            parameters.append(self.log_std)
        self.optimizer = self.make_optimizer(parameters)

    def members(self) -> dict[str, Any]:
        own = {"log_std": self.log_std, "critic": self.critic, "returns": self.returns, "optimizer": self.optimizer}
        return super().members() | own

    def distribution(self, obs: Tensor, mask: Tensor | None) -> Categorical | ClippedGaussian | Joint:
        return stochastic_policy(self.network(obs), self.log_std, self.actions, mask)

    def objective(self, log_prob: Tensor, batch: RolloutBatch) -> Tensor:
        """What the actor climbs [n], given the present log-probabilities of the batch's actions."""
        raise NotImplementedError(f"{type(self).__name__} needs an objective method")

    def loss(self, batch: RolloutBatch) -> Tensor:
        """The critic's error, less the actor's objective and its bonus for entropy."""
        policy, settings = self.distribution(batch.obs, batch.mask), self.settings
        objective = self.objective(policy.log_prob(batch.action), batch).mean()
        error = nn.mse(self.critic(batch.obs).squeeze(1), batch.target)
        self.log("entropy", entropy := policy.entropy().mean())
        self.log("value_loss", error)
        if isinstance(choices := getattr(policy, "choices", policy), Categorical):
            entropy = entropy + choices.entropy().mean() * ((EARLY_ENTROPY - 1) * self.exploration_decay())
            if settings.choice_entropy:
                objective = objective + choices.entropy().mean() * settings.choice_entropy
        return -objective + error * settings.value_weight - entropy * settings.entropy  # type: ignore[no-any-return]

    def update(self, batch: RolloutBatch) -> Tensor:
        self.gradient_step(loss := self.loss(batch), self.optimizer)
        return loss

    def value(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return self.critic(obs).squeeze(1) * self._return_scale() + self.returns.mean.astype(np.float32)

    def pretraining_loss(self, batch: DemonstrationBatch, returns: Tensor) -> Tensor:
        error = (self.value(batch.obs, batch.mask) - returns) / self._return_scale()
        return self.imitation_loss(batch) + (error * error).mean() * self.settings.value_weight  # type: ignore[no-any-return]

    def scale_to(self, returns: Tensor) -> None:
        super().scale_to(returns)
        if self._normalize:
            self.returns.add(returns - self.returns.mean, len(returns))

    def make_experience(self, streams: int) -> Rollout:
        capacity = streams * (self.settings.rollout_steps or max(self.default_rollout // streams, 8))
        form = capacity, transition_columns(self.actions, "mask"), self.packing
        rollout = SequenceRollout(*form, self.core.units, self.settings.sequence_steps) if self.core else Rollout(*form)
        rollout.batch_size = min(getattr(self.settings, "batch_size", capacity), capacity)
        rollout.epochs = getattr(self.settings, "epochs", 1)
        return rollout

    def log_prob(self, obs: Tensor, mask: Tensor | None, action: Tensor) -> Tensor:
        return self.distribution(obs, mask).log_prob(action)

    def store(self, step: Transitions, streams: Streams) -> None:
        if step.log_prob is None:
            step = step._replace(log_prob=self.log_prob(self.features(step.obs, step.state), step.mask, step.action))
        super().store(step, streams)

    def due(self) -> Tensor:
        return self.experience.remaining()

    def improve(self) -> Tensor:
        when(self.experience.cursor == 0, self._estimate)
        batch = self.experience.minibatch(self.rng)
        loss = self.update(batch._replace(obs=self.features(batch.obs, batch.state, batch.restart)))
        self.experience.advance()
        return loss

    @no_grad()
    def _estimate(self) -> None:
        """Give the full rollout its value targets and advantages."""
        rollout, gae_lambda = self.experience, getattr(self.settings, "gae_lambda", 1.0)
        rollout["reward"].assign(self.limited(rollout["reward"]))
        rollout.estimate(self._stored_value, self.settings.gamma, gae_lambda)
        advantage = rollout["advantage"][1:].astype(np.float64)  # whose squares may be beyond float32
        spread = rollout["target"][1:].astype(np.float64).std()
        self.log("explained_variance", 1 - (advantage.std() / spread) ** 2, rate=1)
        rollout["advantage"][1:] = (advantage - advantage.mean()) / (advantage.std() + 1e-300)
        if self._normalize:
            self.returns.add(rollout["target"][1:].astype(np.float64) - self.returns.mean, rollout.capacity)
            rollout["target"].assign((rollout["target"] - self.returns.mean.astype(np.float32)) / self._return_scale())
        self._rescale()

    def _stored_value(self, rows: Tensor, name: str) -> Tensor:
        rollout, state = self.experience, self.experience["state"][rows] if self.core else None
        if self.core and name == "next_obs":
            state = self.features(rollout.observations("obs", rows), state)[:, -self.core.units :]
        return self.value(self.features(rollout.observations(name, rows), state), None)

    def _return_scale(self) -> Tensor:
        spread = maximum(self.returns.variance.sqrt() + 1e-6 * self.returns.mean.abs(), 1e-30)
        return where(self.returns.count > 0, spread, 1).astype(np.float32)

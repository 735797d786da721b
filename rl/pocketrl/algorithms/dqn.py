"""Deep Q-learning (Mnih et al., 2015), with double, n-step, dueling and prioritized variants."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from pocketautograd import Tensor, arange, nn, no_grad, ones, when, where
from pocketrl.algorithms.off_policy import OffPolicy, ReplaySettings
from pocketrl.experience.demonstrations import DemonstrationBatch
from pocketrl.experience.replay import ReplayBatch
from pocketrl.experience.transitions import Streams, Transitions
from pocketrl.networks.distributions import Categorical
from pocketrl.networks.encoders import BOARD
from pocketrl.settings import setting
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import Observations

# Errors beyond this many typical rewards pull no harder. A lower bound, here or on the gradient's length, makes light
# of the rare ending that costs a whole return, and a solved task is then lost again and again.
HUBER = 100.0
MARGIN = 0.1  # typical returns, by which a demonstrated action is to beat the others
RETURNS_WEIGHT = 0.5  # beside the margin, since one episode's return is a noisy target
FOR_IMAGES = {
    "batch_size": 32,
    "train_every": 4,
    "lr": 5e-4,
    "lr_halflife": 500_000,
    "explore_steps": 50_000,
    "target_every": 250,
}
FOR_BOARDS = {"train_every": 8, "prioritized": True}  # whose steps are cheap beside an update


@dataclass(frozen=True, kw_only=True)
class DQNSettings(ReplaySettings):
    """The settings of `DQN`."""

    layer_norm: bool = True
    lr_halflife: int = 100_000
    max_grad_norm: float = 1000.0
    train_every: int = 2
    n_step: int = 3
    imitation_weight: float = 0.1
    explore_steps: int = setting(20_000, "Steps over which epsilon falls from 1 to epsilon_end.", live=True)
    epsilon_end: float = setting(0.02, "The share of random actions from then on.", high=1, live=True)
    explore_temperature: float = setting(
        0.0, "Above 0, the other actions are drawn by softmax(Q / this), not greedily."
    )
    target_every: int = setting(100, "Updates between copies to the target network.", 1, live=True)
    double: bool = setting(True, "Pick the next action by the online network (double DQN).")
    dueling: bool = setting(False, "Learn a state value and action advantages apart.")
    prioritized: bool = setting(False, "Replay surprising transitions more often.")


class DQNAlgorithm(OffPolicy):
    """Learns the value of each Discrete action from replayed experience, and explores by epsilon-greedy."""

    Settings = DQNSettings
    accepts = ("Discrete",)
    figures: ClassVar[tuple[str, ...]] = ("mean_q",)

    @classmethod
    def defaults(cls, observations: Observations, actions: Actions, given: Any) -> dict[str, Any]:
        longest = max(map(max, observations.pictures), default=0)
        own = FOR_IMAGES | (FOR_BOARDS if longest <= BOARD else {}) if longest else {}
        return super().defaults(observations, actions, given) | own

    @classmethod
    def self_play_defaults(cls, given: Any) -> dict[str, Any]:
        """Exploring shows it the positions that other opponents reach."""
        return {"epsilon_end": 0.2, "n_step": 1}

    def build(self) -> None:
        self.network = self.make_network(self.inputs, self.actions.outputs + self.settings.dueling)
        self.target = self.make_target(self.network)
        self.optimizer = self.make_optimizer(self.network.parameters())

    def members(self) -> dict[str, Any]:
        return super().members() | {"target": self.target, "optimizer": self.optimizer}

    def q(self, network: nn.Module, obs: Tensor) -> Tensor:
        """Action values [n, actions], by the online or the target network."""
        outputs = network(obs)
        if not self.settings.dueling:
            return outputs
        value, advantage = outputs[:, :1], outputs[:, 1:]
        return value + advantage - advantage.mean(axis=1, keepdims=True)

    def update(self, batch: ReplayBatch) -> Tensor:
        with no_grad():
            following = self.q(self.target, batch.next_obs)
            judge = self.q(self.network, batch.next_obs) if self.settings.double else following
            target = batch.reward + batch.discount * following.pick(judge.masked(batch.next_mask).argmax(axis=1))
        value = self.q(self.network, batch.obs).pick(batch.action)
        loss: Tensor = (batch.weight * nn.huber(value, target, HUBER, reduction="none")).mean()
        self.gradient_step(loss, self.optimizer)
        self.log("mean_q", value.mean() * self.scaling.unit)
        self.experience.revise(batch, value - target)
        when((self.updates + 1) % self.settings.target_every == 0, self.sync_targets)
        return loss

    def imitation_loss(self, batch: DemonstrationBatch) -> Tensor:
        """The large-margin loss of DQfD (Hester et al., 2018)."""
        q = self.q(self.network, batch.obs)
        taken = batch.action.unsqueeze(1) == arange(self.actions.outputs)
        rivals = where(taken, q, q + MARGIN * batch.typical_return).masked(batch.mask)
        return (rivals.max(axis=1) - q.pick(batch.action)).mean()

    def pretraining_loss(self, batch: DemonstrationBatch, returns: Tensor) -> Tensor:
        value = self.q(self.network, batch.obs).pick(batch.action)
        error = nn.mse(value, returns / self.scaling.unit) / batch.typical_return
        return self.imitation_loss(batch) + RETURNS_WEIGHT * error

    def distribution(self, obs: Tensor, mask: Tensor | None) -> Categorical:
        return Categorical(self.q(self.network, obs).masked(mask))

    def epsilon(self) -> Tensor:
        return self.exploration_decay() * (1 - self.settings.epsilon_end) + self.settings.epsilon_end  # type: ignore[no-any-return]

    def explore(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        random = self.rng.choice(ones((len(obs), self.actions.outputs), bool) if mask is None else mask)
        policy, temperature = self.distribution(obs, mask), self.settings.explore_temperature
        usual = policy.sample(self.rng, temperature) if temperature else policy.mode()
        return where(self.rng.uniform(len(obs)) < self.epsilon(), random, usual)

    def store(self, step: Transitions, streams: Streams) -> None:
        if self.settings.n_step > 1:
            # As in Watkins's Q(λ): the rewards after an exploring move say nothing of the moves before it.
            streams.unlink(step.action != self.distribution(self.features(step.obs), step.mask).mode())
        super().store(step, streams)

    def scores(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        values = self.q(self.network, obs) * self.scaling.unit
        return values if mask is None else where(mask, values, -math.inf)

    def value(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return self.scores(obs, mask).max(axis=1)

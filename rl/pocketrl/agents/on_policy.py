"""What REINFORCE and PPO share: a stochastic policy, a critic, and fresh rollouts."""

from typing import ClassVar

import numpy as np

from pocketautograd import Tensor, nn, no_grad, optim
from pocketrl.agent import Agent
from pocketrl.agents.distributions import Categorical, ClippedGaussian
from pocketrl.learner import Choice
from pocketrl.memory.rollout import Batch, Rollout
from pocketrl.memory.transitions import Streams, Transitions
from pocketrl.scaling import Moments, Scaling
from pocketrl.settings import RolloutSettings, Settings
from pocketrl.spaces.actions import Box, MultiDiscrete

EARLY_ENTROPY = 25  # times the setting: without it, a policy settles on avoiding harm before it has seen any reward
FIRST_LOG_STD = -0.5  # of coded actions, which run from -1 to 1
LOG_STD = (-5.0, 1.0)


class OnPolicy(Agent):
    """An actor and a critic that learn from each rollout and then drop it."""

    accepts = ("Discrete", "MultiDiscrete", "Box", "unbounded Box")
    default_rollout: ClassVar[int]
    settings: RolloutSettings
    memory: Rollout

    def build(self) -> None:
        self.set_network(self.actions.outputs, output_gain=0.01)
        self.critic = self.make_network(self.observations.inputs, 1)
        parameters = [*self.network.parameters(), *self.critic.parameters()]
        if isinstance(self.actions, Box):
            self.log_std = Tensor(np.full(self.actions.shape, FIRST_LOG_STD, np.float32), requires_grad=True)
            parameters.append(self.log_std)
        self.optimizer = optim.Adam(parameters)
        self.returns, self.return_scaling = Moments(()), Scaling(())

    def plan(self, settings: Settings, streams: int) -> tuple[int, int]:
        assert isinstance(settings, RolloutSettings)
        capacity = streams * (settings.rollout_steps or max(self.default_rollout // streams, 8))
        return capacity, min(getattr(settings, "batch_size", capacity), capacity)

    def allocate(self, settings: Settings, capacity: int) -> Rollout:
        return Rollout(capacity, self.observations, self.actions)

    def distribution(self, outputs: Tensor, mask: Tensor | None) -> Categorical | ClippedGaussian:
        """What the actor's `outputs` mean."""
        if isinstance(self.actions, Box):
            return ClippedGaussian(outputs, self.log_std.clip(*LOG_STD), self.actions)
        logits = outputs.masked(mask)
        return Categorical(self.actions.split(logits, -1e30) if isinstance(self.actions, MultiDiscrete) else logits)

    def choose(self, obs: Tensor, mask: Tensor | None) -> Choice:
        with no_grad():
            policy = self.distribution(self.network(self.features(obs)), mask)
            action = self.decoded(policy.sample(self.rng))
            return Choice(action, policy.log_prob(self.actions.encode(action)))

    def remember(self, step: Transitions, streams: Streams) -> None:
        if step.log_prob is None:
            with no_grad():
                policy = self.distribution(self.network(self.features(step.obs)), step.mask)
                step = step._replace(log_prob=policy.log_prob(self.actions.encode(step.action)))
        self.memory.add(step, streams)

    def estimate(self, trust: Tensor | float) -> None:
        """Give the full rollout its value targets and standardised advantages, with λ = `trust`."""
        memory = self.memory
        memory.estimate(lambda obs: self.state_values(obs, None), self.dial.gamma, trust)
        advantage = memory.advantage[1:]
        memory.advantage[1:] = (advantage - advantage.mean()) / (advantage.std() + 1e-12)
        if self.settings.normalize:
            self.returns.add(memory.target[1:])
            self.returns.standardise(self.return_scaling)
            memory.target.assign(self.return_scaling(memory.target))

    def loss(self, batch: Batch) -> Tensor:
        """The critic's error, less the actor's gain and its bonus for entropy."""
        features = self.features(batch.obs)
        policy = self.distribution(self.network(features), batch.mask)
        gain = self.gain(policy.log_prob(batch.action), batch).mean()
        error = nn.mse(self.critic(features).squeeze(1), batch.target)
        bonus = self.dial.entropy * (1 + (EARLY_ENTROPY - 1) * self.youth() if isinstance(policy, Categorical) else 1)
        return self.dial.value_weight * error - gain - bonus * policy.entropy().mean()

    def gain(self, log_prob: Tensor, batch: Batch) -> Tensor:
        """What the actor climbs [n], given the present log-probabilities of the batch's actions."""
        raise NotImplementedError

    def best_action(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return self.actions.decode(self._kept_policy(obs, mask).mode())

    def action_scores(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        policy = self._kept_policy(obs, mask)
        if not isinstance(policy, Categorical):
            return super().action_scores(obs, mask)
        probabilities = policy.log_probs.exp()
        return self.actions.join(probabilities) if isinstance(self.actions, MultiDiscrete) else probabilities

    def state_values(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        with no_grad():
            return self.return_scaling.undo(self.critic(self.features(obs)).squeeze(1))

    def _kept_policy(self, obs: Tensor, mask: Tensor | None) -> Categorical | ClippedGaussian:
        with no_grad():
            return self.distribution(self.kept.network(self.features(obs, self.kept)), mask)

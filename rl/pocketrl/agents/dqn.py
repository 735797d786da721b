"""Deep Q-learning (Mnih et al., 2015), with double, n-step, dueling and prioritized variants."""

import math
from copy import deepcopy

from pocketautograd import Tensor, nn, no_grad, ones, optim, when, where
from pocketrl.agents.off_policy import OffPolicy
from pocketrl.learner import Choice
from pocketrl.memory.replay import Batch
from pocketrl.memory.transitions import Streams, Transitions
from pocketrl.settings import DQNSettings
from pocketrl.state import blend

HUBER = 10.0  # errors beyond this many typical rewards pull no harder


class DQN(OffPolicy):
    """Learns the value of each Discrete action from replayed experience, and explores by epsilon-greedy."""

    name = "dqn"
    accepts = ("Discrete",)
    settings: DQNSettings

    def build(self) -> None:
        super().build()
        self.set_network(self.actions.outputs + self.settings.dueling)
        self.target = deepcopy(self.network)
        self.optimizer = optim.Adam(self.network.parameters())

    def q(self, network: nn.Module, features: Tensor) -> Tensor:
        """Action values [n, actions]."""
        outputs = network(features)
        if not self.settings.dueling:
            return outputs
        value, advantage = outputs[:, :1], outputs[:, 1:]
        return value + advantage - advantage.mean(axis=1, keepdims=True)

    def greedy(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """The coded actions [n] of highest present value."""
        with no_grad():
            return self.q(self.network, self.features(obs)).masked(mask).argmax(axis=1)

    def exploration(self) -> Tensor:
        return self.dial.epsilon_end + (1 - self.dial.epsilon_end) * self.youth()

    def choose(self, obs: Tensor, mask: Tensor | None) -> Choice:
        random = self.rng.choice(ones((len(obs), self.actions.outputs), bool) if mask is None else mask)
        explore = self.rng.uniform(len(obs)) < self.exploration()
        return Choice(self.actions.decode(where(explore, random, self.greedy(obs, mask))))

    def remember(self, step: Transitions, streams: Streams) -> None:
        if self.settings.n_step > 1:
            # As in Watkins's Q(λ): the rewards after an exploring move say nothing of the moves before it.
            streams.unlink(self.actions.encode(step.action) != self.greedy(step.obs, step.mask))
        super().remember(step, streams)

    def targets(self, batch: Batch) -> Tensor:
        """What the values of the batch's actions should be: [n]."""
        with no_grad():
            following = self.features(batch.next_obs)
            values = self.q(self.target, following)
            judge = self.q(self.network, following) if self.settings.double else values
            return batch.reward + batch.discount * values.pick(judge.masked(batch.next_mask).argmax(axis=1))

    def improve(self) -> None:
        batch = self.next_batch()
        target = self.targets(batch)
        value = self.q(self.network, self.features(batch.obs)).pick(batch.action)
        losses = nn.huber(value, target, HUBER, reduction="none")
        loss = (losses if batch.weight is None else batch.weight * losses).mean()
        self.descend(loss, self.optimizer)
        if self.memory.priorities is not None:
            self.memory.priorities.revise(batch.rows, value.detach() - target)
        self.count_update(loss)
        when(self.update_count % self.dial.target_every == 0, lambda: blend(self.target, self.network))

    def best_action(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return self.actions.decode(self._kept_q(obs).masked(mask).argmax(axis=1))

    def action_scores(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        values = self._kept_q(obs) * self.kept.unit
        return values if mask is None else where(mask, values, -math.inf)

    def state_values(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return self.action_scores(obs, mask).max(axis=1)

    def adopt(self) -> None:
        super().adopt()
        blend(self.target, self.network)

    def _kept_q(self, obs: Tensor) -> Tensor:
        with no_grad():
            return self.q(self.kept.network, self.features(obs, self.kept))

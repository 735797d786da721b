"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantage estimation."""

from pocketautograd import Tensor, arange, minimum, when, where
from pocketrl.agents.on_policy import OnPolicy
from pocketrl.memory.rollout import Batch
from pocketrl.settings import PPOSettings

MAX_LOG_RATIO = 20.0  # an action that the policy would never have taken mustn't overflow the ratio


class PPO(OnPolicy):
    """Takes many small steps on each rollout, while the policy stays close to the one that gathered it."""

    name = "ppo"
    default_rollout = 2048
    average_every = 4
    settings: PPOSettings

    @property
    def minibatches(self) -> int:
        """In one epoch. A short last one is filled up from the epoch's start."""
        return -(-self.memory.capacity // self.batch_rows)

    def gain(self, log_prob: Tensor, batch: Batch) -> Tensor:
        ratio = (log_prob - batch.log_prob).clip(None, MAX_LOG_RATIO).exp()
        clipped = ratio.clip(1 - self.dial.clip, 1 + self.dial.clip)
        return minimum(ratio * batch.advantage, clipped * batch.advantage)

    def due(self) -> Tensor:
        left = (self.settings.epochs * self.minibatches - self.memory.cursor).clip(1)
        return where(self.memory.full(), left, 0)

    def improve(self) -> None:
        memory, size = self.memory, self.batch_rows
        turn = memory.cursor % self.minibatches

        def shuffle() -> None:
            memory.order[1:] = self.rng.permutation(memory.capacity) + 1

        when(memory.cursor == 0, lambda: self.estimate(self.dial.gae_lambda))
        when(turn == 0, shuffle)
        places = turn * size + arange(1, size + 1)
        loss = self.loss(memory.batch(memory.order[where(places > memory.capacity, places - memory.capacity, places)]))
        self.descend(loss, self.optimizer)
        self.count_update(loss)
        memory.cursor += 1
        when(memory.cursor >= self.settings.epochs * self.minibatches, memory.clear)

"""REINFORCE (Williams, 1992), with a learned baseline."""

import numpy as np

from pocketautograd import Tensor
from pocketrl.agents.on_policy import OnPolicy
from pocketrl.memory.rollout import Batch
from pocketrl.settings import REINFORCESettings


class REINFORCE(OnPolicy):
    """Makes actions likelier the more their Monte Carlo return beat the baseline: one gradient step per rollout.

    Where a rollout or a time limit cuts an episode short, the baseline stands in for the rest of it.
    """

    name = "reinforce"
    default_rollout = 512
    settings: REINFORCESettings

    def gain(self, log_prob: Tensor, batch: Batch) -> Tensor:
        return log_prob * batch.advantage

    def due(self) -> Tensor:
        return self.memory.full().astype(np.int64)

    def improve(self) -> None:
        self.estimate(trust=1.0)
        loss = self.loss(self.memory.batch(slice(1, None)))
        self.descend(loss, self.optimizer)
        self.count_update(loss)
        self.memory.clear()

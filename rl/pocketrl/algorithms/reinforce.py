"""REINFORCE (Williams, 1992), with a learned baseline."""

from dataclasses import dataclass
from typing import Any

from pocketautograd import Tensor
from pocketrl.algorithms.on_policy import LASTING_ENTROPY, OnPolicy, RolloutSettings
from pocketrl.experience.rollout import RolloutBatch


@dataclass(frozen=True, kw_only=True)
class REINFORCESettings(RolloutSettings):
    """The settings of `REINFORCE`."""

    lr: float = 3e-3
    lr_halflife: int = 1_000_000  # once a task is solved its gradients are noise, which a constant rate would follow


class REINFORCEAlgorithm(OnPolicy):
    """Makes actions likelier the more their Monte Carlo return beat the baseline: one gradient step per rollout.

    Where a rollout or a time limit cuts an episode short, the baseline stands in for the rest of it.
    """

    Settings = REINFORCESettings
    default_rollout, default_steps = 512, 500_000

    @classmethod
    def self_play_defaults(cls, given: Any) -> dict[str, Any]:
        return dict(LASTING_ENTROPY)

    def objective(self, log_prob: Tensor, batch: RolloutBatch) -> Tensor:
        return log_prob * batch.advantage

"""The algorithms, one file each, and all that a user's own is written with."""

from pocketrl.algorithms.base import Algorithm
from pocketrl.algorithms.dqn import DQNAlgorithm, DQNSettings
from pocketrl.algorithms.off_policy import OffPolicy, ReplaySettings
from pocketrl.algorithms.on_policy import OnPolicy, RolloutSettings
from pocketrl.algorithms.ppo import PPOAlgorithm, PPOSettings
from pocketrl.algorithms.reinforce import REINFORCEAlgorithm, REINFORCESettings
from pocketrl.algorithms.sac import SACAlgorithm, SACSettings
from pocketrl.algorithms.stream import StreamAlgorithm, StreamSettings
from pocketrl.experience.demonstrations import DemonstrationBatch
from pocketrl.experience.replay import ReplayBatch
from pocketrl.experience.rollout import RolloutBatch
from pocketrl.networks.distributions import Categorical, ClippedGaussian, Distribution, Gaussian, SquashedGaussian
from pocketrl.settings import setting

__all__ = [
    "Algorithm",
    "Categorical",
    "ClippedGaussian",
    "DQNAlgorithm",
    "DQNSettings",
    "DemonstrationBatch",
    "Distribution",
    "Gaussian",
    "OffPolicy",
    "OnPolicy",
    "PPOAlgorithm",
    "PPOSettings",
    "REINFORCEAlgorithm",
    "REINFORCESettings",
    "ReplayBatch",
    "ReplaySettings",
    "RolloutBatch",
    "RolloutSettings",
    "SACAlgorithm",
    "SACSettings",
    "SquashedGaussian",
    "StreamAlgorithm",
    "StreamSettings",
    "setting",
]

"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantage estimation."""

from dataclasses import dataclass
from typing import Any

from pocketautograd import Tensor, minimum
from pocketrl.algorithms.on_policy import LASTING_ENTROPY, OnPolicy, RolloutSettings
from pocketrl.experience.rollout import RolloutBatch
from pocketrl.settings import setting
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import Observations

MAX_LOG_RATIO = 20.0  # an action that the policy would never have taken mustn't overflow the ratio
SEQUENCES = 4  # in a recurrent minibatch; the steps of one are too alike
FOR_IMAGES = {"activation": "relu", "epochs": 4}
FOR_SELF_PLAY = {"clip": 0.05, "epochs": 4, "gae_lambda": 0.8, "hidden": (128, 128), "activation": "relu"}


@dataclass(frozen=True, kw_only=True)
class PPOSettings(RolloutSettings):
    """The settings of `PPO`."""

    activation: str = "tanh"
    batch_size: int = setting(128, "Transitions in each update.", 1, 2**20)
    epochs: int = setting(10, "Passes over each rollout.", 1, 10_000)
    gae_lambda: float = setting(
        0.95, "From 0, which trusts the critic, to 1, which trusts the rewards.", 0, 1, live=True
    )
    clip: float = setting(0.2, "How far an action's probability ratio may move on one rollout.", live=True)


class PPOAlgorithm(OnPolicy):
    """Takes many small steps on each rollout, while the policy stays close to the one that gathered it."""

    Settings = PPOSettings
    average_every, default_steps = 4, 300_000
    figures = (*OnPolicy.figures, "kl")

    @classmethod
    def defaults(cls, observations: Observations, actions: Actions, given: Any) -> dict[str, Any]:
        sequences = {"batch_size": SEQUENCES * given.sequence_steps} if given.recurrent else {}
        return (
            super().defaults(observations, actions, given) | sequences | (FOR_IMAGES if observations.pictures else {})
        )

    @classmethod
    def self_play_defaults(cls, given: Any) -> dict[str, Any]:
        return LASTING_ENTROPY | FOR_SELF_PLAY | ({} if given.recurrent else {"batch_size": 256})

    def objective(self, log_prob: Tensor, batch: RolloutBatch) -> Tensor:
        ratio = (log_ratio := (log_prob - batch.log_prob).clip(None, MAX_LOG_RATIO)).exp()
        self.log("kl", ratio - 1 - log_ratio)
        clipped = ratio.clip(1 - self.settings.clip, 1 + self.settings.clip)
        return minimum(ratio * batch.advantage, clipped * batch.advantage)

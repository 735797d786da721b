"""What DQN and SAC share: a replay buffer, and an update every so many transitions."""

from dataclasses import dataclass
from typing import Any

from pocketautograd import Tensor, maximum, minimum, when, where
from pocketrl import limits
from pocketrl.algorithms.base import CRITIC_WARMUP, IMITATION_HALFLIFE, IMITATION_WEIGHT, Algorithm
from pocketrl.experience.demonstrations import Demonstrations
from pocketrl.experience.frames import FrameReplay
from pocketrl.experience.replay import BACKLOG, Replay, ReplayBatch
from pocketrl.experience.table import Packing, row_bytes, transition_columns
from pocketrl.experience.transitions import Streams, Transitions
from pocketrl.settings import Settings, setting
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import Observations

DEFAULT_CAPACITY = 200_000
LARGE_FRAME = 256  # bytes
SHARED_MEMORY = 2**30  # bytes
WARMUP_RANDOM = 0.5  # the share of random actions as a critic's warm-up starts


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(Settings):
    """What the algorithms that learn from a replay buffer share."""

    batch_size: int = setting(64, "Transitions in each update.", 1, 2**20)
    buffer_size: int | None = setting(
        None,
        "Transitions kept for replay. Default: 200,000, or what fits in 256 MiB (1 GiB with share_frames).",
        1,
        2**31 - 2,
    )
    share_frames: bool = setting(False, "Store each observation once. By default, where they are large.")
    warmup: int = setting(1000, "Transitions gathered before the first update.", live=True)
    train_every: int = setting(1, "Transitions per update, over all environments.", 1, 2**40, live=True)
    n_step: int = setting(1, "Rewards summed before a target leans on its own estimate.", 1, 32)
    imitation_weight: float = setting(1.0, IMITATION_WEIGHT, live=True)
    imitation_halflife: int = setting(20_000, IMITATION_HALFLIFE, 1, live=True)
    demonstration_share: float = setting(
        0.5, "After imitate, the share of each batch that comes from the recording.", high=1, live=True
    )


class OffPolicy(Algorithm):
    """Learns from `ReplayBatch`es, whose rewards are in units of the typical one, `scaling.unit`."""

    Settings = ReplaySettings
    average_every = 8
    experience: Replay

    @classmethod
    def defaults(cls, observations: Observations, actions: Actions, given: Any) -> dict[str, Any]:
        large = Packing(observations, 1).frame_bytes >= LARGE_FRAME
        return super().defaults(observations, actions, given) | {"share_frames": large}

    def make_experience(self, streams: int) -> Replay:
        settings, packing, columns = self.settings, self.packing, transition_columns(self.actions, "next_mask")
        frames, memory = (
            (1, SHARED_MEMORY) if settings.share_frames else (2 * packing.frames, limits.DEFAULT_MEMORY_BYTES)
        )
        fitting = memory // (row_bytes(columns) + frames * packing.frame_bytes)
        capacity = settings.buffer_size or max(min(DEFAULT_CAPACITY, fitting), streams)
        limits.require(streams, capacity, "There are {} environments", "raise buffer_size")
        prioritized = getattr(settings, "prioritized", False)
        replay = (
            FrameReplay(capacity, columns, packing, streams, prioritized)
            if settings.share_frames
            else Replay(capacity, columns, packing, prioritized)
        )
        replay.batch_size, replay.emphasize_recent = settings.batch_size, getattr(settings, "emphasize_recent", False)
        return replay

    def choose(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        action = self.explore(obs, mask).clone()

        def vary() -> None:  # a trained actor's own actions are too alike to show a new critic what others would do
            random = self.rng.uniform((len(obs), 1)) < WARMUP_RANDOM * (1 - self.updates / self.critic_warmup)
            action.assign(where(random, self.rng.uniform(action.shape, -1.0, 1.0), action))

        if self.actions.kind == "Box":
            when(self.updates < self.critic_warmup, vary)
        return action

    def store(self, step: Transitions, streams: Streams) -> None:
        replay, before = self.experience, self.experience.count.detach()
        super().store(step, streams)
        credit = replay.credit + maximum(replay.count - maximum(before, self.settings.warmup), 0)
        replay.credit.assign(minimum(credit, max(BACKLOG, len(step.reward)) * self.settings.train_every))

    def start_new_critic(self) -> None:
        self.critic_warmup.assign(CRITIC_WARMUP * (self.actions.box is not None))

    def imitation_weight(self, shown: Demonstrations) -> Tensor:
        """In proportion to the values that it is weighed against, as in TD3+BC (Fujimoto and Gu, 2021)."""
        return super().imitation_weight(shown) * shown.typical_return

    def due(self) -> Tensor:
        owed: Tensor = self.experience.credit // self.settings.train_every
        return owed

    def next_batch(self) -> ReplayBatch:
        """Sample for the update that is due."""
        self.experience.credit -= self.settings.train_every
        sampling = self.rng, self.settings.gamma, self.settings.n_step, self.limited
        batch = self.experience.sample(*sampling)
        if (shown := self.demonstrations) is not None:  # symmetric sampling (RLPD; Ball et al., 2023)
            shown.batch_size = self.experience.batch_size
            chosen = shown.in_use & (self.rng.uniform(shown.batch_size) < self.settings.demonstration_share)
            batch = batch.mixed_with(shown.sample(*sampling), chosen)
        obs, next_obs = self.features(batch.obs), self.features(batch.next_obs)
        return batch._replace(obs=obs, next_obs=next_obs, reward=batch.reward / self.scaling.unit)

    def improve(self) -> Tensor:
        self._rescale()
        return self.update(self.next_batch())

    def _rescale(self) -> None:
        super()._rescale()
        if self._normalize:
            self.scaling.unit.assign(self.rewards.unit())

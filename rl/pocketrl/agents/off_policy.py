"""What DQN and SAC share: a replay buffer, and an update every so many transitions."""

from pocketautograd import Tensor, maximum
from pocketrl import limits
from pocketrl.agent import Agent
from pocketrl.memory.replay import Batch, Replay
from pocketrl.memory.transitions import Streams, Transitions
from pocketrl.scaling import Moments
from pocketrl.settings import ReplaySettings, Settings

DEFAULT_CAPACITY = 200_000


class OffPolicy(Agent):
    """An agent that learns values from replayed transitions, in units of the typical reward."""

    settings: ReplaySettings
    memory: Replay
    average_every = 8

    def build(self) -> None:
        self.rewards = Moments(())

    def plan(self, settings: Settings, streams: int) -> tuple[int, int]:
        assert isinstance(settings, ReplaySettings)
        fitting = limits.DEFAULT_MEMORY_BYTES // Replay.row_bytes(self.observations, self.actions)
        capacity = settings.buffer_size or max(min(DEFAULT_CAPACITY, fitting), streams)
        limits.require(streams, capacity, "There are {} environments", "raise buffer_size")
        return capacity, settings.batch_size

    def allocate(self, settings: Settings, capacity: int) -> Replay:
        return Replay(capacity, self.observations, self.actions, getattr(settings, "prioritized", False))

    def remember(self, step: Transitions, streams: Streams) -> None:
        before = self.memory.count.detach()
        self.memory.add(step, streams)
        self.memory.credit += maximum(self.memory.count - maximum(before, self.dial.warmup), 0)
        if self.settings.normalize:
            counted = step.reward != 0  # so that a rare reward is one unit, however rare
            self.rewards.add(step.reward, counted if step.valid is None else counted & step.valid)
            self.brain.unit.assign(self.rewards.magnitude())

    def due(self) -> Tensor:
        return self.memory.credit // self.dial.train_every

    def next_batch(self) -> Batch:
        """Sample for the update that is due."""
        self.memory.credit -= self.dial.train_every
        batch = self.memory.sample(self.rng, self.settings.batch_size, self.dial.gamma, self.settings.n_step)
        return batch._replace(reward=batch.reward / self.brain.unit)

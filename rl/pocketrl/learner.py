"""The tensor side of an agent: choose, record, improve. Every loop, and the exported C, calls just these."""

from __future__ import annotations

import operator
import secrets
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import Space

from pocketautograd import Generator, Tensor, check, loop, maximum, nn, optim, when, where, zeros
from pocketrl import limits, networks
from pocketrl.errors import Diverged, SettingError, UsageError, brief
from pocketrl.keeper import Brain, Keeper
from pocketrl.memory.transitions import Streams, Table, Transitions
from pocketrl.networks import Factory
from pocketrl.scaling import Moments
from pocketrl.settings import Settings
from pocketrl.spaces.actions import actions_of
from pocketrl.spaces.observations import Observations
from pocketrl.state import Dials, Part, blend, counter

RECENT_EPISODES = 20
LR_FLOOR = 0.1
DIVERGED = "training diverged to a NaN or an infinity; try a lower lr"
_TAKERS = {"Discrete": "DQN, PPO or REINFORCE", "Box": "SAC, PPO or REINFORCE"}


class Choice(NamedTuple):
    """Raw actions [n, ...] and, from an on-policy agent, their log-probabilities [n]."""

    action: Tensor
    log_prob: Tensor | None = None


class Learner(Part):
    """The state and tensor functions of an agent. Observations are packed [n, width], and masks [n, actions] or None.

    A subclass writes `build`, `plan`, `allocate`, `choose`, `remember`, `due`, `improve` and `best_action`.
    """

    name: ClassVar[str]
    accepts: ClassVar[tuple[str, ...]]
    average_every: ClassVar[int] = 1  # updates between refreshes of the averaged policy
    settings: Settings
    memory: Table

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        settings: Settings,
        seed: Any,
        network: Factory | None,
    ) -> None:
        self.settings, self.observation_space, self.action_space = settings, observation_space, action_space
        self.observations, self.actions = Observations(observation_space), actions_of(action_space)
        if (demand := self.actions.demand) not in self.accepts:
            batched = " For a vector environment, pass its single_action_space." if demand == "MultiDiscrete" else ""
            raise UsageError(
                f"{self.name.upper()} can't take {demand} actions ({brief(action_space)}); "
                f"use {_TAKERS.get(demand, 'PPO or REINFORCE')}.{batched}"
            )
        self.seed = _checked_seed(seed)
        self.factory, self._networks_made = network, 0
        self.stream_count = self.settings.n_envs
        capacity, self.batch_rows = self._checked_plan(self.settings, self.stream_count)
        self.memory = self.allocate(self.settings, capacity)

        self.dial = Dials(self.settings)
        self.rng = Generator(self.seed)
        self.clock, self.update_count, self.episode_count = counter(), counter(), counter()
        self.exploring_since = counter()
        self.recent_returns = zeros(RECENT_EPISODES, np.float64)
        self.recent_loss = zeros(())
        self.statistics = Moments((self.observations.width,))
        self.build()
        self.keeper = Keeper(self.brain, self.average_every) if self.settings.keep_best else None

    # What a subclass writes

    def build(self) -> None:
        """Make the networks and optimisers."""
        raise NotImplementedError

    def plan(self, settings: Settings, streams: int) -> tuple[int, int]:
        """The transitions to store, and the rows of one update, with that many streams."""
        raise NotImplementedError

    def allocate(self, settings: Settings, capacity: int) -> Table:
        """Make an empty memory."""
        raise NotImplementedError

    def choose(self, obs: Tensor, mask: Tensor | None) -> Choice:
        """Actions to train with, exploration included."""
        raise NotImplementedError

    def remember(self, step: Transitions, streams: Streams) -> None:
        """Put `step` into the memory."""
        raise NotImplementedError

    def due(self) -> Tensor:
        """How many calls of `improve` are owed: an int64 scalar."""
        raise NotImplementedError

    def improve(self) -> None:
        """Learn from one minibatch. Call it only while `due` is above 0."""
        raise NotImplementedError

    def best_action(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """The best known raw actions [n, ...]. It changes nothing and checks nothing."""
        raise NotImplementedError

    def action_scores(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """Q-values or probabilities [n, actions]."""
        raise UsageError("Box actions have no scores; policy() gives the action and values() the state's value.")

    def state_values(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """The discounted return to expect: [n]."""
        raise NotImplementedError

    def exploration(self) -> Tensor | None:
        """The present share of random actions, for an agent that has one."""
        return None

    def youth(self) -> Tensor:
        """Falls from 1 to 0 over the setting `explore_steps`."""
        left = self.dial.explore_steps - (self.clock - self.exploring_since)
        return maximum(left, 0) / maximum(self.dial.explore_steps, 1)

    # Networks

    def make_network(self, inputs: int, outputs: int, output_gain: float = 1.0) -> nn.Module:
        """A new network from [n, inputs] to [n, outputs]: the user's kind if there is one, or else an MLP."""
        self._networks_made += 1
        seed = self.derived_seed("network", self._networks_made)
        if self.factory is not None:
            return networks.custom(self.factory, inputs, outputs, seed)
        return networks.mlp(self.settings, inputs, outputs, seed, output_gain)

    def set_network(self, outputs: int, output_gain: float = 1.0) -> None:
        """Make the network that acts."""
        self.brain = Brain(self.make_network(self.observations.inputs, outputs, output_gain), self.observations.width)

    @property
    def network(self) -> nn.Module:
        """The acting network as it is being trained. Its input is `features(obs)`."""
        return self.brain.network

    @property
    def kept(self) -> Brain:
        """The weights and scaling behind `best_action`."""
        return self.brain if self.keeper is None else self.keeper.shipped

    def features(self, obs: Tensor, brain: Brain | None = None) -> Tensor:
        """The networks' input [n, inputs], scaled as for `brain` or the live one."""
        return self.observations.features(obs, (brain or self.brain).scaling if self.settings.normalize else None)

    def decoded(self, action: Tensor) -> Tensor:
        """Sampled actions as raw ones. No NaN reaches an environment."""
        if action.dtype.kind == "f":
            check(action.isfinite(), DIVERGED, Diverged)
        return self.actions.decode(action)

    # Experience

    def check_state(self, obs: Tensor, mask: Tensor | None) -> None:
        """Stop unless an action can be chosen."""
        self.observations.check(obs)
        if mask is not None:
            check(self.actions.playable(mask), "the mask leaves no legal action", UsageError)

    def checked_best_action(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """`best_action`, unless the state is unfit or the answer would be."""
        self.check_state(obs, mask)
        action = self.best_action(obs, mask)
        if action.dtype.kind == "f":
            check(action.isfinite(), "the observation is so large that the network overflows", UsageError)
        return action

    def check_outcome(self, step: Transitions) -> None:
        """Stop unless what the environment answered can be learned from."""
        check(step.reward.isfinite(), "the reward is NaN or infinite", UsageError)
        self.observations.check(step.next_obs, "next observation")
        if step.next_mask is not None:
            message = "the next mask leaves no legal action, though the episode hasn't terminated"
            check(self.actions.playable(step.next_mask) | step.terminated, message, UsageError)

    def take(self, step: Transitions, streams: Streams) -> None:
        """`record` a step from outside: check all of it first, and cut a stream that doesn't go on where it was."""
        self.check_state(step.obs, step.mask)
        self.actions.check(step.action, step.mask)
        self.check_outcome(step)
        streams.resume(step.obs)
        self.record(step, streams)
        streams.obs.assign(step.next_obs)

    def record(self, step: Transitions, streams: Streams) -> None:
        """Learn of one checked step of each stream."""
        self.remember(step, streams)
        self.clock += len(step.reward) if step.valid is None else step.valid.sum()
        if self.settings.normalize and self.observations.scaled:
            self.statistics.add(step.obs, step.valid)
            self.statistics.standardise(self.brain.scaling)
        done, reward = step.terminated | step.truncated, step.reward
        if step.valid is not None:
            done, reward = done & step.valid, where(step.valid, reward, 0)
        streams.total += reward

        def finish() -> None:
            loop(len(done), lambda i: when(done[i], lambda: self._count_episode(streams.total[i])))
            streams.cut(done)

        when(done.any(), finish)

    def _count_episode(self, episode_return: Tensor) -> None:
        self.recent_returns[self.episode_count % RECENT_EPISODES] = episode_return
        self.episode_count += 1
        if self.keeper is not None:
            self.keeper.score(episode_return, self.clock)
            when(self.keeper.lost, self.explore_again)

    # Updates

    def descend(self, loss: Tensor, optimizer: optim.Optimizer) -> None:
        """One gradient step on `loss`, for the parameters of `optimizer` alone. A NaN stops it before any change."""
        optimizer.zero_grad()
        loss.backward(inputs=optimizer.parameters)
        sound = loss.isfinite()
        if self.settings.max_grad_norm:
            sound = sound & optim.clip_grad_norm(optimizer.parameters, self.settings.max_grad_norm).isfinite()
        check(sound, DIVERGED, Diverged)
        halflife = self.dial.lr_halflife
        optimizer.lr = self.dial.lr * where(halflife > 0, maximum(halflife / (halflife + self.clock), LR_FLOOR), 1)
        optimizer.step()

    def count_update(self, loss: Tensor) -> None:
        """Close an update."""
        self.recent_loss += (loss.detach() - self.recent_loss) * maximum(1 / (self.update_count + 1), 0.02)
        if self.keeper is not None:
            self.keeper.follow(self.update_count)
        self.update_count += 1

    # State

    def state(self) -> dict[str, Tensor]:
        """Every tensor that training changes, live, by name."""
        return self.state_dict()

    def policy_state(self) -> dict[str, Tensor]:
        """The live tensors that `best_action` reads, under the names of their trained counterparts."""
        return {f"brain.{name}": tensor for name, tensor in self.kept.state_dict().items()}

    def adopt(self) -> None:
        """Make every copy of the brain equal the live one, whose weights have been set from outside."""
        if self.keeper is not None:
            blend(self.keeper.average, self.brain)
            self.keeper.restart()

    def explore_again(self) -> None:
        """Tell the agent that its world has changed: it explores as at first, and drops its stored experience."""
        self.exploring_since.assign(self.clock)
        self.memory.clear()
        if self.keeper is not None:
            self.keeper.restart()

    def reshape(self, settings: Settings, streams: int, *, empty: bool = False) -> None:
        """Fit the memory and the keeper to `settings` and that many streams."""
        capacity, rows = self._checked_plan(settings, streams)
        reprioritized = getattr(settings, "prioritized", False) != getattr(self.settings, "prioritized", False)
        if empty or reprioritized or capacity != self.memory.capacity:
            earlier, self.memory = self.memory, self.allocate(settings, capacity)
            self.memory.follow(earlier)
        self.stream_count, self.batch_rows = streams, rows
        if settings.keep_best != (self.keeper is not None):
            self.keeper = Keeper(self.brain, self.average_every) if settings.keep_best else None

    def _checked_plan(self, settings: Settings, streams: int) -> tuple[int, int]:
        """`plan`, unless an update would be too large."""
        capacity, rows = self.plan(settings, streams)
        size = max(rows, streams) * (self.observations.inputs + sum(settings.hidden) + self.actions.outputs)
        limits.require(size, limits.ACTIVATIONS, "One batch would hold {} activations", "make it or hidden smaller")
        return capacity, rows

    def derived_seed(self, purpose: str, *numbers: int) -> int:
        """A seed below 2**31 that is unrelated to those of other purposes, numbers and agent seeds."""
        return int(np.random.SeedSequence([self.seed, *purpose.encode(), *numbers]).generate_state(1)[0] >> 1)


def _checked_seed(seed: Any) -> int:
    if seed is None:
        return secrets.randbits(32)
    if not hasattr(seed, "__index__") or not 0 <= operator.index(seed) < 2**64:
        raise SettingError(f"seed must be a whole number from 0 to 2**64 - 1, not {seed!r}.")
    return operator.index(seed)

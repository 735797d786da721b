"""An algorithm, its experience and its policy, behind the few tensor functions that every loop and export calls."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium import Space

from pocketautograd import (
    Generator,
    Setting,
    Stateful,
    Tensor,
    check,
    full,
    loop,
    maximum,
    nn,
    no_grad,
    when,
    where,
    zeros,
)
from pocketautograd.tree import substituted, tensors_of, walk
from pocketrl import limits
from pocketrl.algorithms.base import DIVERGED, LOG_RATE, TABLES, Algorithm
from pocketrl.edits import Edits
from pocketrl.errors import Diverged, SettingError, UsageError, brief
from pocketrl.experience.table import Table
from pocketrl.experience.transitions import Streams, Transitions, counter
from pocketrl.experience.validation import Validator
from pocketrl.locks import Lock
from pocketrl.networks.average import WeightAverage
from pocketrl.networks.encoders import Encoded
from pocketrl.networks.factory import Factory
from pocketrl.networks.memory import Memory
from pocketrl.settings import Settings, declared
from pocketrl.spaces.actions import actions_of
from pocketrl.spaces.observations import Observations
from pocketrl.validation import number

RECENT_EPISODES = 20
SAMPLING_STREAM = 2  # of random numbers, apart from those of training
_TAKERS = {"Discrete": "DQN, PPO or REINFORCE", "Box": "SAC, PPO or REINFORCE"}


class Learner(Stateful):
    """Observations are packed [n, width], masks are [n, actions] or None, and actions are the space's own numbers."""

    def __init__(
        self,
        kind: type[Algorithm],
        observation_space: Space[Any],
        action_space: Space[Any],
        settings: Settings,
        seed: int,
        network: Factory | None,
    ) -> None:
        self.observations = Observations(observation_space, bool(settings.channels), settings.max_items)
        self.actions = actions_of(action_space)
        if (demand := self.actions.demand) not in kind.accepts:
            batched = " For a vector environment, pass its single_action_space." if demand == "MultiDiscrete" else ""
            raise UsageError(
                f"{kind.__name__.removesuffix('Algorithm')} can't take {demand} actions ({brief(action_space)}); "
                f"use {_TAKERS.get(demand, 'PPO or REINFORCE')}.{batched}"
            )
        seed = number("seed", seed, 0, 2**64 - 1, whole=True)
        self.settings, self.seed, self.factory = settings, seed, network
        self.validator = Validator(self.observations, self.actions)
        self.inner_mask = self.validator.inner_mask
        self.pinned: list[str] = []  # the settings that were asked to have their default values
        self.lost_critic = False  # whether it came from a policy-only file
        self.episodes, self.overshoot, self.recent_loss = counter(), counter(), zeros(())
        self.recent_returns = zeros(RECENT_EPISODES, np.float64)
        self.figures = {name: full((), np.nan) for name in kind.figures}  # which aren't saved or exported
        self.sampler = Generator(seed, SAMPLING_STREAM)

        view = copy.copy(settings)  # the algorithm's, with tensors for the live numbers
        self._live = {name: x.kind for name, x in declared(type(settings)).items() if x.live and x.kind != "bool"}
        for name, value in ((name, getattr(settings, name)) for name in self._live):
            object.__setattr__(view, name, Setting(value) if isinstance(value, float) else Tensor(value))
        with _attributes_read(view) as read:
            self.algorithm = algorithm = kind(self.observations, self.actions, view, seed, network)
            algorithm.build()
        self._fixed = (read | {"channels", "max_items"}) - self._live.keys()
        self.memory = Memory(settings.frames, self.observations.width, algorithm.core.units if algorithm.core else 0)
        self.stream = self.new_streams(1)
        self.streams, algorithm.experience = settings.n_envs, self._experience(settings.n_envs)
        self._acting = self._policy_attributes()
        self.average: WeightAverage | None = None
        self.average = self._new_average()
        self.lock = Lock()
        self.edits = Edits(algorithm, self, self._policy_weights().values(), self.adopt_weights)
        if network is not None or self.edits.own_code:
            self.edits.expect()

    def new_streams(self, n: int) -> Streams:
        """For `n` environments or characters, each at the start of an episode."""
        return Streams(n, self.observations, self.settings.frames, self.memory.width)

    # Acting

    def check_state(self, obs: Tensor, mask: Tensor | None) -> Tensor | None:
        """Stop unless an action can be chosen. Returns the legal actions."""
        return self.validator.check_state(obs, mask)

    def legal(self, obs: Tensor, mask: Tensor | None) -> Tensor | None:
        """`mask`, joined with the one inside the observations, if they have one."""
        return self.inner_mask.joined(obs, mask)

    @no_grad()
    def choose(self, obs: Tensor, mask: Tensor | None, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Checked actions to train with and, from an on-policy algorithm, their log-probabilities.

        `memory` stays as it is, until the step is recorded.
        """
        mask, features = self.check_state(obs, mask), self.perceive(self.algorithm, obs, memory)[0]
        action = self._decoded(self.algorithm.choose(features, mask), len(obs), mask, DIVERGED, Diverged)
        return action, self.algorithm.log_prob(features, mask, self.actions.encode(action))

    @no_grad()
    def best_action(
        self,
        obs: Tensor,
        mask: Tensor | None,
        memory: Tensor | None = None,
        temperature: Tensor | float | None = None,
        rng: Generator | None = None,
    ) -> Tensor:
        """The policy's checked actions: its best, or else drawn at a `temperature`. `memory` takes in `obs`."""
        mask, policy = self.check_state(obs, mask), self.policy()
        features, remembered = self.perceive(policy, obs, memory)
        options = policy.distribution(features, mask)
        coded = options.mode() if temperature is None else options.sample(rng or self.sampler, temperature)
        action = self._decoded(
            coded, len(obs), mask, "the observation is so large that the network overflows", UsageError
        )
        if memory is not None:
            memory.assign(remembered)
        return action

    @no_grad()
    def scores(self, obs: Tensor, mask: Tensor | None, memory: Tensor | None = None) -> Tensor:
        """The policy's Q-values or probabilities [n, actions]."""
        if not self.actions.mask_width:
            raise UsageError("Box actions have no scores; policy() gives the action and values() the state's value.")
        return (policy := self.policy()).scores(self.perceive(policy, obs, memory)[0], self.legal(obs, mask))

    @no_grad()
    def values(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """The discounted returns to expect [n]. A critic goes with the live scaling; DQN has only its policy."""
        if self.actions.mask_width and self.experience.overwrites:
            source = self.policy()
        else:
            message = "A policy-only file, or SAC's imitation, gives no critic, so there are no values until it trains."
            new = (self.algorithm.critic_warmup > 0) & self.experience.overwrites | self.lost_critic
            check((self.algorithm.updates > 0) | ~new, message, UsageError)
            names = [name for name, x in vars(self.algorithm).items() if name not in TABLES and tensors_of(x)]
            source = self._in_eval_mode(names, {})
        return source.value(self.perceive(source, obs, None)[0], self.legal(obs, mask))

    @no_grad()
    def activations(self, obs: Tensor, memory: Tensor | None) -> list[Tensor]:
        """The input of the policy's network, then each layer's output."""
        features, network = self.perceive(policy := self.policy(), obs, memory)[0], policy.network
        return [
            features,
            *(network.activations(features) if isinstance(network, nn.MLP | Encoded) else [network(features)]),
        ]

    def perceive(self, algorithm: Algorithm, obs: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """What the networks of `algorithm` see, and the memory afterwards."""
        if not self.memory.width:
            return algorithm.features(obs), None
        if memory is None:
            raise UsageError(
                "This agent has memory, so one observation isn't enough. For each character, "
                "make `life = agent.episode(learn=False)` as its episode starts, and call life.act(obs)."
            )
        features = algorithm.features(frames := self.memory.stacked(memory, obs), self.memory.state(memory))
        return features, self.memory.after(frames, features[:, -algorithm.core.units :] if algorithm.core else None)

    def policy(self, weights: dict[str, Tensor] | None = None) -> Algorithm:
        """The algorithm as it ships: in `eval` mode, and over the averaged weights if there are any.

        Other `weights` go by the names of `policy_state`.
        """
        if weights is None:
            return self._in_eval_mode(self._acting, self.average.stand_ins if self.average else {})
        return self._in_eval_mode(self._acting, {id(x): weights[name] for name, x in self._policy_tensors().items()})

    def _in_eval_mode(self, names: list[str], stand_ins: dict[int, Tensor]) -> Algorithm:
        view = copy.copy(self.algorithm)
        vars(view).update(copies := substituted({name: vars(view)[name] for name in names}, stand_ins))
        for _, member in walk(copies):
            if isinstance(member, nn.Module):
                member.training = False
        return view

    def _decoded(self, coded: Tensor, n: int, mask: Tensor | None, complaint: str, error: type[Exception]) -> Tensor:
        if coded.shape != (n, *self.actions.shape):
            raise UsageError(f"The algorithm gave actions of shape {coded.shape}, not {(n, *self.actions.shape)}.")
        if coded.dtype.kind == "f":  # no NaN may reach a motor
            check(coded.isfinite(), complaint, error)
        if self.edits.own_code and mask is not None:
            self.actions.check(self.actions.decode(coded), mask)
        return self.actions.decode(coded)

    # Learning

    def check_outcome(self, step: Transitions) -> None:
        """Stop unless what the environment answered can be learned from."""
        self.validator.check_outcome(step)

    def observe(self, step: Transitions, streams: Streams) -> None:
        """`record` a step from outside, once all of it is checked. A jump in a stream's observations cuts its trace."""
        self.validator.check_step(step)
        streams.unlink(streams.jumped(step.obs))
        self.record(step, streams)
        streams.obs.assign(step.next_obs)

    @no_grad()
    def record(self, step: Transitions, streams: Streams) -> None:
        """Store one checked transition from each stream, and count the episodes that end."""
        stored = self.validator.coded(step)
        if (memory := streams.memory) is not None:
            frames, remembered = (
                self.memory.stacked(memory, step.obs),
                self.perceive(self.algorithm, step.obs, memory)[1],
            )
            following = self.memory.following(frames, step.next_obs)
            stored = stored._replace(obs=frames, next_obs=following, state=self.memory.state(memory))
            memory.assign(remembered if step.valid is None else where(step.valid.unsqueeze(1), remembered, memory))
        self.algorithm.store(stored, streams)
        self.algorithm.steps += len(step.reward) if step.valid is None else step.valid.sum()
        done, reward = step.terminated | step.truncated, step.reward
        if step.valid is not None:
            done, reward = done & step.valid, where(step.valid, reward, 0)
        streams.total += reward
        streams.length += 1 if step.valid is None else step.valid

        def count(stream: Tensor) -> None:
            self.recent_returns[self.episodes % RECENT_EPISODES] = streams.total[stream]
            self.episodes += 1

        def finish() -> None:
            loop(len(done), lambda stream: when(done[stream], lambda: count(stream)))
            streams.cut(done)

        when(done.any(), finish)

    def due(self) -> Tensor:
        """How many calls of `improve` are owed: an int64 scalar."""
        return self.algorithm.due()

    def improve(self, *, logging: bool = True) -> None:
        """Learn from one minibatch. Call it only while `due` is above 0."""
        self.algorithm.logged = self.figures if logging else None
        try:
            loss, updates = self.algorithm.improve(), self.algorithm.updates
        finally:
            del self.algorithm.logged
        if not isinstance(loss, Tensor) or loss.shape:
            raise UsageError(f"An algorithm's update must return its loss, a scalar tensor, not {loss!r}.")
        self.recent_loss += (loss.detach() - self.recent_loss) * maximum(1 / (updates + 1), LOG_RATE)
        if self.average is not None:
            self.average.follow(updates, self.algorithm.average_every)
        updates += 1

    def explore_again(self) -> None:
        """Explore as at first, and drop the stored experience and any demonstrations."""
        self.algorithm.exploring_since.assign(self.algorithm.steps)
        self.experience.clear()
        if self.algorithm.demonstrations is not None:
            self.algorithm.demonstrations.in_use.assign(False)

    # State

    @property
    def experience(self) -> Table:
        """The stored transitions."""
        return self.algorithm.experience  # type: ignore[no-any-return]

    @property
    def steps(self) -> int:
        """Transitions seen."""
        return int(self.algorithm.steps.data)

    def members(self) -> dict[str, Any]:
        recent = {"episodes": self.episodes, "recent_returns": self.recent_returns, "recent_loss": self.recent_loss}
        rest = {"overshoot": self.overshoot, "stream": self.stream, "average": self.average}
        own = {name: value for name, value in vars(self.algorithm).items() if name != "settings"}
        return self.algorithm.members() | recent | rest | {"experience": self.experience, "own": own}

    def policy_state(self) -> dict[str, Tensor]:
        """The tensors that `best_action` reads, under the names of their trained counterparts."""
        return self._policy_tensors() if self.average is None else self.average.members()

    def configure(self, changes: dict[str, Any]) -> bool:
        """Change settings, and return whether compiled code is now out of date."""
        old, view = self.settings, self.algorithm.settings
        new = type(old).of(asdict(old) | changes)
        changed = [name for name in declared(type(old)) if getattr(old, name) != getattr(new, name)]
        if fixed := [name for name in changed if name in self._fixed]:
            raise SettingError(f"{fixed[0]} can't change once an agent is made; make a new one.")
        traced = [name for name in changed if name not in self._live]
        vars(view).update({name: getattr(new, name) for name in traced})
        if stale := any(not declared(type(old))[name].live for name in traced):
            try:
                self.resize(new.n_envs if "n_envs" in changed else self.streams)
            except SettingError:
                vars(view).update({name: getattr(old, name) for name in traced})
                raise
        for name in self._live:
            getattr(view, name).assign(getattr(new, name))
        self.settings = new
        if "keep_best" in changed:
            self.average = self._new_average()
        return stale

    def pin(self, names: Iterable[str]) -> None:
        """Note that the user has set these."""
        self.pinned = sorted({*self.pinned, *names} - self.settings.changed())

    def chosen(self) -> set[str]:
        """The settings that the defaults of self-play and of imitation must leave alone."""
        return {*self.pinned, *self.settings.changed()}

    def resize(self, streams: int, *, empty: bool = False) -> None:
        """Fit the experience to the settings and to that many streams. It stays if its tensors keep their shapes."""
        old, new = self.experience, self._experience(streams)
        layouts = [{name: x.shape for name, x in table.state_dict().items()} for table in (old, new)]
        if not empty and layouts[0] == layouts[1]:
            vars(new).update(
                {name: x for name, x in vars(old).items() if name.startswith("_") or not isinstance(x, int)}
            )
        else:
            new.first.assign(old.first + old.count)  # so that no stream's serial number names a row of the new table
        self.streams, self.algorithm.experience = streams, new
        self.stream.cut(empty)

    def adopt_weights(self) -> None:
        """Make the average and the target networks equal the live weights."""
        self.algorithm.sync_targets()
        if self.average is not None:
            self.average.restart()

    def _experience(self, streams: int) -> Table:
        table = self.algorithm.make_experience(streams)
        units = self.algorithm.inputs + sum(self.settings.hidden) + self.actions.outputs
        size = max(table.batch_size, streams) * units
        limits.require(size, limits.ACTIVATIONS, "One batch would hold {} activations", "make it or hidden smaller")
        return table

    def _policy_attributes(self) -> list[str]:
        """The algorithm's attributes that hold what its policy reads."""
        algorithm, width = self.algorithm, self.actions.mask_width
        if not hasattr(algorithm, "network"):
            raise UsageError(f"{type(algorithm).__name__}.build must set self.network, the network that acts.")
        trained = {id(x) for optimizer in algorithm._optimizers for x in optimizer.parameters}
        if algorithm.core and id(algorithm.core.parameters()[0]) not in trained:
            raise UsageError(f"To be recurrent, {type(algorithm).__name__}.build must optimise self.core.parameters().")
        with _attributes_read(algorithm) as read, no_grad():
            algorithm.distribution(zeros((1, algorithm.inputs)), ~zeros((1, width), bool) if width else None)
        read -= {"settings", "rng", "experience"}
        return [
            name
            for name, x in vars(algorithm).items()
            if name in (*read, "network", "scaling", "core") and tensors_of(x)
        ]

    def _policy_tensors(self) -> dict[str, Tensor]:
        read = set(map(id, tensors_of([vars(self.algorithm)[name] for name in self._acting]).values()))
        return {name: x for name, x in tensors_of({**self.members(), "average": None}).items() if id(x) in read}

    def _policy_weights(self) -> dict[str, Tensor]:
        return {name: x for name, x in self._policy_tensors().items() if not name.startswith("scaling.")}

    def _new_average(self) -> WeightAverage | None:
        scaling = tensors_of({"scaling": self.algorithm.scaling})
        return WeightAverage(self._policy_weights(), scaling) if self.settings.keep_best else None


@contextmanager
def _attributes_read(thing: object) -> Iterator[set[str]]:
    """The names of the attributes of `thing` that are read meanwhile."""
    kind, names = type(thing), set[str]()

    def read(self: object, name: str) -> Any:
        names.add(name)
        return kind.__getattribute__(self, name)

    object.__setattr__(thing, "__class__", type(kind.__name__, (kind,), {"__getattribute__": read}))
    try:
        yield names
    finally:
        object.__setattr__(thing, "__class__", kind)

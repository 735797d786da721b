"""What every algorithm is given, and what it must write."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np

from pocketautograd import Generator, Stateful, Tensor, arange, check, maximum, nn, optim, when, where
from pocketrl.errors import Diverged, UsageError
from pocketrl.experience.demonstrations import DemonstrationBatch, Demonstrations
from pocketrl.experience.table import Packing, Table
from pocketrl.experience.transitions import Streams, Transitions, counter
from pocketrl.networks import factory
from pocketrl.networks.average import blend
from pocketrl.networks.distributions import Distribution
from pocketrl.networks.encoders import BOARD
from pocketrl.networks.memory import Recurrent
from pocketrl.settings import Settings
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.features import Features
from pocketrl.spaces.observations import Observations
from pocketrl.spaces.scaling import RewardStatistics

LR_FLOOR = 0.1
LOG_RATE = 0.02  # so that a reported figure is of about the last 50 updates
CRITIC_WARMUP = 10_000  # updates over which a new critic comes to lead a trained actor
ENTRENCHMENT = 1000  # a good policy meets a narrow range of states, and rescaling to that would undo it
CLONED_LOG_STD = -1.5  # of a cloned policy's coded actions, which leaves it a little room to explore
FADED = 30  # halvings, after which a weight is 0, since denormal numbers are slow
IMITATION_WEIGHT = "After imitate, the first weight of the loss that holds the policy to the recording."
IMITATION_HALFLIFE = "Steps in which imitation_weight halves."
TABLES = ("experience", "demonstrations")  # the attributes that hold transitions
DIVERGED = "training diverged to a NaN or an infinity; try a lower lr"


def derived_seed(seed: int, purpose: str, *numbers: int) -> int:
    """A seed below 2**31 that is unrelated to those of other seeds, purposes and numbers."""
    return int(np.random.SeedSequence([seed, *purpose.encode(), *numbers]).generate_state(1)[0] >> 1)


def faded(age: Tensor, halflife: Tensor | int) -> Tensor:
    """1 at `age` 0, and half as much after each `halflife`."""
    halvings = (age / halflife).astype(np.float32)
    return where(halvings < FADED, 0.5**halvings, 0)


class Algorithm(Stateful):
    """Networks and losses, in plain tensor code. `obs` is the networks' input [n, inputs], and actions are coded.

    A subclass of `OffPolicy` or `OnPolicy` writes `build`, `distribution` and `update`. Every tensor, module and
    optimiser in its attributes is saved, in lists, dicts and dataclasses too.
    """

    Settings: ClassVar[type[Settings]]
    accepts: ClassVar[tuple[str, ...]] = ("Discrete", "Box")  # or "MultiDiscrete", "unbounded Box", "Mixed"
    average_every: ClassVar[int] = 1  # updates between refreshes of the policy's averaged weights
    default_steps: ClassVar[int] = 100_000
    figures: ClassVar[tuple[str, ...]] = ()  # the names that it passes to `log`
    network: nn.Module  # the one that acts
    core: Recurrent | None = None
    experience: Any
    demonstrations: Demonstrations | None = None
    logged: Mapping[str, Tensor] | None = None  # the learner's averages, during an update that is reported

    def __init__(
        self, observations: Observations, actions: Actions, settings: Any, seed: int, network: factory.Factory | None
    ) -> None:
        self.observations, self.actions, self._features = observations, actions, Features(observations, settings.frames)
        self.inputs, self.blocks, self.scaling = self._features.inputs, self._features.blocks, self._features.scaling
        self.packing = Packing(observations, settings.frames)
        self.settings, self.rng = settings, Generator(seed)
        self.steps, self.updates, self.exploring_since, self.critic_warmup = (counter() for _ in range(4))
        self.rewards, self._normalize = RewardStatistics(), settings.normalize
        self._seed, self._factory, self._networks_made = seed, network, 0
        self._targets: list[tuple[Any, Any]] = []
        self._optimizers: list[optim.Optimizer] = []

    # What an algorithm writes

    @classmethod
    def defaults(cls, observations: Observations, actions: Actions, given: Any) -> dict[str, Any]:
        """The settings that suit these spaces better than their declared defaults do. The user's are in `given`."""
        if not observations.pictures:
            return {}
        return {"channels": (16,) if max(map(max, observations.pictures)) <= BOARD else (16, 32), "hidden": (128,)}

    @classmethod
    def self_play_defaults(cls, given: Any) -> dict[str, Any]:
        """The defaults that differ in a game of several seats."""
        return {}

    @classmethod
    def imitation_defaults(cls, actions: Actions) -> dict[str, Any]:
        """The defaults that differ once it has imitated."""
        return {}

    def build(self) -> None:
        """Make `network`, and any other networks and optimisers."""
        raise NotImplementedError(f"{type(self).__name__} needs a build method")

    def distribution(self, obs: Tensor, mask: Tensor | None) -> Distribution:
        """The policy. `mask` [n, actions] is true where legal, and None for Box actions."""
        raise NotImplementedError(f"{type(self).__name__} needs a distribution method")

    def update(self, batch: Any) -> Tensor:
        """Learn from one minibatch, and return the loss to report."""
        raise NotImplementedError(f"{type(self).__name__} needs an update method")

    def explore(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """The actions to train with."""
        return self.distribution(obs, mask).sample(self.rng)

    def value(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """The discounted return to expect [n], in the environment's own units."""
        raise UsageError(f"{type(self).__name__} has no value method.")

    def scores(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """What discrete actions are chosen by [n, actions]: by default, their probabilities."""
        policy, actions = (getattr(x, "choices", x) for x in (self.distribution(obs, mask), self.actions))
        probabilities: Tensor = policy.log_probs.exp()  # type: ignore[union-attr]
        probabilities = probabilities if probabilities.ndim == 2 else actions.join(probabilities)  # type: ignore[union-attr]
        return probabilities if mask is None else where(mask, probabilities, 0)

    def epsilon(self) -> Tensor | None:
        """The present share of random actions, if there is such a thing."""
        return None

    def imitation_loss(self, batch: DemonstrationBatch) -> Tensor:
        """How far the policy is from the demonstrated actions: by their likelihood, or else by the squared error."""
        policy: Any = self.distribution(batch.obs, batch.mask)
        if hasattr(policy, "log_prob"):
            return -policy.log_prob(batch.action).mean()  # type: ignore[no-any-return]
        if self.actions.mask_width:
            raise UsageError(f"To imitate, {type(self).__name__} needs an imitation_loss, or a policy with log_prob.")
        return nn.mse(policy.mode(), batch.action)

    def pretraining_loss(self, batch: DemonstrationBatch, returns: Tensor) -> Tensor:
        """What `imitate` minimises. It may also fit a critic to the `returns` [n], in the environment's own units."""
        return self.imitation_loss(batch)

    def members(self) -> dict[str, Any]:
        """The names of its state in a file. What isn't declared here goes by `own.` and its attribute's name."""
        counts = {"steps": self.steps, "updates": self.updates, "exploring_since": self.exploring_since}
        scales = {"scaling": self.scaling, **self._features.members(), "rewards": self.rewards, "core": self.core}
        rest = {"critic_warmup": self.critic_warmup, **counts, **scales, "demonstrations": self.demonstrations}
        return {"network": self.network, "rng": self.rng.state, **rest}

    # What it is given

    def make_network(self, inputs: int, outputs: int, output_gain: float = 1.0) -> nn.Module:
        """A new network from [n, inputs] to [n, outputs]: the user's kind if there is one, or else the standard."""
        self._networks_made += 1
        seed = derived_seed(self._seed, "network", self._networks_made)
        if self._factory is not None:
            return factory.custom(self._factory, inputs, outputs, seed)
        return factory.standard(
            self.settings, self.blocks if inputs >= self.inputs else [], inputs, outputs, seed, output_gain
        )

    def make_target[M](self, networks: M) -> M:
        """A copy of a network, or of a list of them, that `sync_targets` moves toward the original."""
        self._targets.append((target := deepcopy(networks), networks))
        return target

    def sync_targets(self, rate: Tensor | float | None = None) -> None:
        """Move every target toward its original: by the fraction `rate`, or all the way."""
        for target, original in self._targets:
            blend(target, original, rate)

    def make_optimizer(self, parameters: Iterable[Tensor]) -> optim.Adam:
        """An Adam whose rate follows the settings `lr` and `lr_halflife`."""
        self._optimizers.append(optimizer := optim.Adam(parameters))
        return optimizer

    def gradient_step(self, loss: Tensor, optimizer: optim.Optimizer) -> None:
        """One clipped step on `loss`, for the parameters of `optimizer` alone. A NaN stops it before any change.

        After `imitate`, the acting network's loss gets a fading `imitation_loss` (as in DAPG; Rajeswaran et al., 2018).
        """
        acting = any(x is self.network.parameters()[0] for x in optimizer.parameters)
        if acting and (shown := self.demonstrations) is not None:
            rows = self.draw_demonstrations(shown, self.rng, shown.capacity)
            loss = loss + self.imitation_weight(shown) * self.imitation_loss(self.demonstrated(shown, rows))
        settings, sound = self.settings, loss.isfinite()
        optimizer.zero_grad()
        if loss.requires_grad or any(parameter.requires_grad for parameter in optimizer.parameters):
            loss.backward(inputs=optimizer.parameters)
        if settings.max_grad_norm:
            sound = sound & optim.clip_grad_norm(optimizer.parameters, settings.max_grad_norm).isfinite()
        check(sound, DIVERGED, Diverged)
        if optimizer in self._optimizers:
            optimizer.lr = self.learning_rate(acting)
        optimizer.step()

    def log(self, name: str, values: Tensor, rate: float = LOG_RATE) -> None:
        """Report the mean of `values` as one of its `figures`, in a running average that moves by `rate`."""
        if name not in self.figures:
            raise UsageError(f"To log {name!r}, add it to {type(self).__name__}.figures.")
        if self.logged is not None:
            average, value = self.logged[name], values.detach().astype(np.float32).mean()
            average.assign(where(average.isfinite(), average + rate * (value - average), value))

    def learning_rate(self, acting: bool) -> Tensor:
        """By the settings `lr` and `lr_halflife`, for the `acting` network or for another."""
        halflife, warmup = self.settings.lr_halflife, self.critic_warmup
        rate: Tensor = self.settings.lr * where(halflife > 0, maximum(halflife / (halflife + self.steps), LR_FLOOR), 1)
        # A trained actor would run after a new critic's errors faster than the critic can mend them.
        return rate * where(self.updates < warmup, self.updates / warmup, 1) ** 3 if acting else rate

    def imitation_weight(self, shown: Demonstrations) -> Tensor:
        """By the settings `imitation_weight` and `imitation_halflife`."""
        share = faded(self.steps - shown.since, self.settings.imitation_halflife)
        return where(shown.in_use, self.settings.imitation_weight * share, 0)

    def exploration_decay(self) -> Tensor:
        """Falls from 1 to 0 over the setting `explore_steps`."""
        span = self.settings.explore_steps
        return maximum(span - (self.steps - self.exploring_since), 0) / maximum(span, 1)

    def features(self, obs: Tensor, state: Tensor | None = None, restart: Tensor | None = None) -> Tensor:
        """The networks' input for packed frames [n, frames × width]. With a `core`, it ends in the GRU's next state."""
        features = self._features(obs, self.scaling if self._normalize else None)
        return features if self.core is None else self.core(features, state, restart)

    def draw_demonstrations(self, shown: Demonstrations, rng: Generator, among: Tensor | int) -> Tensor:
        """Rows for `demonstrated`, `among` the first so many."""
        return shown.draw(rng, among, self.settings.sequence_steps if self.core else 1)

    def demonstrated(self, shown: Demonstrations, rows: Tensor) -> DemonstrationBatch:
        """The batch of `rows` [time, n], each of which follows the one above it or starts an episode."""
        flat = rows.reshape(-1)
        if self.core is None:
            obs = self.features(shown.observations("obs", flat))
        else:
            restart = (shown["age"][rows] == 0) | (arange(len(rows)).unsqueeze(1) == 0)
            obs = self.features(shown.observations("obs", flat), shown["state"][flat], restart)
            shown["state"][shown["link"][flat]] = obs.detach()[:, -self.core.units :]
        mask = shown["mask"][flat] if self.actions.mask_width else None
        return DemonstrationBatch(obs, mask, shown["action"][flat], shown.typical_return)

    # What `OffPolicy` and `OnPolicy` write

    def make_demonstrations(self, steps: int, episodes: int) -> Demonstrations:
        """An empty table for that many recorded steps and episodes."""
        return Demonstrations(steps, episodes, self.actions, self.packing, self.core.units if self.core else 0)

    def make_experience(self, streams: int) -> Table:
        """An empty table for that many environments."""
        raise NotImplementedError

    def choose(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        """What a loop calls for `explore`."""
        return self.explore(obs, mask)

    def log_prob(self, obs: Tensor, mask: Tensor | None, action: Tensor) -> Tensor | None:
        """What an on-policy algorithm needs to know of the actions as they are taken."""
        return None

    def store(self, step: Transitions, streams: Streams) -> None:
        """Store one validated transition from each stream, with packed observations."""
        self.experience.store(step, streams)
        self.add_statistics(step.obs, step.reward, streams.length, step.valid)

    def add_statistics(self, obs: Tensor, reward: Tensor, age: Tensor, valid: Tensor | None) -> None:
        """Take in the `valid` [n] steps, which come `age` [n] steps into their episodes."""
        if self._normalize:
            self.rewards.add(reward, valid)
            # While the scaling is held, so are its statistics, or it would jump afterwards.
            when(self.updates >= self.critic_warmup, lambda: self._features.add(obs, age, valid))

    def start_cloning(self) -> None:
        """Prepare a new actor for a policy that is already good: its scaling steadies, and it explores less widely."""
        for statistics in self._features.statistics.values():
            statistics.entrench(ENTRENCHMENT)
        if isinstance(log_std := getattr(self, "log_std", None), Tensor):
            log_std.assign(CLONED_LOG_STD)

    def scale_to(self, returns: Tensor) -> None:
        """Take up the statistics, and ready the critic for the demonstrations' `returns` [n], in float64."""
        self._rescale()

    def start_new_critic(self) -> None:
        """Prepare for a trained actor beside a critic that knows nothing."""

    def anchor_policy(self, anchored: bool = True) -> None:
        """Keep a loaded policy near what it is now, while a new critic learns; or else let go of it."""

    def due(self) -> Tensor:
        """How many calls of `improve` are owed: an int64 scalar."""
        raise NotImplementedError

    def improve(self) -> Tensor:
        """`update` on the next minibatch."""
        raise NotImplementedError

    def _rescale(self) -> None:
        """Take up the statistics. Only an update does, so the weights are never used under a scaling new to them.

        A frozen first layer couldn't follow a change of scaling, and so holds it.
        """
        if self._normalize and self._features.statistics and (self.core or self.network).parameters()[0].requires_grad:
            when(self.updates >= self.critic_warmup, self._features.publish)

    def limited(self, reward: Tensor) -> Tensor:
        """`reward`, held within what the statistics have confirmed."""
        return self.rewards.limited(reward) if self._normalize else reward

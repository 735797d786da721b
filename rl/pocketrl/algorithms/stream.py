"""Stream AC(λ): an actor-critic that learns from each transition once (Elsayed, Vasan and Mahmood, 2024)."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, ClassVar

import numpy as np

from pocketautograd import Stateful, Tensor, check, maximum, nn, no_grad, optim, where, zeros, zeros_like
from pocketrl.algorithms.base import CRITIC_WARMUP, DIVERGED, Algorithm, derived_seed
from pocketrl.errors import Diverged
from pocketrl.experience.demonstrations import DemonstrationBatch
from pocketrl.experience.queue import Queue, StreamStep
from pocketrl.experience.table import transition_columns
from pocketrl.networks.distributions import Categorical, ClippedGaussian, Joint, first_log_std, stochastic_policy
from pocketrl.settings import Settings, setting
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.scaling import Moments

ACTOR_BOUND, CRITIC_BOUND = 3.0, 2.0  # κ: how many times smaller a step is than one that could overshoot
SPARSITY = 0.9  # the share of each unit's first weights that are 0
NEGLIGIBLE = 1e-28  # a trace below this is dropped, since denormal numbers are slow


@dataclass(frozen=True, kw_only=True)
class StreamSettings(Settings):
    """The settings of `StreamAC`."""

    hidden: tuple[int, ...] = (32, 32)
    activation: str = "leaky_relu"
    layer_norm: bool = True
    max_grad_norm: float = 0.0
    lr: float = setting(1.0, "The size of a step, as a share of the largest that can't overshoot.", live=True)
    trace_decay: float = setting(0.9, "How far back an error reaches (λ): from 0, one step, to 1.", high=1, live=True)
    entropy: float = setting(0.01, "Weight of the bonus for keeping actions varied.", live=True)
    queue_size: int = setting(1024, "Transitions that may wait for their update; any more are dropped.", 1, 2**20)


class Traces(Stateful):
    """Eligibility traces of `parameters`, and steps along them that are bounded against overshooting (ObGD)."""

    def __init__(self, parameters: list[Tensor], bound: float) -> None:
        self.parameters, self.bound, self.traces = parameters, bound, list(map(zeros_like, parameters))

    def members(self) -> dict[str, Any]:
        return {str(place): trace for place, trace in enumerate(self.traces)}

    def step(self, objective: Tensor, error: Tensor, decay: Tensor, lr: Tensor, max_grad_norm: float) -> None:
        """Add the gradient of `objective` to the decayed traces, and move along them by the TD `error`."""
        pairs = [pair for pair in zip(self.parameters, self.traces, strict=True) if pair[0].requires_grad]
        for parameter, _ in pairs:
            parameter.grad = None
        if not pairs:
            return
        objective.backward(inputs=[parameter for parameter, _ in pairs])
        if max_grad_norm:
            optim.clip_grad_norm(self.parameters, max_grad_norm)
        with no_grad():
            for parameter, trace in pairs:
                fresh = decay * trace + (0 if parameter.grad is None else parameter.grad)
                trace.assign(where(fresh.abs() < NEGLIGIBLE, 0, fresh))
            reach = self.bound * maximum(error.abs(), 1) * reduce(add, [trace.abs().sum() for _, trace in pairs])
            check(reach.isfinite(), DIVERGED, Diverged)
            size = (lr * error / maximum(reach, 1)).astype(np.float32)
            for parameter, trace in pairs:
                parameter += size * trace


class StreamAlgorithm(Algorithm):
    """Learns any actions with no replay or rollout, in two copies of its weights' memory."""

    Settings = StreamSettings
    accepts = ("Discrete", "MultiDiscrete", "Box", "unbounded Box", "Mixed")
    average_every, default_steps = 16, 300_000
    figures: ClassVar[tuple[str, ...]] = ("entropy",)
    experience: Queue

    @classmethod
    def imitation_defaults(cls, actions: Actions) -> dict[str, Any]:
        """Nothing holds it to what it was taught, so it takes small steps."""
        return {"lr": 0.3, "entropy": 0.0}

    def build(self) -> None:
        # With the actor's kind of critic, a third of Acrobot's seeds never find the goal.
        self.network = self._make_sparse(self.actions.outputs, self.settings.activation)
        self.critic = self._make_sparse(1, "tanh")
        self.log_std = first_log_std(self.actions)
        actor, critic = ([x for x in net.parameters() if x.requires_grad] for net in (self.network, self.critic))
        self.actor_traces = Traces(actor + [self.log_std] * (self.log_std is not None), ACTOR_BOUND)  # type: ignore[list-item]
        self.critic_traces = Traces(critic, CRITIC_BOUND)
        self.discounted, self.returns = zeros((), np.float64), Moments(())  # the rewards so far, and their spread

    def _make_sparse(self, outputs: int, activation: str) -> nn.Module:
        """Units that start with few inputs disturb each other less."""
        network = self.make_network(self.inputs, outputs)
        if self._factory is None:
            head: Any = getattr(network, "head", network)
            rng = np.random.default_rng(derived_seed(self._seed, "sparsity", self._networks_made))
            head.activation = nn.ACTIVATIONS[activation]
            for layer in head.layers:
                ranks = rng.random(layer.weight.shape).argsort(axis=0)
                layer.weight.data[ranks >= max(round((1 - SPARSITY) * len(ranks)), 1)] = 0
                layer.bias.data[...] = 0
            for norm in head.norms:
                norm.weight.requires_grad = norm.bias.requires_grad = False
        return network

    def members(self) -> dict[str, Any]:
        own = {"log_std": self.log_std, "critic": self.critic, "returns": self.returns, "discounted": self.discounted}
        return super().members() | own | {"actor_traces": self.actor_traces, "critic_traces": self.critic_traces}

    def distribution(self, obs: Tensor, mask: Tensor | None) -> Categorical | ClippedGaussian | Joint:
        return stochastic_policy(self.network(obs), self.log_std, self.actions, mask)

    def update(self, batch: StreamStep) -> Tensor:
        settings, value = self.settings, self.critic(batch.obs).sum()
        with no_grad():
            following = where(batch.terminated[0], 0, settings.gamma * self.critic(batch.next_obs).sum())
            error: Tensor = batch.reward[0] + following - value
        check(error.isfinite(), DIVERGED, Diverged)
        policy, decay = (
            self.distribution(batch.obs, batch.mask),
            batch.continues[0] * settings.gamma * settings.trace_decay,
        )
        self.log("entropy", entropy := policy.entropy().sum())
        bonus = where(error < 0, -settings.entropy, settings.entropy) * entropy
        objective, clip = policy.log_prob(batch.action).sum() + bonus, settings.max_grad_norm
        self.actor_traces.step(objective, error, decay, self.learning_rate(acting=True), clip)
        self.critic_traces.step(value, error, decay, self.learning_rate(acting=False), clip)
        return error * error

    def value(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return self.critic(obs).squeeze(1) * self.scaling.unit

    def pretraining_loss(self, batch: DemonstrationBatch, returns: Tensor) -> Tensor:
        return self.imitation_loss(batch) + nn.huber(self.critic(batch.obs).squeeze(1), returns / self.scaling.unit)

    def scale_to(self, returns: Tensor) -> None:
        super().scale_to(returns)
        if self._normalize:
            self.returns.add(returns - self.returns.mean, len(returns))
            self._publish_unit()

    def start_new_critic(self) -> None:
        self.critic_warmup.assign(CRITIC_WARMUP)

    def make_experience(self, streams: int) -> Queue:
        return Queue(max(self.settings.queue_size, streams), transition_columns(self.actions, "mask"), self.packing)

    def due(self) -> Tensor:
        return self.experience.remaining()

    def improve(self) -> Tensor:
        step = self.experience.front()
        reward = self.limited(step.reward)
        self._rescale()
        if self._normalize:
            self.discounted.assign(self.discounted * step.continues[0] * self.settings.gamma + reward[0])
            self.returns.add((self.discounted - self.returns.mean).reshape(1), 1)
            self._publish_unit()
        obs, next_obs = self.features(step.obs), self.features(step.next_obs)
        loss = self.update(step._replace(obs=obs, next_obs=next_obs, reward=reward / self.scaling.unit))
        self.experience.advance()
        return loss

    def _publish_unit(self) -> None:
        self.scaling.unit.assign(maximum(self.returns.variance.sqrt(), self.rewards.unit()))

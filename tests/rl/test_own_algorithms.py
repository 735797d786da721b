"""Algorithms and agents that live in a user's own project."""

import runpy
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar, Final, Literal

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketautograd import Tensor, nn, optim, zeros
from pocketrl import DQN, CheckpointError, SettingError, UsageError
from pocketrl.algorithms import DQNAlgorithm, DQNSettings

ZERO = np.zeros(1, np.float32)
TD3 = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "td3.py"))["TD3"]


@dataclass(frozen=True)
class HeadsSettings(DQNSettings):
    count: int = 2
    gain: float = 1.0
    mix: Literal["mean", "first"] = "mean"
    notes: list[str] = field(default_factory=list)


class HeadsAlgorithm(DQNAlgorithm):
    Settings = HeadsSettings

    def build(self):
        super().build()
        self.heads = [self.make_network(self.inputs, 2) for _ in range(self.settings.count)]
        self.optimizer = self.make_optimizer(x for net in (self.network, *self.heads) for x in net.parameters())

    def q(self, network, obs):
        return (sum(head(obs) for head in self.heads) - network(obs)) * self.settings.gain


class Heads(DQN):
    algorithm = HeadsAlgorithm


def heads(tiny, **settings):
    return Heads.for_env(tiny.Delayed(), hidden=(8,), warmup=16, batch_size=8, **settings)


def test_td3_learns_pendulum():
    agent = TD3.for_env("pendulum", hidden=(32, 32), lr=3e-3, n_step=3, batch_size=64)
    agent.train(steps=15_000)
    assert agent.evaluate().mean > -250


@pytest.mark.parametrize("policy_only", [False, True])
def test_a_file_needs_the_class_again_and_holds_all_of_its_state(tiny, tmp_path, policy_only):
    agent, path = heads(tiny), tmp_path / "agent"
    agent.train(steps=100)
    agent.save(path, policy_only)
    for stock in (None, DQN):
        with pytest.raises(CheckpointError, match=r":Heads'.*pass that class as agent="):
            pocketrl.load(path, agent=stock)
    loaded = pocketrl.load(path, agent=Heads)
    assert type(loaded) is Heads and loaded.scores(ZERO).tolist() == agent.scores(ZERO).tolist()
    if not policy_only:
        for each in (agent, loaded):
            each.train(tiny.Delayed(), steps=100)
        assert tiny.differences(agent, loaded) == []


def test_plain_settings_are_checked_and_take_effect_unless_they_shaped_the_networks(tiny):
    agent = heads(tiny, mix="FIRST", notes=("a",))
    before = agent.scores(ZERO)
    agent.configure(gain=2)
    assert (agent.settings.mix, agent.settings.notes) == ("first", ["a"]) and agent.scores(ZERO) == pytest.approx(
        2 * before
    )
    for change, words in [({"count": 3}, "can't change"), ({"gain": "x"}, "number"), ({"mix": "meen"}, "'mean'")]:
        with pytest.raises(SettingError, match=words):
            agent.configure(**change)


def test_an_optimiser_of_its_own_keeps_its_rate(tiny):
    class Algorithm(DQNAlgorithm):
        def build(self):
            super().build()
            self.optimizer = optim.SGD(self.network.parameters(), lr=0)

    agent = type("Frozen", (DQN,), {"algorithm": Algorithm}).for_env(tiny.Delayed(), warmup=16, hidden=(8,))
    before = agent.network.layers[0].weight.tolist()
    agent.train(steps=40)
    assert agent.updates and agent.network.layers[0].weight.tolist() == before


@pytest.mark.parametrize(
    ("extra", "error", "words"),
    [
        (lambda self: self.hidden.tally.assign(self.hidden.tally + 1), UsageError, "can't be saved"),
        (lambda self: setattr(self, "turn", self.turn + 1) or self.tally.assign(self.turn), RuntimeError, "'turn'"),
        (lambda self: self.tally.assign(np.random.rand()), RuntimeError, "Generator"),
    ],
)
def test_state_that_would_be_lost_or_frozen_is_refused(tiny, extra, error, words):
    class Algorithm(DQNAlgorithm):
        def build(self):
            super().build()
            self.hidden, self.turn, self.tally = SimpleNamespace(tally=zeros(())), 0, Tensor(0.0)

        def update(self, batch):
            extra(self)
            return super().update(batch)

    with pytest.raises(error, match=words):
        type("Leaky", (DQN,), {"algorithm": Algorithm}).for_env(tiny.Delayed()).train(steps=1)


def test_mistakes_in_the_classes_are_named():
    with pytest.raises(UsageError, match=r"Mine\.q would never be called.*DQNAlgorithm"):
        type("Mine", (DQN,), {"q": lambda self, network, obs: -network(obs)})
    with pytest.raises(UsageError, match="algorithm = "):
        pocketrl.make_agent("cartpole", HeadsAlgorithm)
    loose = type("Loose", (DQNSettings,), {"__annotations__": {"k": int}, "k": 1})
    with pytest.raises(SettingError, match="@dataclass"):
        type("Mine", (DQN,), {"algorithm": type("A", (DQNAlgorithm,), {"Settings": loose})})(*[spaces.Discrete(2)] * 2)


def test_annotations_may_name_what_only_a_type_checker_imports():
    class Still(gymnasium.Env):
        observation_space = action_space = spaces.Discrete(2)

        def reset(self, *, seed=None, options=None) -> Unimported:  # noqa: F821
            return 0, {}

        def step(self, action):
            return 0, 1.0, True, False, {}

    def network(inputs, outputs, seed) -> Unimported:  # noqa: F821
        return nn.Linear(inputs, outputs, seed=seed)

    assert DQN.for_env(Still(), network=network).evaluate(Still(), episodes=2).mean == 1


def test_settings_are_checked_through_aliases():
    type Mode = Literal["soft", "hard"]
    type Maybe[T] = T | None

    @dataclass(frozen=True)
    class Aliased(DQNSettings):
        shaping: Mode = "soft"
        depth: Maybe[int] = None
        bonus: Final[float] = 0.5
        shared: ClassVar[Unimported]  # noqa: F821

    assert Aliased.of({"shaping": "HARD", "depth": 3}).shaping == "hard"
    for name, value in {"shaping": "hrad", "depth": 1.5, "bonus": "abc"}.items():
        with pytest.raises(SettingError, match=name):
            Aliased.of({name: value})

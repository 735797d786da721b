"""Training, evaluation and the Gymnasium adapters all see a world as it now is."""

import enum
import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketautograd import Setting, Tensor, zeros
from pocketautograd.compiler.backends import native
from pocketenvs import CartPole, Simulator, SimulatorEnv, SimulatorVectorEnv

GLOBAL = 0.0
Mode = enum.Enum("Mode", {"LOW": 0.0, "HIGH": 1.0})


def helper():
    return helper.bonus


class Paying(Simulator):
    """One-step episodes, which pay the sum of many kinds of Python state."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    shared = 0.0

    def __init__(self):
        self.cfg, self.mode, self.setting = SimpleNamespace(k=0.0), Mode.LOW, Setting(0.0)
        self.table = np.zeros((100, 100), np.float32)

    def reset(self, rng, n):
        return {"x": zeros((n, 1))}

    def step(self, state, action, rng):
        pay = Tensor(self.table)[action * 0 + 37, 71] + self.setting
        return state, pay + (self.cfg.k + self.shared + GLOBAL + self.mode.value + helper()), action >= 0

    def observe(self, state, rng):
        return state["x"]


def test_each_kind_of_change_is_paid_at_once(tiny, monkeypatch):
    helper.bonus, world = 0.0, Paying()
    agent, env = tiny.small_for("dqn", world, warmup=1000), SimulatorEnv(world)
    env.reset()
    changes = [
        lambda: None,
        lambda: setattr(world.cfg, "k", 1.0),
        lambda: monkeypatch.setattr(Paying, "shared", 1.0),
        lambda: monkeypatch.setattr(sys.modules[__name__], "GLOBAL", 1.0),
        lambda: setattr(world, "mode", Mode.HIGH),
        lambda: setattr(helper, "bonus", 1.0),
        lambda: world.table.__setitem__((37, 71), 1),
        lambda: setattr(world, "setting", Setting(1.0)),
    ]
    for pay, change in enumerate(changes):
        change()
        assert (agent.train(steps=2).returns.tolist(), env.step(0)[1]) == ([pay, pay], pay)
    assert agent.evaluate(episodes=1).mean == pay


def test_a_bundled_worlds_plain_attributes_take_effect_and_are_saved(tiny, tmp_path):
    world = CartPole()
    agent = tiny.small_for("dqn", world, warmup=10**6, explore_steps=10**6)
    assert agent.train(steps=1000).lengths.mean() > 17
    world.gravity = 100.0
    assert agent.train(steps=1000).lengths.mean() < 15
    world.max_steps = 3
    assert set(agent.train(steps=100, checkpoint=tmp_path / "agent").lengths[1:]) == {3}
    assert pocketrl.load(tmp_path / "agent").env_args["gravity"] == 100


def test_annealing_a_plain_float_compiles_at_most_twice(tiny, monkeypatch):
    compiled, assemble = [], native.assemble
    monkeypatch.setattr(native, "assemble", lambda *args: compiled.append(1) or assemble(*args))
    world = tiny.Still(pay=0.0)
    agent = tiny.small_for("dqn", world, hidden=(7,))
    history = agent.train(steps=100, every=5, callback=lambda _: setattr(world, "pay", world.pay + 0.5))
    assert history.returns.tolist() == [2.5 * turn for turn in range(20)]
    assert len(compiled) <= 2


@pytest.mark.parametrize("name", ["dqn", "sac", "ppo", "reinforce", "stream"])
def test_another_seed_compiles_nothing(name, monkeypatch):
    compiled, assemble = [], native.assemble
    monkeypatch.setattr(native, "assemble", lambda *args: compiled.append(1) or assemble(*args))
    for seed in (0, 918_273):
        compiled.clear()
        pocketrl.make_agent("pendulum" if name == "sac" else "cartpole", name, seed=seed).train(steps=64, threads=1)
    assert not compiled


def test_annealing_a_gymnasium_environment_lets_its_episodes_go_on(tiny, eager):
    env = tiny.Counter(10)
    agent = tiny.small_for("dqn", env, warmup=1000)
    history = agent.train(steps=30, every=3, callback=lambda now: setattr(env, "wind", now.steps))
    assert history.lengths.tolist() == [10] * 3
    agent.close()
    assert vars(env).keys().isdisjoint({"step", "reset"})


def test_a_world_may_change_its_state_in_place(backend):
    class Ticking(Paying):
        def step(self, state, action, rng):
            state["x"] += 1
            return state, zeros(len(action)), state["x"][:, 0] == 3

    envs = SimulatorVectorEnv(Ticking(), 1)
    envs.reset()
    assert [envs.step(np.array([0]))[0].item() for _ in range(7)] == [1, 2, 3, 0, 1, 2, 3]


def test_episodes_of_a_world_with_other_rules_are_not_taken_up(tiny):
    agent = tiny.small("dqn", warmup=1000)
    agent.train(tiny.Still(pay=1.0), steps=3)
    assert agent.train(tiny.Still(pay=1.0), steps=4).returns.tolist() == [5]
    assert agent.train(tiny.Still(pay=2.0), steps=5).returns.tolist() == [10]


def test_our_reset_refuses_options_and_follows_an_assigned_generator():
    env = gymnasium.make("pocket/CartPole-v0").unwrapped
    with pytest.raises(ValueError, match="no options"):
        env.reset(options={"low": -0.2, "high": 0.2})
    starts = []
    for seed in (1, 1, 2):
        env.np_random = np.random.default_rng(seed)
        starts.append(env.reset()[0].tolist())
    assert starts[0] == starts[1] != starts[2]

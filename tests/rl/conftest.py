"""Tiny environments with known answers."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from pocketautograd import full, where, zeros
from pocketenvs import Simulator
from pocketrl import AGENTS

ONE = spaces.Box(0, 1, (1,), np.float32)
SMALL = {
    "dqn": {"warmup": 16, "batch_size": 16, "train_every": 1, "explore_steps": 300, "target_every": 10},
    "sac": {"warmup": 16, "batch_size": 16},
    "ppo": {"rollout_steps": 32, "batch_size": 16, "epochs": 2},
    "reinforce": {"rollout_steps": 32},
    "stream": {},
}


def small(name, observation_space=ONE, action_space=None, **settings):
    """An agent that compiles and learns quickly."""
    if action_space is None:
        action_space = spaces.Box(-1, 1, (1,)) if name == "sac" else spaces.Discrete(2)
    return AGENTS[name](observation_space, action_space, **{"hidden": (16,), **SMALL[name], **settings})


def small_for(name, env, **settings):
    return AGENTS[name].for_env(env, **{"hidden": (16,), **SMALL[name], **settings})


def state(agent):
    """Copies of all the agent's tensors, but for unused rows of its memory and the simulator's own state."""
    return {name: array.copy() for name, array in agent._snapshot(False).arrays.items() if not name.startswith("loop.")}


def differences(first, second):
    """The names of the tensors in which two agents, or two results of `state`, differ."""
    first, second = (side if isinstance(side, dict) else state(side) for side in (first, second))
    assert first.keys() == second.keys()
    return [name for name in first if not np.array_equal(first[name], second[name])]


def stored(agent, column):
    return agent._learner.experience.arrays()[column][1:].copy()


class Bandit(gymnasium.Env):
    """One-step episodes: shows one of `observations`, and pays `pay(its index, action)`."""

    def __init__(self, observation_space, action_space, observations, pay):
        self.observation_space, self.action_space = observation_space, action_space
        self.observations, self.pay = observations, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(len(self.observations)))
        return self.observations[self.shown], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observations[self.shown], self.pay(self.shown, action), True, False, {}


class Counter(gymnasium.Env):
    """Observes how many steps it has taken and pays 1 for each. It ends at `length`, by `ending`."""

    observation_space = spaces.Box(0, 1000, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, ending="terminated"):
        self.length, self.ending = length, ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        over = self.count == self.length
        flags = over and self.ending == "terminated", over and self.ending == "truncated"
        return np.array([self.count], np.float32), 1.0, *flags, {"count": self.count}


class Still(Simulator):
    """One state that pays `pay` for ever, with a time limit of 5."""

    observation_space = ONE
    max_steps = 5

    def __init__(self, action_space=None, pay=1.0):
        self.action_space, self.pay = action_space or spaces.Discrete(2), pay

    def reset(self, rng, n):
        return {"x": zeros((n, 1))}

    def step(self, state, action, rng):
        return state, full(len(action), self.pay), zeros(len(action), bool)

    def observe(self, state, rng):
        return state["x"]


class Delayed(Simulator):
    """The first action is paid for only at the third step: action 1 earns `scale`, and action 0 nothing."""

    action_space = spaces.Discrete(2)

    def __init__(self, scale=1.0, offset=0.0):
        self.scale, self.offset = scale, offset
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def reset(self, rng, n):
        return {"time": zeros(n, np.int64), "first": zeros(n, np.int64)}

    def step(self, state, action, rng):
        first, time = where(state["time"] == 0, action, state["first"]), state["time"] + 1
        return {"time": time, "first": first}, (first * (time == 3)) * self.scale, time == 3

    def observe(self, state, rng):
        return (state["time"] + 4 * state["first"] + self.offset).reshape(-1, 1)


@pytest.fixture
def tiny():
    """The helpers and environments above."""
    helpers = (small, small_for, state, differences, stored, Bandit, Counter, Still, Delayed)
    return SimpleNamespace(**{helper.__name__: helper for helper in helpers}, ONE=ONE)


@pytest.fixture
def eager(monkeypatch):
    """For tests of a few steps, which compiling would only slow down."""
    monkeypatch.setenv("POCKETRL_JIT", "0")


@pytest.fixture(params=list(SMALL))
def name(request):
    """Each agent's name."""
    return request.param


@pytest.fixture
def world(name):
    """A bundled world that the agent `name` can play."""
    return "pendulum" if name == "sac" else "cartpole"

import numpy as np
import pytest
from gymnasium import spaces

from pocketautograd import arange, stack, zeros
from pocketenvs import Simulator


class Counter(Simulator):
    """Add 1, 2 or 3 to a total, never passing 5; reaching 5 ends the episode. The reward is the amount added."""

    observation_space = spaces.Box(0, 5, (1,), np.float32)
    action_space = spaces.Discrete(3, start=1)
    max_steps = 4

    def reset(self, rng, n):
        return {"total": zeros((n,), np.int64)}

    def step(self, state, action, rng):
        total = state["total"] + action
        return {"total": total}, action, total >= 5

    def observe(self, state, rng):
        return stack([state["total"]], axis=1)

    def mask(self, state):
        return state["total"][:, None] + arange(1, 4) <= 5

    def info(self, state):
        return {"left": 5 - state["total"]}


@pytest.fixture
def counter_class():
    return Counter


@pytest.fixture
def counter():
    return Counter()

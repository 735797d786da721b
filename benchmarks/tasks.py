"""The environments of docs/learning.md that need sight or memory, or whose numbers are far from unit scale."""

import gymnasium
import numpy as np
from gymnasium import spaces

from pocketautograd import stack
from pocketenvs import Simulator


class Orchard(gymnasium.Env):
    """Drawn at 64×64 in RGB. Catch the 10 red apples with the basket, and dodge the green ones that fall beside them.

    A red one pays 1 and a green one −1. The basket can always get there in time, so the best score is 10.
    """

    observation_space, action_space = spaces.Box(0, 255, (64, 64, 3), np.uint8), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.basket, self.left = 28, 10
        self.drop()
        return self.picture(), {}

    def drop(self):
        self.height, self.red = 0, int(self.np_random.integers(60))
        self.green = (self.red + int(self.np_random.integers(18, 43))) % 60

    def step(self, action):
        self.basket = min(max(self.basket + 5 * (int(action) - 1), 0), 54)
        self.height, reward = self.height + 4, 0
        if self.height >= 56:
            reward = sum(sign * (-5 < x - self.basket < 10) for sign, x in ((1, self.red), (-1, self.green)))
            self.left -= 1
            self.drop()
        return self.picture(), float(reward), not self.left, False, {}

    def picture(self):
        image = np.empty((64, 64, 3), np.uint8)
        image.reshape(64, -1)[:] = np.tile(np.uint8([120, 170, 230]), 64)
        for x, colour in ((self.red, (220, 40, 30)), (self.green, (60, 200, 50))):
            image[self.height : self.height + 5, x : x + 5] = colour
        image[60:, self.basket : self.basket + 10] = 110, 70, 30
        return image


class Recall(gymnasium.Env):
    """Shows a cue of ±1, then `delay` steps of noise in its place, then asks for it. The right answer pays 1."""

    observation_space, action_space = spaces.Box(-1, 1, (3,)), spaces.Discrete(2)

    def __init__(self, delay=50):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1, 1, 0]), {}

    def step(self, action):
        self.time += 1
        over = self.time > self.delay + 1
        obs = np.float32([self.np_random.uniform(-1, 1), 0, self.time > self.delay])
        return obs, float(over and action == self.cue), over, False, {}


class Ring(gymnasium.Env):
    """A ring of `size` cells, each of which rewards one of the two directions."""

    def __init__(self, size):
        self.observation_space, self.action_space, self.size = spaces.Discrete(size), spaces.Discrete(2), size

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.time = int(self.np_random.integers(self.size)), 0
        return self.cell, {}

    def step(self, action):
        reward, self.time = float(action == (self.cell**2 % 7 < 2)), self.time + 1
        self.cell = (self.cell + 2 * int(action) - 1) % self.size
        return self.cell, reward, False, self.time == 20, {}


class Balancer(Simulator):
    """A pole on a motorised cart, which is nudged at random. Each step pays up to 1, for being upright and central."""

    observation_space, action_space, max_steps = spaces.Box(-np.inf, np.inf, (4,)), spaces.Box(-10, 10, (1,)), 500

    def __init__(self, cart=1.0, pole=0.1):
        self.cart, self.pole = cart, pole  # kg

    def reset(self, rng, n):
        return {"x": rng.uniform((n, 4), -0.05, 0.05)}

    def step(self, state, action, rng):
        (x, speed, angle, spin), mass = state["x"].T, self.cart + self.pole
        sin, cos, force = angle.sin(), angle.cos(), action[:, 0] + 0.5 * rng.normal(len(x))
        push = (force + 0.5 * self.pole * spin * spin * sin) / mass
        turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - self.pole * cos * cos / mass))
        rates = stack([speed, push - 0.5 * self.pole * turn * cos / mass, spin, turn], axis=1)
        reward = 1 - 0.1 * x * x - 10 * angle * angle
        return {"x": state["x"] + 0.02 * rates}, reward, (x.abs() > 2.4) | (angle.abs() > 0.21)

    def observe(self, state, rng):
        return state["x"]


class Thermostat(gymnasium.Env):
    """Hold a room at 294 K with a heater of up to 3,000 W. Nothing here is near unit scale."""

    observation_space = spaces.Box(200, 400, (2,), np.float64)
    action_space = spaces.Box(0, 3000, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room, self.outside = self.np_random.uniform([291, 270], [297, 288])
        return np.array([self.room, self.outside]), {}

    def step(self, action):
        self.room += (action[0] - 100 * (self.room - self.outside)) / 2000
        return np.array([self.room, self.outside]), -1000 * abs(self.room - 294), False, False, {}


def rescaled_cartpole():
    """CartPole-v1 with observations near 1,000 and rewards of 0.001."""
    env = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: reward / 1000)
    return gymnasium.wrappers.TransformObservation(env, lambda obs: 1000 + 10 * obs, spaces.Box(0, 2000, (4,)))


def without_velocities(name):
    """One of Gymnasium's classic tasks, with only its positions to be seen."""
    env, kept = gymnasium.make(name), {"CartPole-v1": [0, 2], "Pendulum-v1": [0, 1], "Acrobot-v1": [0, 1, 2, 3]}[name]
    space = spaces.Box(env.observation_space.low[kept], env.observation_space.high[kept])
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs[kept], space)


def make(name):
    """An environment of the tables in docs/learning.md, by the name that they give it."""
    if name.endswith(", no velocities"):
        return without_velocities(name.removesuffix(", no velocities"))
    if name.startswith("MinAtar/") and name not in gymnasium.registry:
        from minatar.gym import register_envs

        register_envs()
    if name == "thermostat":
        return gymnasium.wrappers.TimeLimit(Thermostat(), 100)
    own = {"orchard": Orchard, "recall": Recall, "rescaled CartPole": rescaled_cartpole}
    return own[name]() if name in own else gymnasium.make("minigrid:" * name.startswith("MiniGrid") + name)

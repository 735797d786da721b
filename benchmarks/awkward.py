"""Tasks that mislead running statistics, or change under the agent. Each returns the agent and its score."""

import tempfile
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

import pocketrl
from pocketautograd import stack, zeros
from pocketenvs import Pendulum, Simulator


class Altered(gymnasium.Wrapper):
    """CartPole-v1, seen through `see(obs, step, rng)` and paid through `pay(reward, step)`."""

    def __init__(self, see=lambda obs, *_: obs, pay=lambda reward, _: reward):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.see, self.pay, self.steps = see, pay, 0
        first = see(np.zeros(4, np.float32), 0, np.random.default_rng(0))
        self.observation_space = spaces.Box(-np.inf, np.inf, first.shape, first.dtype)

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        return self.see(obs, self.steps, self.np_random), info

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        self.steps += 1
        return self.see(obs, self.steps, self.np_random), self.pay(reward, self.steps), *rest


def cartpole(**changes):
    """The score is the episodes' length, in the same environment as it goes on after training."""

    def run(kind, steps, seed):
        agent = kind.for_env(Altered(**changes), seed=seed)
        agent.train(steps=steps)
        return agent, agent.evaluate().lengths.mean()

    return run


def glitch(kind, steps, seed):
    """One bad reading at half time. The score is the worst of five checks over the steps that follow."""
    agent = kind.for_env(
        Altered(lambda obs, step, _: obs + np.float32([0, 65535 * (step == steps // 2), 0, 0])), seed=seed
    )
    agent.train(steps=steps // 2 + 1)
    return agent, min(agent.train(steps=steps // 10) and agent.evaluate(Altered(), 20).mean for _ in range(5))


class Hover(Simulator):
    """Thrust against gravity, paid only within 0.5 of height 0. Untrained, it falls by thousands."""

    observation_space, action_space, max_steps = spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(3), 500

    def reset(self, rng, n):
        return {"height": rng.uniform(n, -1.0, 1.0), "speed": zeros(n)}

    def step(self, state, action, rng):
        speed = state["speed"] + 0.1 * action - 0.13
        height = state["height"] + speed
        return {"height": height, "speed": speed}, (height.abs() < 0.5) / self.max_steps, zeros(len(action), bool)

    def observe(self, state, rng):
        return stack([state["height"], state["speed"]], axis=1)


def hover(kind, steps, seed):
    agent = kind.for_env(Hover(), seed=seed)
    agent.train(steps=steps)
    return agent, agent.evaluate().mean


def heavier(kind, steps, seed, told=False):
    world = Pendulum(gravity=3)
    agent = kind(world.observation_space, world.action_space, seed=seed)
    agent.train(world, steps=steps)
    world.gravity.assign(12)
    if told:
        agent.explore_again()
    agent.train(steps=int(0.4 * steps))
    return agent, agent.evaluate().mean


def from_policy(kind, steps, seed):
    """Save just the policy, and train on for as long again. The score is the worst of a check every 1,000 steps."""
    agent = kind.for_env("Pendulum-v1", seed=seed)
    agent.train(steps=steps)
    with tempfile.TemporaryDirectory() as folder:
        agent.save(Path(folder, "policy"), policy_only=True)
        agent = pocketrl.load(Path(folder, "policy"))
    history = agent.train("pendulum", steps=steps, evaluate_every=1000, evaluate_episodes=100)
    return agent, min(mean for _, mean in history.evaluations)


def extended(extra):
    return lambda obs, step, rng: np.append(obs, extra(step, rng)).astype(np.float32)


def dropping_out(obs, step, rng, flagged=False):
    """Each sensor fails one time in five. A flag for each is the best way to tell the agent."""
    failed = rng.random(4) < 0.2
    return np.float32(np.append(np.where(failed, 0, obs), failed) if flagged else np.where(failed, -9999, obs))


AWKWARD = {
    "CartPole, a fifth of the readings are -9999": cartpole(see=dropping_out),
    "CartPole, the same gaps as flags": cartpole(see=partial(dropping_out, flagged=True)),
    "CartPole, 8 flags that wake at step 45,000": cartpole(
        see=extended(lambda step, rng: (rng.random(8) < 0.3) * (step > 45_000))
    ),
    "CartPole, 4 idle inputs get noise of 1e-6": cartpole(
        see=extended(lambda step, rng: 1e-6 * rng.normal(size=4) * (step > 50_000))
    ),
    "CartPole, a reading of 65,535; worst check after": glitch,
    "CartPole, a reward of -1e6": cartpole(pay=lambda reward, step: -1e6 if step == 500 else reward),
    "CartPole in float64 near 1.7e9": cartpole(see=lambda obs, *_: 1.7e9 + 10 * obs.astype(np.float64)),
    "CartPole, rewards of 1e20": cartpole(pay=lambda reward, _: 1e20 * reward),
    "hover in a narrow band": hover,
    "Pendulum, gravity from 3 to 12": heavier,
    "Pendulum, gravity from 3 to 12, explore_again": partial(heavier, told=True),
    "Pendulum from a policy-only file; worst check": from_policy,
}

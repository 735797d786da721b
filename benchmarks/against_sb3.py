"""The cost of a step with robots and with memory, beside Stable-Baselines3: `python benchmarks/against_sb3.py`.

Needs `pip install stable-baselines3 sb3-contrib "gymnasium[mujoco]"`. Exits with 1 if a target is missed.
"""

import sys
import time

import gymnasium
import stable_baselines3 as sb3
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv
from tasks import without_velocities

from pocketrl import PPO, SAC

ROBOTS = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5")


def cost(train, warmup, steps):
    """CPU seconds per step."""
    train(warmup)
    start = time.process_time()
    train(steps)
    return (time.process_time() - start) / steps


def compare(work, agent, ours, model, theirs, target):
    own = cost(lambda steps: agent.train(steps=steps, threads=1), *ours)
    peer = cost(lambda steps: model.learn(steps, reset_num_timesteps=False), *theirs)
    print(f"| {work} | {peer * 1e3:.3g} | {own * 1e3:.3g} | {peer / own:.1f}× (target {target}×) |", flush=True)
    return peer / own >= target


def robot(name):
    return compare(f"SAC, {name}", SAC.for_env(name), (5200, 2000), sb3.SAC("MlpPolicy", name), (120, 200), 10)


def recurrent():
    makers = [lambda: without_velocities("CartPole-v1")] * 8
    options = {"hidden": (64, 64), "rollout_steps": 128, "batch_size": 256, "epochs": 10}
    agent = PPO.for_env(gymnasium.vector.SyncVectorEnv(makers), recurrent=True, **options)
    layers = {"lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False, "net_arch": [64, 64]}
    model = RecurrentPPO("MlpLstmPolicy", DummyVecEnv(makers), n_steps=128, batch_size=256, policy_kwargs=layers)
    return compare("Recurrent PPO, CartPole without velocities", agent, (1024, 4096), model, (1024, 4096), 15)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| ms per step | Stable-Baselines3 | pocketrl | |\n|---|--:|--:|---|")
    sys.exit(not all([*map(robot, ROBOTS), recurrent()]))

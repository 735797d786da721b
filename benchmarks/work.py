"""The work that every toolkit is given, and how a worker process reports. Needs only the standard library."""

import json
import resource
import sys
import time

# Two hidden layers of 64 everywhere. `slow_steps` is the shorter run that Stable-Baselines3's rate is taken over.
TRAINING = {
    "dqn": {
        "title": "DQN, CartPole, batch 64, an update every step",
        "agent": "dqn", "world": "cartpole", "activation": "relu", "lr": 5e-4, "gamma": 0.99,
        "steps": 50_000, "slow_steps": 6_000, "envs": 1, "batch": 64, "warmup": 100, "target_every": 250,
        "explore_steps": 10_000,
    },
    "ppo-cartpole": {
        "title": "PPO, CartPole, tanh, 16×128 steps, 4 epochs, batch 256",
        "agent": "ppo", "world": "cartpole", "activation": "tanh", "lr": 1e-3, "gamma": 0.99,
        "steps": 303_104, "slow_steps": 40_960, "envs": 16, "rollout": 128, "epochs": 4, "batch": 256,
    },
    "ppo-pendulum": {
        "title": "PPO, Pendulum, ReLU, 4×1024 steps, 2 epochs, batch 256",
        "agent": "ppo", "world": "pendulum", "activation": "relu", "lr": 1e-3, "gamma": 0.9,
        "steps": 303_104, "slow_steps": 32_768, "envs": 4, "rollout": 1024, "epochs": 2, "batch": 256,
    },
    "sac": {
        "title": "SAC, Pendulum, ReLU, batch 100",
        "agent": "sac", "world": "pendulum", "activation": "relu", "lr": 1e-3, "gamma": 0.99,
        "steps": 10_000, "slow_steps": 1_000, "envs": 1, "batch": 100, "warmup": 100, "tau": 0.005,
    },
}  # fmt: skip
# SAC as its paper sizes it, on Gymnasium's own simulator.
HOPPER = {
    "agent": "sac", "world": "Hopper-v5", "activation": "relu", "lr": 3e-4, "gamma": 0.99, "width": 256,
    "steps": 3000, "envs": 1, "batch": 256, "warmup": 300, "tau": 0.005,
}  # fmt: skip
GYMNASIUM_IDS = {"cartpole": "CartPole-v1", "pendulum": "Pendulum-v1"}

# One training step of an MLP: inputs, hidden layers, outputs, batch, LayerNorm.
LAYERS = [
    *((8, [width] * 2, 4, 64, False) for width in (16, 33, 64, 100, 128, 256, 513, 1024)),
    *((8, [64, 64], 4, batch, False) for batch in (1, 7, 512, 4096)),
    *((8, [1024, 1024], 4, batch, False) for batch in (1, 1024)),
    (8, [256, 256], 4, 4096, False),
    *((inputs, [64, 64], 4, 64, False) for inputs in (1, 300, 10_000)),
    (8, [64] * 12, 4, 64, False),
    (8, [128, 128], 4, 128, True),
]

POLICIES = [(4, (64, 64), 2), (11, (48, 48), 5), (27, (100, 50), 9), (60, (128, 128), 18)]  # inputs, hidden, actions

# One training step on 32 images: their shape, each convolution's channels, kernel and stride, and the dense layers.
CONVOLUTIONS = {
    "MinAtar": ((4, 10, 10), [(16, 3, 1)], [128, 6]),
    "Atari": ((4, 84, 84), [(32, 8, 4), (64, 4, 2), (64, 3, 1)], [512, 6]),
}

# Work on two cores against one: its title, the gain to reach and, for a Gymnasium id, the options of `make_agent`.
THREADED = {
    "dqn": ("The DQN row above", 1),
    "ppo-cartpole": ("PPO, CartPole, as above", 1.6),
    "ppo-pendulum": ("PPO, Pendulum, as above", 1.6),
    "sac": ("The SAC row above", 1.3),
    "wide-sac": ("SAC, Pendulum, 256×256, batch 256", 1.75),
    "MinAtar": ("A MinAtar-size convolutional step", 1.75),
    "Atari": ("An Atari-size convolutional step", 1.75),
    "CartPole-v1": ("DQN's defaults on CartPole-v1", 1, {"agent": "dqn"}),
    "Ant-v5": ("SAC's defaults on Ant-v5", 1.4, {"agent": "sac"}),
    "LunarLander-v3": ("PPO on LunarLander-v3, `n_envs=8`", 1.4, {"agent": "ppo", "n_envs": 8}),
}


def passes(sizes):
    """The FLOP per row of an MLP's forward pass, its weight gradients, and its input gradients above layer one."""
    forward = 2 * sum(a * b for a, b in zip(sizes, sizes[1:], strict=False))  # noqa: RUF007
    return forward, forward, forward - 2 * sizes[0] * sizes[1]


def flop_per_step(row):
    """The matrix FLOP that the algorithm needs for each environment step."""
    inputs, outputs = (4, 2) if row["world"] == "cartpole" else (3, 1)
    if row["agent"] == "dqn":
        q = passes([inputs, 64, 64, outputs])
        return q[0] + row["batch"] * (q[0] + sum(q))
    if row["agent"] == "ppo":
        actor, critic = passes([inputs, 64, 64, outputs]), passes([inputs, 64, 64, 1])
        return actor[0] + critic[0] + row["epochs"] * (sum(actor) + sum(critic))
    actor, critic = passes([inputs, 64, 64, 2 * outputs]), passes([inputs + outputs, 64, 64, 1])
    return actor[0] + row["batch"] * (actor[0] + sum(actor) + 2 * (sum(critic) + 2 * critic[0] + critic[2]))


def seconds(function):
    """How long one call takes."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def typical_seconds(function, budget=0.4, calls=1):
    """The median time of one call, over batches of `calls`."""

    def batch():
        for _ in range(calls):
            function()

    batch()
    times, end = [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        times.append(seconds(batch) / calls)
    return sorted(times)[len(times) // 2]


def serve(jobs):
    """Run the job that the command line names, and print its figures and this process's peak memory as JSON."""
    figures = jobs[sys.argv[1]](*sys.argv[2:])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({**figures, "megabytes": peak / 1e6}))

"""The work, done by Stable-Baselines3 and PyTorch. Runs in the peers' virtual environment."""

from functools import partial

import gymnasium
import stable_baselines3 as sb3
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from work import CONVOLUTIONS, GYMNASIUM_IDS, LAYERS, POLICIES, TRAINING, seconds, serve, typical_seconds

torch.set_num_threads(1)

# RL Baselines3 Zoo's tuned settings (hyperparams/*.yml): agent, environments, steps, options.
ZOO = {
    "cartpole": ("PPO", 8, 100_000, {
        "n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20, "ent_coef": 0.0,
        "learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left,
    }),
    "pendulum": ("SAC", 1, 20_000, {"learning_rate": 1e-3}),
}  # fmt: skip


def build(row, seed):
    layers = {"net_arch": [64, 64], "activation_fn": {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}[row["activation"]]}
    options = {"learning_rate": row["lr"], "gamma": row["gamma"], "batch_size": row["batch"], "policy_kwargs": layers}
    if row["agent"] == "ppo":
        options |= {"n_steps": row["rollout"], "n_epochs": row["epochs"]}
    else:
        options |= {"learning_starts": row["warmup"], "train_freq": 1, "buffer_size": row["steps"]}
    if row["agent"] == "dqn":
        options |= {"target_update_interval": row["target_every"], "exploration_fraction": 1.0}
    if row["agent"] == "sac":
        options["tau"] = row["tau"]
    env = make_vec_env(GYMNASIUM_IDS[row["world"]], row["envs"], seed)
    return getattr(sb3, row["agent"].upper())("MlpPolicy", env, seed=seed, **options)


def train(name, seed):
    row = TRAINING[name]
    model = build(row, int(seed))
    model.learn(row.get("warmup", 1))
    return {"step": seconds(lambda: model.learn(row["slow_steps"], reset_num_timesteps=False)) / row["slow_steps"]}


def policy():
    def call(inputs, hidden, actions):
        env = gymnasium.make("CartPole-v1")
        env.observation_space, env.action_space = Box(-1, 1, (inputs,), seed=0), Discrete(actions)
        model = sb3.DQN("MlpPolicy", env, buffer_size=10, policy_kwargs={"net_arch": list(hidden)})
        return typical_seconds(partial(model.predict, env.observation_space.sample(), deterministic=True), calls=100)

    return {"calls": [call(*shape) for shape in POLICIES]}


def solve(world, path):
    agent, envs, steps, options = ZOO[world]
    env = make_vec_env(GYMNASIUM_IDS[world], envs, 0)
    getattr(sb3, agent)("MlpPolicy", env, seed=0, **options).learn(steps).save(path)
    return {}


def judge(world, path):
    model = getattr(sb3, ZOO[world][0]).load(path)
    return {"return": float(evaluate_policy(model, make_vec_env(GYMNASIUM_IDS[world], 20, 1000), 100)[0])}


def layer(inputs, hidden, outputs, batch, norm):
    modules = []
    for before, after in zip([inputs, *hidden], hidden, strict=False):
        modules += [torch.nn.Linear(before, after), *[torch.nn.LayerNorm(after)] * norm, torch.nn.ReLU()]
    return learning_step([*modules, torch.nn.Linear(hidden[-1], outputs)], (batch, inputs), outputs)


def convolution(shape, convolutions, dense):
    modules, (channels, side, _) = [], shape
    for after, kernel, stride in convolutions:
        modules += [torch.nn.Conv2d(channels, after, kernel, stride), torch.nn.ReLU()]
        channels, side = after, (side - kernel) // stride + 1
    modules += [
        torch.nn.Flatten(),
        torch.nn.Linear(channels * side**2, dense[0]),
        torch.nn.ReLU(),
        torch.nn.Linear(*dense),
    ]
    return learning_step(modules, (32, *shape), dense[-1])


def learning_step(modules, shape, outputs):
    model = torch.nn.Sequential(*modules)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5, fused=True)  # its fastest Adam on a CPU
    x, y = torch.randn(shape), torch.randn(shape[0], outputs)

    def step():
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()

    return typical_seconds(step)


if __name__ == "__main__":
    jobs = {"train": train, "policy": policy, "solve": solve, "judge": judge}
    jobs["convolutions"] = lambda: {name: convolution(*case) for name, case in CONVOLUTIONS.items()}
    serve({**jobs, "layers": lambda: {"torch": [layer(*case) for case in LAYERS]}})

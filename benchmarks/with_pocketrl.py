"""The work, done by pocketrl through its public interface."""

import time

import gymnasium
import numpy as np
from work import GYMNASIUM_IDS, LAYERS, TRAINING, seconds, serve, typical_seconds

import pocketrl
from pocketautograd import Tensor, jit, nn, optim


def build(row, env, seed, **extra):
    """An agent with the row's settings, and without the extras that the peers don't do."""
    options = {"hidden": (64, 64), "normalize": False, "keep_best": False, "max_grad_norm": 0, "lr_halflife": 0}
    options |= {name: row[name] for name in ("activation", "lr", "gamma")}
    options |= {"n_envs": row["envs"], "batch_size": row["batch"], "layer_norm": False}
    if row["agent"] == "ppo":
        options |= {"rollout_steps": row["rollout"], "epochs": row["epochs"], "entropy": 0.0}
    else:
        options |= {"warmup": row["warmup"], "train_every": 1, "n_step": 1, "buffer_size": row["steps"]}
    if row["agent"] == "dqn":
        options |= {"double": False, "dueling": False, "prioritized": False, "epsilon_end": 0.05}
        options |= {name: row[name] for name in ("target_every", "explore_steps")}
    if row["agent"] == "sac":
        options |= {"tau": row["tau"], "explore_steps": 0}
    return pocketrl.make_agent(env, row["agent"], seed=seed, **options | extra)


def timed_run(row, env, seed, **extra):
    agent = build(row, env, seed, **extra)
    compiling = seconds(lambda: agent.train(env, steps=row["envs"]))
    training = seconds(lambda: agent.train(env, steps=row["steps"]))
    return {"compile": compiling, "step": training / row["steps"], "return": agent.evaluate(env, episodes=128).mean}


def train(name, seed):
    return timed_run(TRAINING[name], TRAINING[name]["world"], int(seed))


def train_on_gymnasium(name, seed):
    return timed_run(TRAINING[name], GYMNASIUM_IDS[TRAINING[name]["world"]], int(seed))


def prioritized():
    """DQN's time per step with a full buffer of a million transitions, sampled evenly and by priority."""
    figures = {}
    for name in ("uniform", "prioritized"):
        agent = build(TRAINING["dqn"], "cartpole", 0, buffer_size=10**6, warmup=10**6, prioritized=name != "uniform")
        agent.train(steps=10**6)
        figures[name] = seconds(lambda agent=agent: agent.train(steps=20_000)) / 20_000
    return figures


def policy():
    env = gymnasium.make("CartPole-v1")
    agent, obs = pocketrl.DQN(env.observation_space, env.action_space, hidden=(64, 64), seed=0), env.reset(seed=0)[0]
    return {"call": typical_seconds(lambda: agent.policy(obs), calls=1000)}


def latency():
    """The median and 99th percentile of `act` and `observe` in a game's own loop, with default settings."""
    figures = {}
    for name, env_id in [
        ("DQN", "CartPole-v1"),
        ("REINFORCE", "CartPole-v1"),
        ("PPO", "CartPole-v1"),
        ("SAC", "Pendulum-v1"),
    ]:
        env, acts, observes = gymnasium.make(env_id), [], []
        agent, (obs, _) = getattr(pocketrl, name)(env.observation_space, env.action_space, seed=0), env.reset(seed=0)
        agent.compile()
        for _ in range(10_000):
            start = time.perf_counter()
            action = agent.act(obs)
            acts.append(time.perf_counter() - start)
            next_obs, reward, terminated, truncated, _ = env.step(action)
            start = time.perf_counter()
            agent.observe(obs, action, reward, next_obs, terminated=terminated, truncated=truncated)
            observes.append(time.perf_counter() - start)
            obs = env.reset()[0] if terminated or truncated else next_obs
        figures[name] = [*np.percentile(acts, [50, 99]), *np.percentile(observes, [50, 99, 100])]
    return {"agents": figures}


def judge(world, path):
    return {"return": pocketrl.load(path).evaluate(GYMNASIUM_IDS[world], episodes=100).mean}


def layer(inputs, hidden, outputs, batch, norm):
    model = nn.MLP(inputs, [*hidden, outputs], activation="relu", layer_norm=norm, seed=0)
    optimizer, numbers = optim.Adam(model.parameters(), lr=1e-5), np.random.default_rng(0)
    x, y = (Tensor(numbers.standard_normal((batch, size), np.float32)) for size in (inputs, outputs))

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.mse(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    compiled = jit(step)
    return typical_seconds(lambda: compiled(x, y)), typical_seconds(lambda: step(x, y))


def layers():
    return dict(zip(("jit", "eager"), zip(*(layer(*case) for case in LAYERS), strict=True), strict=True))


if __name__ == "__main__":
    serve({job.__name__: job for job in (train, train_on_gymnasium, prioritized, policy, latency, judge, layers)})

"""The work, done by pocketrl through its public interface."""

import time
from functools import partial

import gymnasium
import numpy as np
from tasks import Ring
from work import CONVOLUTIONS, GYMNASIUM_IDS, HOPPER, LAYERS, POLICIES, TRAINING, seconds, serve, typical_seconds

import pocketrl
from pocketautograd import Tensor, jit, nn, optim


def build(row, env, seed, **extra):
    """An agent with the row's settings, and without the extras that the peers don't do."""
    options = {"normalize": False, "keep_best": False, "max_grad_norm": 0, "lr_halflife": 0}
    options |= {"hidden": (row.get("width", 64),) * 2}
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
        options |= {"tau": row["tau"], "explore_steps": 0, "batch_norm": False, "actor_every": 1, "target_entropy": -1}
        options |= {"emphasize_recent": False}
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
    def call(inputs, hidden, actions):
        space = gymnasium.spaces.Box(-1, 1, (inputs,), seed=0)
        agent = pocketrl.DQN(space, gymnasium.spaces.Discrete(actions), hidden=hidden)
        return typical_seconds(partial(agent.policy, space.sample()), calls=1000)

    return {"calls": [call(*shape) for shape in POLICIES]}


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


def learning_step(model, shape, outputs):
    """Eager and compiled calls that do one update on a batch of `shape`."""
    optimizer, numbers = optim.Adam(model.parameters(), lr=1e-5), np.random.default_rng(0)
    x, y = (Tensor(numbers.standard_normal(size, np.float32)) for size in (shape, (shape[0], outputs)))

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.mse(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return partial(jit(step), x, y), partial(step, x, y)


def layer(inputs, hidden, outputs, batch, norm):
    model = nn.MLP(inputs, [*hidden, outputs], activation="relu", layer_norm=norm, seed=0)
    return tuple(map(typical_seconds, learning_step(model, (batch, inputs), outputs)))


def convolution_step(name):
    (channels, side, _), convolutions, dense = CONVOLUTIONS[name]
    modules = []
    for after, kernel, stride in convolutions:
        modules += [nn.Conv2d(channels, after, kernel, stride, seed=0), nn.ReLU()]
        channels, side = after, (side - kernel) // stride + 1
    model = nn.Sequential(*modules, nn.Flatten(), nn.MLP(channels * side**2, dense, seed=0))
    return learning_step(model, (32, *CONVOLUTIONS[name][0]), dense[-1])[0]


def convolutions():
    return {name: typical_seconds(convolution_step(name), 1) for name in CONVOLUTIONS}


def hopper():
    agent = build(HOPPER, HOPPER["world"], 0)
    agent.train(steps=HOPPER["warmup"] + 500)
    return {"step": seconds(lambda: agent.train(steps=HOPPER["steps"])) / HOPPER["steps"]}


def one_hot():
    """DQN's time per step, with its defaults, on a ring of 16 cells and one of 5,000."""
    agents = {size: pocketrl.DQN.for_env(Ring(size)) for size in (16, 5000)}
    for agent in agents.values():
        agent.train(steps=2000)
    return {str(size): typical_seconds(partial(agent.train, steps=4000), 1) / 4000 for size, agent in agents.items()}


def layers():
    return dict(zip(("jit", "eager"), zip(*(layer(*case) for case in LAYERS), strict=True), strict=True))


if __name__ == "__main__":
    jobs = train, train_on_gymnasium, prioritized, policy, latency, judge, layers, convolutions, hopper, one_hot
    serve({job.__name__: job for job in jobs})

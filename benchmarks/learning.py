"""How well the agents learn, over many seeds: `python benchmarks/learning.py [TABLE or environment ...]`.

Prints the Markdown tables of docs/learning.md, and exits with 1 if a row misses its target. Every score is that of
`policy` on fresh episodes. `seeds=1` runs fewer seeds. Some rows need
`pip install "gymnasium[box2d,mujoco]" minatar minigrid`, and Box2D is built with the program `swig`.
"""

import re
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from awkward import AWKWARD
from tasks import make

from pocketenvs import GridWorld
from pocketrl import AGENTS, threads


class Row(NamedTuple):
    env: str
    agent: str
    steps: int | None  # None: the preset's
    target: float | None
    run: Callable
    seeds: int = 5
    needed: int = 4  # of the seeds must reach the target
    mean_target: float | None = None
    settings: dict = {}  # noqa: RUF012
    episodes: int = 100


def with_defaults(row, seed):
    env = make(row.env)
    agent = AGENTS[row.agent](env.observation_space, env.action_space, seed=seed, **row.settings)
    agent.train(env, steps=row.steps)
    episodes, cap = 5000 if row.env == "Blackjack-v1" else row.episodes, 1000 if row.episodes >= 100 else None
    return agent, agent.evaluate(make(row.env), episodes=episodes, max_steps=cap).mean


def harder(env, agent, steps, target, episodes=20, **settings):
    """A row whose mean over 3 seeds must reach the target."""
    return Row(env, agent, steps, None, with_defaults, 3, mean_target=target, settings=settings, episodes=episodes)


def with_time_limit(row, seed):
    view, seconds = re.fullmatch(r"snake view=(\w+), (\d+) s", row.env).groups()
    agent = AGENTS[row.agent].for_env("snake", env_args={"view": view}, seed=seed)
    agent.train(seconds=int(seconds))
    return agent, np.mean([info["score"] for info in agent.evaluate().infos])


def with_preset(row, seed):
    world, _, view = row.env.partition(" view=")
    agent = AGENTS[row.agent].for_env(world, env_args={"view": view} if view else None, seed=seed)
    agent.train()
    if world == "snake":
        return agent, np.mean([info["score"] for info in agent.evaluate(episodes=100 if view else 500).infos])
    judge = {"cartpole": "CartPole-v1", "pendulum": "Pendulum-v1"}.get(world, world)
    return agent, agent.evaluate(judge).mean


def with_moved_goal(row, seed):
    """Converge, move the goal, and train for twice as long. The score is 1 for the new shortest path."""
    world, kind = GridWorld(), AGENTS[row.agent]
    agent = (
        kind(world.observation_space, world.action_space, seed=seed) if row.steps else kind.for_env(world, seed=seed)
    )
    steps = agent.train(world, steps=row.steps).steps
    world.move_goal(*[(0, 7), (7, 0), (4, 4), (3, 7), (5, 0)][seed % 5])
    if row.env.endswith("explore_again"):
        agent.explore_again()
    agent.train(world, steps=2 * steps)
    result = agent.evaluate(world, episodes=1)
    return agent, float(result.infos[0]["success"] and result.lengths[0] == world.shortest_path())


def with_awkward(row, seed):
    return AWKWARD[row.env](AGENTS[row.agent], row.steps, seed)


SHORTEST = 1 - 0.01 * (GridWorld().shortest_path() - 1) - 1e-6
TABLES = {
    "presets": [
        Row("gridworld", "dqn", None, SHORTEST, with_preset, 10, 10),
        Row("gridworld, goal moved", "dqn", None, 1, with_moved_goal, 10, 10),
        Row("snake", "dqn", None, 16, with_preset, 10, 10, mean_target=17.5),
        Row("snake view=room", "dqn", None, 60, with_preset),
        Row("cartpole", "reinforce", None, 475, with_preset, 10, 10),
        Row("cartpole", "dqn", None, 475, with_preset, 10, 10),
        Row("cartpole", "ppo", None, 475, with_preset, 10, 10),
        Row("pendulum", "sac", None, -175, with_preset),
        Row("pendulum", "ppo", None, -200, with_preset),
    ],
    "other-presets": [
        Row(env, agent, None, None, with_preset, seeds=3)
        for env in ("gridworld", "snake", "snake view=room", "pendulum")
        for agent in ("ppo", "reinforce")
        if (env, agent) != ("pendulum", "ppo")
    ],
    "defaults": [
        Row("CartPole-v1", "dqn", 100_000, 475, with_defaults),
        Row("CartPole-v1", "ppo", 100_000, 475, with_defaults),
        Row("CartPole-v1", "reinforce", 500_000, 475, with_defaults),
        Row("Acrobot-v1", "dqn", 200_000, -90, with_defaults),
        Row("Acrobot-v1", "ppo", 200_000, -90, with_defaults),
        Row("MountainCar-v0", "dqn", 300_000, -120, with_defaults),
        Row("LunarLander-v3", "dqn", 500_000, 200, with_defaults),
        Row("LunarLander-v3", "ppo", 1_000_000, 200, with_defaults),
        Row("Pendulum-v1", "sac", 20_000, -175, with_defaults),
        Row("Pendulum-v1", "ppo", 300_000, -200, with_defaults),
    ],
    "others": [
        Row(env, agent, steps, None, with_defaults, seeds=3)
        for env, agents, steps in [
            ("FrozenLake-v1", ("dqn", "ppo"), 100_000),
            ("CliffWalking-v1", ("dqn", "ppo"), 100_000),
            ("Blackjack-v1", ("dqn", "ppo"), 50_000),
            ("Taxi-v4", ("dqn", "ppo"), 200_000),
            ("rescaled CartPole", ("dqn", "ppo"), 100_000),
            ("thermostat", ("sac",), 10_000),
            ("thermostat", ("ppo",), 100_000),
        ]
        for agent in agents
    ],
    "stream": [
        Row("CartPole-v1", "stream", 100_000, 475, with_defaults, needed=5),
        Row("Acrobot-v1", "stream", 300_000, -110, with_defaults, needed=5),
        Row("Pendulum-v1", "stream", 600_000, -200, with_defaults, needed=5),
        Row("gridworld", "stream", None, None, with_preset, seeds=3),
        Row("snake", "stream", None, None, with_preset, seeds=3),
        Row("LunarLander-v3", "stream", 500_000, None, with_defaults, seeds=3),
    ],
    "robots": [
        harder("Hopper-v5", "sac", 300_000, 3000),
        harder("Walker2d-v5", "sac", 300_000, 4000),
        harder("HalfCheetah-v5", "sac", 300_000, 8000),
        harder("Ant-v5", "sac", 300_000, 3500),
        harder("Humanoid-v5", "sac", 300_000, 3000),
        harder("BipedalWalker-v3", "sac", 300_000, 290),
        harder("MountainCarContinuous-v0", "sac", 50_000, 90),
    ],
    "images": [
        harder("MinAtar/Breakout-v1", "dqn", 2_000_000, 30),
        harder("MinAtar/SpaceInvaders-v1", "dqn", 2_000_000, 150),
        harder("MinAtar/Freeway-v1", "dqn", 2_000_000, 55),
        harder("orchard", "dqn", 200_000, 9),
        harder("MiniGrid-DoorKey-5x5-v0", "ppo", 200_000, 0.9, 100),
        Row("snake view=board, 300 s", "dqn", None, None, with_time_limit, 3, mean_target=50),
        Row("snake view=room, 60 s", "dqn", None, None, with_time_limit, 3, mean_target=90),
    ],
    "memory": [
        harder("CartPole-v1, no velocities", "ppo", 200_000, 475, 100, frames=4),
        harder("CartPole-v1, no velocities", "ppo", 200_000, 475, 100, recurrent=True),
        harder("Pendulum-v1, no velocities", "ppo", 300_000, -220, 100, frames=4),
        harder("Pendulum-v1, no velocities", "ppo", 300_000, -220, 100, recurrent=True),
        harder("recall", "ppo", 1_000_000, 0.95, 500, recurrent=True),
    ],
    "untried": [
        harder("LunarLanderContinuous-v3", "sac", 100_000, None),
        harder("InvertedDoublePendulum-v5", "sac", 50_000, None),
        harder("Reacher-v5", "sac", 50_000, None, 100),
        harder("MinAtar/Asterix-v1", "dqn", 500_000, None),
        harder("MiniGrid-LavaGapS5-v0", "ppo", 200_000, None, 100),
        harder("Acrobot-v1, no velocities", "ppo", 200_000, None, 100, recurrent=True),
    ],
    "awkward": [
        Row("CartPole, 8 flags that wake at step 45,000", "dqn", 60_000, 475, with_awkward),
        Row("CartPole, 4 idle inputs get noise of 1e-6", "dqn", 60_000, 475, with_awkward),
        Row("CartPole, a reading of 65,535; worst check after", "dqn", 100_000, 475, with_awkward),
        Row("CartPole, a fifth of the readings are -9999", "ppo", 200_000, 475, with_awkward),
        Row("CartPole, a fifth of the readings are -9999", "dqn", 100_000, None, with_awkward),
        Row("CartPole, the same gaps as flags", "dqn", 100_000, None, with_awkward),
        Row("CartPole, a reward of -1e6", "dqn", 60_000, 475, with_awkward),
        Row("CartPole, a reward of -1e6", "ppo", 100_000, 475, with_awkward),
        Row("CartPole in float64 near 1.7e9", "ppo", 100_000, 475, with_awkward),
        Row("CartPole, rewards of 1e20", "ppo", 100_000, 475, with_awkward),
        Row("hover in a narrow band", "ppo", 100_000, 0.9, with_awkward, needed=5),
        Row("Pendulum, gravity from 3 to 12", "ppo", 300_000, -260, with_awkward),
        Row("Pendulum, gravity from 3 to 12", "sac", 20_000, -260, with_awkward),
        Row("Pendulum, gravity from 3 to 12, explore_again", "sac", 20_000, -260, with_awkward),
        Row("Pendulum from a policy-only file; worst check", "sac", 20_000, -200, with_awkward),
    ],
    "adapting": [
        Row("gridworld, goal moved", agent, steps, None, with_moved_goal, seeds=10)
        for agent, steps in [("dqn", 30_000), ("ppo", 200_000), ("reinforce", 200_000)]
    ]
    + [Row("gridworld, goal moved, explore_again", "ppo", 200_000, None, with_moved_goal, seeds=10)],
}


def measure(row):
    """Print one row, and return whether it meets its target."""
    start = time.process_time()
    scores = []
    for seed in range(row.seeds):
        with threads(1):
            agent, score = row.run(row, seed)
        scores.append(score)
    seconds = (time.process_time() - start) / row.seeds
    figures = [f"{figure:.4g}" for figure in (np.mean(scores), min(scores), max(scores))]
    reached = row.seeds if row.target is None else sum(score >= row.target for score in scores)
    verdict = str(row.seeds) if row.target is None else f"{reached} of {row.seeds} reach {row.target:.4g}"
    who = ", ".join([row.agent.upper(), *(f"{name}={value}" for name, value in row.settings.items())])
    if row.target is None and row.mean_target is not None:
        verdict += f"; target {row.mean_target:,}"
    cells = [row.env, who, f"{agent.steps:,}", *figures, verdict, f"{seconds:.1f}"]
    print("|", " | ".join(cells), "|", flush=True)
    return reached >= min(row.needed, row.seeds) and np.mean(scores) >= (row.mean_target or -np.inf)


def main(wanted):
    met, most = [], min((int(word[6:]) for word in wanted if word.startswith("seeds=")), default=100)
    wanted = [word for word in wanted if not word.startswith("seeds=")]
    for title, rows in TABLES.items():
        if chosen := [row for row in rows if not wanted or title in wanted or row.env in wanted]:
            print(f"\n{title}\n\n| Environment | Agent | Steps | Mean | Worst | Best | Seeds | CPU s per seed |")
            print("|---|---|--:|--:|--:|--:|---|--:|")
            met += [measure(row._replace(seeds=min(row.seeds, most))) for row in chosen]
    if not met:
        sys.exit(f"Name a table ({', '.join(TABLES)}) or an environment in one.")
    sys.exit(not all(met))


if __name__ == "__main__":
    main(sys.argv[1:])

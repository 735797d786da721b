"""What imitation gives: `python benchmarks/imitation.py [lander] [maze] [car] [AGENT ...] [seeds=3]`.

Prints the Markdown tables of docs/imitation.md, and exits with 1 if a row misses its target. Every score is that of
`policy` on episodes that neither the recording nor training has. It needs `pip install "gymnasium[box2d]"`.
"""

import sys
import time

import gymnasium
import numpy as np
from gymnasium import spaces

from pocketautograd import Tensor, stack, where, zeros
from pocketenvs import Simulator, SimulatorEnv
from pocketrl import Recording, make_agent, threads

LANES, STRIDE, GAP = 6, 0.05, 0.3
WAYS = np.float32([[1, 0], [-1, 0], [0, 1], [0, -1]])


class Switchbacks(Simulator):
    """A point in the unit square, which walls split into lanes that join at alternate ends.

    Only leaving the last lane pays: 1 - 0.9 × steps / 300, as in MiniGrid.
    """

    observation_space, max_steps = spaces.Box(0, 1, (2,)), 300

    def __init__(self, continuous=False):
        self.continuous = continuous
        self.action_space = spaces.Box(-1, 1, (2,)) if continuous else spaces.Discrete(4)

    def reset(self, rng, n):
        return {"place": rng.uniform((n, 2), 0.0, 0.15), "time": zeros(n)}

    def step(self, state, action, rng):
        place, time = state["place"], state["time"] + 1
        push = action if self.continuous else Tensor(WAYS)[action]
        moved = place + STRIDE * (push + rng.normal(place.shape, std=0.1))
        x, y = moved[:, 0].clip(0, 1), moved[:, 1].clip(0, None)
        lane, next_lane = (place[:, 1] * LANES).floor(), (y * LANES).floor()
        wall = where(lane < next_lane, lane, next_lane)
        y = where((lane == next_lane) | where(wall % 2 == 0, x > 1 - GAP, x < GAP), y, place[:, 1])
        state = {"place": stack([x, y.clip(0, 1)], axis=1), "time": time}
        return state, where(y >= 1, 1 - 0.9 * time / self.max_steps, 0), y >= 1

    def observe(self, state, rng):
        return state["place"]


def wanderer(env, obs, rng):
    """Walks each lane to its far end, well past the gap, and moves at random three times in ten."""
    x, lane = obs[0], int(obs[1] * LANES)
    centred = obs[1] * LANES - lane > 0.3
    way = 2 if not centred or (x > 0.92 if lane % 2 == 0 else x < 0.08) else lane % 2
    way = int(rng.integers(4)) if rng.random() < 0.3 else way
    return way if isinstance(env.action_space, spaces.Discrete) else WAYS[way]


def lander(env, obs, rng):
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return heuristic(env, obs)


def rocker(env, obs, rng):
    """Pushes the car the way that it rolls, and moves at random three times in ten."""
    return int(rng.integers(3)) if rng.random() < 0.3 else 2 * int(obs[1] >= 0)


def recorded(world, player, episodes, seed):
    env = gymnasium.make(world) if isinstance(world, str) else SimulatorEnv(world)
    recording, rng = Recording(env.observation_space, env.action_space), np.random.default_rng(seed)
    for episode in range(episodes):
        obs, over = env.reset(seed=1000 * seed + episode)[0], False
        while not over:
            next_obs, reward, terminated, truncated, _ = env.step(action := player(env, obs, rng))
            recording.add(obs, action, reward, next_obs, terminated=terminated, truncated=truncated)
            obs, over = next_obs, terminated or truncated
    return recording


def score(agent, episodes=100):
    return agent.evaluate(episodes=episodes, seed=10**6).mean


def keeps(world, name, steps, seed):
    """From 20 episodes of the heuristic; then trained on, and scored after every tenth of `steps`."""
    recording, agent = recorded(world, lander, 20, seed), make_agent(world, name, seed=seed)
    seconds, cloned, later = agent.imitate(recording).seconds, score(agent), []
    for _ in range(10):
        agent.train(steps=steps // 10)
        later.append(score(agent, 50))
    met = cloned >= 200 and min(later) >= 0.8 * cloned
    return [recording.returns.mean(), seconds, cloned, min(later), 100 * min(later) / cloned, later[-1]], met


def improves(world, name, steps, seed, player):
    """Trained for `steps` with no recording, and for as many after imitating 5 episodes."""
    recording = recorded(world, player, 5, seed)
    alone, agent = (make_agent(world, name, seed=seed) for _ in range(2))
    alone.train(steps=steps)
    agent.imitate(recording)
    cloned = score(agent)
    agent.train(steps=steps)
    final = score(agent)
    return [
        score(alone),
        recording.returns.mean(),
        recording.returns.max(),
        cloned,
        final,
    ], final > recording.returns.max()


KEEPS = "Recording | Seconds | After `imitate` | Lowest later | As a percentage | At the end"
IMPROVES = "With no recording | Recording | Its best episode | After `imitate` | Trained on"
TABLES = {
    "lander": (
        KEEPS,
        keeps,
        [
            ("LunarLander-v3", "dqn", 150_000),
            ("LunarLander-v3", "ppo", 300_000),
            ("LunarLanderContinuous-v3", "sac", 60_000),
        ],
    ),
    "maze": (
        IMPROVES,
        lambda *row: improves(*row, wanderer),
        [
            (Switchbacks(), "dqn", 200_000),
            (Switchbacks(), "ppo", 500_000),
            (Switchbacks(True), "sac", 100_000),
        ],
    ),
    "car": (
        IMPROVES,
        lambda *row: improves(*row, rocker),
        [("MountainCar-v0", "dqn", 100_000), ("MountainCar-v0", "ppo", 300_000)],
    ),
}


def main(words):
    seeds = next((int(word.removeprefix("seeds=")) for word in words if word.startswith("seeds=")), 3)
    missed = False
    for table in [word for word in words if word in TABLES] or TABLES:
        heading, run, rows = TABLES[table]
        print(f"\n| Agent | Steps | {heading} |\n|---|{'--:|' * (heading.count('|') + 2)}")
        for world, name, steps in [row for row in rows if row[1] in words] or rows:
            label, start = name.upper(), time.process_time()
            figures, met = zip(*(run(world, name, steps, seed) for seed in range(seeds)), strict=True)
            cells = [", ".join(f"{x:.{2 * (abs(x) < 10)}f}" for x in column) for column in zip(*figures, strict=True)]
            print(f"| {label} | {steps:,} | {' | '.join(cells).replace('-', '−')} |", flush=True)
            print(f"{sum(met)} of {seeds} met the target; {time.process_time() - start:.0f} s", file=sys.stderr)
            missed |= not all(met)
    return int(missed)


if __name__ == "__main__":
    with threads(1):
        sys.exit(main(sys.argv[1:]))

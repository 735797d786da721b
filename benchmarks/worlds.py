"""Time each bundled world, singly and in batches, beside Gymnasium's own. Exits with 1 if one of ours is slower.

python benchmarks/worlds.py
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from rich.console import Console
from rich.table import Table

from pocketautograd import Tensor, jit, loop
from pocketenvs import Runner, make_world

BATCHES = (16, 256, 4096)
LOOPS = (1, 256, 4096)
STEPS = 1000
ROWS = [
    ("GridWorld", "pocket/GridWorld-v0", {}, "FrozenLake8x8-v1"),
    ("Snake", "pocket/Snake-v0", {}, None),
    ("Snake, room view", "pocket/Snake-v0", {"view": "room"}, None),
    ("CartPole", "pocket/CartPole-v0", {}, "CartPole-v1"),
    ("Pendulum", "pocket/Pendulum-v0", {}, "Pendulum-v1"),
]


def microseconds(work: Callable[[], object], steps: int) -> float:
    """CPU time a step: the best of five runs, after one that compiles."""
    work()
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / steps * 1e6


def random_actions(space: gymnasium.Space[Any], count: int) -> list[Any]:
    space.seed(0)
    return [space.sample() for _ in range(count)]


def single(env_id: str, **arguments: Any) -> float:
    """`gymnasium.make`, wrappers and resets included."""
    env = gymnasium.make(env_id, **arguments)
    actions = random_actions(env.action_space, 5 * STEPS)
    env.reset(seed=0)

    def work() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return microseconds(work, len(actions))


def batched(env_id: str, n: int, **arguments: Any) -> float:
    """`gymnasium.make_vec`, which takes an environment's own vector version where it has one."""
    envs = gymnasium.make_vec(env_id, n, **arguments)
    native = not isinstance(envs, gymnasium.vector.SyncVectorEnv)
    actions = random_actions(envs.action_space, 100 if native else max(5 * STEPS // n, 2))
    envs.reset(seed=0)

    def work() -> None:
        for action in actions:
            envs.step(action)

    return microseconds(work, n * len(actions))


def in_loop(env_id: str, n: int, **arguments: Any) -> float:
    """Copies inside a compiled loop, as training runs them."""
    runner, steps = Runner(make_world(env_id, **arguments), n), max(20 * STEPS // n, 200)
    choices = np.array(random_actions(runner.simulator.action_space, 1000))
    actions = Tensor(choices[np.random.default_rng(0).integers(1000, size=(steps, n))])

    def step(i: Tensor) -> None:
        runner.step(actions[i])

    return microseconds(jit(lambda: loop(steps, step)), steps * n)


def main() -> int:
    table = Table("µs a step", *(f"Loop, {n}" for n in LOOPS), "Env", *(f"VectorEnv, {n}" for n in BATCHES))
    slower = []
    for name, env_id, arguments, peer in ROWS:
        ours = [single(env_id, **arguments), *(batched(env_id, n, **arguments) for n in BATCHES)]
        table.add_row(name, *(f"{figure:.3g}" for figure in [*(in_loop(env_id, n, **arguments) for n in LOOPS), *ours]))
        if peer is not None:
            theirs = [single(peer), *(batched(peer, n) for n in BATCHES)]
            table.add_row(f"  {peer}", *[""] * len(LOOPS), *(f"{figure:.3g}" for figure in theirs), style="dim")
            if any(mine > other for mine, other in zip(ours, theirs, strict=True)):
                slower.append(name)
    Console(width=130).print(table)
    if slower:
        print(f"Slower than Gymnasium's own: {', '.join(slower)}")
    return int(bool(slower))


if __name__ == "__main__":
    sys.exit(main())

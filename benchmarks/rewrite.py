"""What rewriting a game as a Simulator gains: one arena game, written both ways, checked and then trained on.

python benchmarks/rewrite.py
python benchmarks/rewrite.py sort     what np.sort costs under jit, by size
"""

import math
import os
import statistics
import sys
import tempfile
import time
import timeit
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pocketautograd import Generator, Program, Tensor, jit, zeros
from pocketenvs import Simulator, State, check_simulator

BULLETS, NEAREST, LIVES, LIMIT = 8, 3, 3, 300
SPEED, BULLET_SPEED, REACH = 0.05, 0.04, 0.1
OBSERVATIONS = spaces.Box(-4, 4, (5 + 4 * NEAREST,), np.float32)
ACTIONS = spaces.Box(-1, 1, (2,), np.float32)
SECONDS, ROUNDS = 2.0, 3


class ArenaGame(gymnasium.Env):
    """Collect coins, and dodge bullets. One that hits or leaves is fired again from the rim, at the player."""

    observation_space, action_space = OBSERVATIONS, ACTIONS

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.x, self.y, self.lives, self.steps = 0.0, 0.0, LIVES, 0
        self.coin, self.bullets = self.place_coin(), [self.fire() for _ in range(BULLETS)]
        return self.observe(), {}

    def place_coin(self) -> list[float]:
        return [self.np_random.uniform(-1, 1), self.np_random.uniform(-1, 1)]

    def fire(self) -> list[float]:
        side = self.np_random.uniform(-math.pi, math.pi)
        x, y = 1.5 * math.cos(side), 1.5 * math.sin(side)
        return [x, y, math.atan2(self.y - y, self.x - x)]

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        dx, dy = action.tolist()
        pace = SPEED / max(math.hypot(dx, dy), 1)
        self.x, self.y = min(max(self.x + dx * pace, -1), 1), min(max(self.y + dy * pace, -1), 1)
        reward = 0.0
        if math.hypot(self.coin[0] - self.x, self.coin[1] - self.y) < REACH:
            reward, self.coin = 1.0, self.place_coin()
        for i, (x, y, heading) in enumerate(self.bullets):
            x, y = x + BULLET_SPEED * math.cos(heading), y + BULLET_SPEED * math.sin(heading)
            hit = math.hypot(x - self.x, y - self.y) < REACH
            self.bullets[i] = self.fire() if hit or math.hypot(x, y) > 1.6 else [x, y, heading]
            self.lives, reward = self.lives - hit, reward - hit
        self.steps += 1
        return self.observe(), reward, self.lives <= 0, self.steps >= LIMIT, {}

    def observe(self) -> np.ndarray:
        seen = [self.x, self.y, self.coin[0] - self.x, self.coin[1] - self.y, max(self.lives, 0)]
        for x, y, heading in sorted(self.bullets, key=lambda b: math.hypot(b[0] - self.x, b[1] - self.y))[:NEAREST]:
            seen += [x - self.x, y - self.y, math.cos(heading), math.sin(heading)]
        return np.array(seen, np.float32)


class Arena(Simulator):
    """The same game, for many copies at once."""

    observation_space, action_space = OBSERVATIONS, ACTIONS
    max_steps, interchangeable = LIMIT, True

    def reset(self, rng: Generator, n: int) -> State:
        player, lives = zeros((n, 2)), zeros(n, np.int64) + LIVES
        return {"player": player, "lives": lives, "coin": rng.uniform((n, 2), -1, 1), "bullets": self.fire(player, rng)}

    def fire(self, player: Tensor, rng: Generator) -> Tensor:
        side = rng.uniform((len(player), BULLETS), -np.pi, np.pi)
        x, y = 1.5 * np.cos(side), 1.5 * np.sin(side)
        return np.stack([x, y, np.arctan2(player[:, 1:] - y, player[:, :1] - x)], axis=-1)

    def step(self, state: State, action: Tensor, rng: Generator) -> tuple[State, Tensor, Tensor]:
        pace = SPEED / np.maximum(np.linalg.norm(action, axis=1, keepdims=True), 1)
        player = np.clip(state["player"] + action * pace, -1, 1)
        collected = np.linalg.norm(state["coin"] - player, axis=1) < REACH
        coin = np.where(collected[:, None], rng.uniform(player.shape, -1, 1), state["coin"])
        x, y, heading = np.moveaxis(state["bullets"], -1, 0)
        x, y = x + BULLET_SPEED * np.cos(heading), y + BULLET_SPEED * np.sin(heading)
        hit = np.hypot(x - player[:, :1], y - player[:, 1:]) < REACH
        spent = hit | (np.hypot(x, y) > 1.6)
        bullets = np.where(spent[..., None], self.fire(player, rng), np.stack([x, y, heading], axis=-1))
        lives = state["lives"] - (hits := np.count_nonzero(hit, axis=1))
        return {"player": player, "lives": lives, "coin": coin, "bullets": bullets}, collected - hits, lives <= 0

    def observe(self, state: State, rng: Generator) -> Tensor:
        player, heading = state["player"], state["bullets"][..., 2:]
        offsets = state["bullets"][..., :2] - player[:, None]
        nearest = np.argsort(np.linalg.norm(offsets, axis=-1))[:, :NEAREST, None]
        bullets = np.take_along_axis(np.dstack([offsets, np.cos(heading), np.sin(heading)]), nearest, axis=1)
        lives = np.maximum(state["lives"], 0)
        return np.column_stack([player, state["coin"] - player, lives, bullets.reshape(len(player), -1)])


def state_of(game: ArenaGame) -> dict[str, Any]:
    return {"player": [game.x, game.y], "lives": game.lives, "coin": game.coin, "bullets": game.bullets}


def steps_a_second(agent: Any, env: Any) -> float:
    """In CPU time, on one thread."""
    start, before = time.process_time(), agent.steps
    agent.train(env, seconds=SECONDS, threads=1)
    return (agent.steps - before) / (time.process_time() - start)


def microseconds_a_step(game: ArenaGame, steps: int = 20_000) -> float:
    actions, start = np.random.default_rng(0).uniform(-1, 1, (steps, 2)), time.process_time()
    game.reset(seed=0)
    for action in actions:
        if any(game.step(action)[2:4]):
            game.reset()
    return (time.process_time() - start) / steps * 1e6


def time_sort(shape: tuple[int, ...]) -> None:
    array = np.random.default_rng(0).random(shape, np.float32)
    program = Program(lambda x, y: y.fill(np.sort(x)), x=Tensor(array), y=zeros(shape))
    compiling, calls = timeit.timeit(program, timer=time.process_time, number=1), max(3, 50_000 // array.size)
    ours, numpys = (
        min(timeit.repeat(work, timer=time.process_time, number=calls)) / calls * 1e6
        for work in (program.run, lambda: np.sort(array, kind="stable"))
    )
    print(f"{shape}: compiling {compiling * 1e3:.0f} ms, a call {ours:.1f} µs, NumPy {numpys:.1f} µs")


def time_sorts() -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["POCKETRL_CACHE"] = cache
        jit(np.sort)(zeros(3))  # loads the compiler
        for shape in ((8,), (100,), (10_000,), (256, 8), (256, 100)):
            time_sort(shape)


def time_training() -> None:
    from pocketrl import PPO, SAC

    check_simulator(Arena(), against=ArenaGame(), state_of=state_of)
    print(f"The two agree. A step of the Python game takes {microseconds_a_step(ArenaGame()):.1f} µs.")
    for kind in (PPO, SAC):
        runs = [(kind.for_env(env, seed=0), env) for env in (ArenaGame(), Arena())]
        for agent, env in runs:  # past compiling, and the steps before learning starts
            agent.train(env, steps=12_000, threads=1)
        rounds = [[steps_a_second(*run) for run in runs] for _ in range(ROUNDS)]
        game, world = map(statistics.median, zip(*rounds, strict=True))
        ratios = ", ".join(f"{b / a:.2f}" for a, b in rounds)
        print(f"{kind.__name__}: game {game:,.0f}, Simulator {world:,.0f} steps/s: {world / game:.1f}× ({ratios})")


if __name__ == "__main__":
    time_sorts() if sys.argv[1:] == ["sort"] else time_training()

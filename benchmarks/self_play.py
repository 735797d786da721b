"""How well self-play learns: `python benchmarks/self_play.py [connect4 tictactoe rps arena cooperative] [seeds=N]`.

Prints the figures of docs/self-play.md, on one core, and exits with 1 if one misses its target. Needs PettingZoo.
"""

import random
import runpy
import sys
import time
from itertools import pairwise
from pathlib import Path

import minimax
import numpy as np

from pocketrl import make_agent, threads


def connect4(seed):
    agent = make_agent("connect4", seed=seed)
    start = time.process_time()
    agent.train(steps=10**9, every=20_000, callback=lambda _: time.process_time() - start > 300)
    for depth, target in ((4, 0.9), (6, 0.85)):
        yield (
            f"score against depth {depth}",
            agent.evaluate(episodes=200, opponent=minimax.connect4(depth)).score,
            target,
        )
    levels = agent.levels(3)
    for name, (below, level) in zip(("easy", "medium", "hard"), pairwise(["random", *levels]), strict=True):
        yield f"{name} against the one below", level.evaluate(episodes=400, opponent=below, opening=1).score, 0.7
    yield "millions of steps", agent.steps / 1e6, 0


def tictactoe(seed):
    """Every line of play that a perfect player could choose, from both seats."""
    agent = make_agent("classic/tictactoe-v3", seed=seed)
    agent.train()

    def after_their_move(own, other):
        if any(other.issuperset(line) for line in minimax.LINES):
            return [False]
        if len(own | other) == 9:
            return [True]
        board = np.array([[cell in own, cell in other] for cell in range(9)], np.int8)
        obs = {"observation": board.reshape(3, 3, 2), "action_mask": 1 - board.sum(axis=1, dtype=np.int8)}
        return after_our_move(own | {int(agent.policy(obs))}, other)

    def after_our_move(own, other):
        replies = minimax.perfect_moves(other, own)[1]
        return [safe for cell in replies for safe in after_their_move(own, other | {cell})] if replies else [True]

    empty = frozenset()
    yield "share of lines not lost", np.mean(after_their_move(empty, empty) + after_our_move(empty, empty)), 1


def rps(seed):
    agent = make_agent("classic/rps-v2", seed=seed)
    agent.train(steps=300_000)
    furthest = max(np.abs(agent.scores(last) - 1 / 3).max() for last in range(4))
    yield "furthest from a third, negated", -furthest, -0.05


def arena(seed):
    game, rng, scores = (
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / "arena.py")),
        random.Random(seed),
        [],
    )
    agent = game["new_agent"](seed)
    for mark in range(100_000, 1_000_001, 100_000):
        game["self_play"](agent, mark, rng)
        scores.append(game["score_against_bot"](agent, 200, seed=mark))
    yield "last score against the bot", scores[-1], 0.85
    yield "deepest fall below its best", (scores - np.maximum.accumulate(scores)).min(), -0.1


def cooperative(seed):
    """Four pursuers, in a task that played no part in choosing the defaults."""
    small = {"x_size": 8, "y_size": 8, "n_pursuers": 4, "n_evaders": 8, "obs_range": 5, "max_cycles": 100}
    agent = make_agent("sisl/pursuit-v6", env_args=small, seed=seed)
    yield "return, untrained and sampling", agent.evaluate(episodes=20, temperature=1).mean, -np.inf
    agent.train(steps=100_000)
    yield "return, trained and sampling", agent.evaluate(episodes=20, temperature=1).mean, -np.inf
    yield "return, trained", agent.evaluate(episodes=20).mean, -np.inf


def main(words):
    seeds, met = next((int(word[6:]) for word in words if word.startswith("seeds=")), 3), True
    tasks = (connect4, tictactoe, rps, arena, cooperative)
    for task in [task for task in tasks if task.__name__ in words] or tasks:
        for seed in range(seeds):
            start = time.process_time()
            with threads(1):
                figures = list(task(seed))
            met &= all(value >= target for _, value, target in figures)
            shown = "; ".join(
                f"{name} {value:.3g}{' (missed)' * int(value < target)}" for name, value, target in figures
            )
            print(f"{task.__name__}, seed {seed}: {shown}; {time.process_time() - start:.0f} s", flush=True)
    sys.exit(not met)


if __name__ == "__main__":
    main(sys.argv[1:])

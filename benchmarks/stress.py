"""The long reliability runs behind docs/reliability.md. Each prints what it saw, and raises if a promise is broken.

python benchmarks/stress.py [fuzz fuzz_states kills features disk states steps billions agents age parallel threads]

It needs Linux, for /proc and the resource limits. The runs on device states need `cc`, with its sanitizers.
"""

import copy
import gc
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from device_states import fuzz_states, states
from fuzzing import FORK, ODD, in_child, mangled, resident, survive

import pocketrl
from pocketautograd import Generator, jit, loop, zeros
from pocketdemos.playground.expression import Expression
from pocketenvs import GridWorld
from pocketrl.cli.config import read_config
from pocketrl.files import container
from pocketrl.loops import plots

WORLDS = {"dqn": "cartpole", "reinforce": "cartpole", "ppo": "pendulum", "sac": "pendulum"}
SPAWN = multiprocessing.get_context("spawn")


def small(name: str, steps: int = 2000, seed: int = 0) -> pocketrl.Agent:
    """A small agent that has begun to learn."""
    memory = {"buffer_size": 500, "warmup": 100, "batch_size": 16} if name in ("dqn", "sac") else {"rollout_steps": 32}
    agent = pocketrl.make_agent(WORLDS[name], name, seed=seed, hidden=(8,), **memory)
    agent.train(steps=steps)
    return agent


def recorded(agent: pocketrl.Agent) -> pocketrl.Recording:
    """Random steps in the agent's spaces."""
    spaces = agent.observation_space, agent.action_space
    recording = pocketrl.Recording(*spaces)
    for space in spaces:
        space.seed(0)
    for step in range(30):
        recording.add(spaces[0].sample(), spaces[1].sample(), step, spaces[0].sample(), terminated=step % 9 == 8)
    return recording


def featured() -> dict[str, pocketrl.Agent]:
    """Small agents that have begun to learn with images, memory, a recording, or a pool of snapshots."""
    replay, board = {"buffer_size": 300, "warmup": 100, "hidden": (8,)}, {"view": "board", "size": 5}
    agents = {
        "images": pocketrl.make_agent("snake", "dqn", env_args=board, frames=2, channels=(2,), n_envs=1, **replay),
        "memory": pocketrl.make_agent("cartpole", "ppo", recurrent=True, hidden=(8,), n_envs=1, rollout_steps=64),
        "imitation": pocketrl.make_agent("pendulum", "sac", batch_size=16, **replay),
        "self-play": pocketrl.make_agent("connect4", channels=(2,), n_envs=1, pool_share=0.5, **replay),
    }
    agents["imitation"].imitate(recorded(agents["imitation"]))
    for agent in agents.values():
        agent.train(steps=3000)
        agent.learner.overshoot.assign(0)
    return agents


def contents(agent: pocketrl.Agent) -> dict[str, bytes]:
    """All that it would save, but for the running episodes."""
    return {name: x.tobytes() for name, x in agent._snapshot(False).arrays.items() if not name.startswith("loop.")}


# Fuzzing

CONFIG = b'env = "snake"\nagent = "dqn"\nsteps = 300_000\nlr = 5e-4\nhidden = [128, 128]\n[env_args]\nsize = 12\n'


def forge(good: Path, file: Path, rng: random.Random) -> None:
    """Write `good` with one header value or array changed, and a checksum to match."""
    with container.opened(good, kind := container.format_of(good)) as (_, header, stored):
        arrays = dict(stored)
    if rng.random() < 0.5:
        part = rng.choice(
            [header, header.get("settings", header), *(value for value in header.values() if type(value) is dict)]
        )
        odd = rng.choice(ODD)
        part[rng.choice(sorted(part) or ["x"])] = rng.choice([odd, odd, [odd] * 2])
    else:
        array = arrays[name := rng.choice(sorted(arrays))]
        filled = np.full(array.shape, rng.choice([-1, 0, 7, 2**31 - 1, 2**61])).astype(array.dtype)
        arrays[name] = rng.choice([filled, filled, filled, array.ravel()[1:], array[None], array != 0])
    container.write(file, kind, header, arrays)


def fuzz(folder: Path, cases: int = 5000) -> None:
    file, kinds = folder / "case", {name: small(name) for name in WORLDS} | featured()
    goods, recordings = ([folder / f"{name}{suffix}" for name in kinds] for suffix in ("", ".recording"))
    for agent, good, recording in zip(kinds.values(), goods, recordings, strict=True):
        agent.save(good)
        recorded(agent).save(recording)
    kinds["ppo"].train(steps=3000, csv=folder / "log")

    def written(data: bytes, rng: random.Random) -> Path:
        file.unlink(missing_ok=True)
        file.write_bytes(mangled(data, rng))
        return file

    def damaged(rng: random.Random) -> None:
        good = rng.choice(goods)
        assert contents(pocketrl.load(written(good.read_bytes(), rng))) == contents(pocketrl.load(good))

    def forged(rng: random.Random) -> None:
        forge(rng.choice(goods), file, rng)
        pocketrl.load(file)

    def recording(rng: random.Random) -> None:
        good = rng.choice(recordings)
        forge(good, file, rng) if rng.random() < 0.5 else written(good.read_bytes(), rng)
        assert np.isfinite(pocketrl.Recording.load(file).returns).all()

    def expression(rng: random.Random) -> None:
        formula = Expression(mangled(b"(w*x + tanh(b) - 10)**2 / sqrt(x)", rng).decode(errors="replace"))
        formula.evaluate(dict.fromkeys(formula.names, 2.0))[0].backward()

    for job in [
        ("damaged agents", cases, damaged, pocketrl.CheckpointError),
        ("forged agents", cases, forged, pocketrl.CheckpointError),
        ("recordings", cases, recording, pocketrl.CheckpointError),
        ("logs", cases, lambda rng: plots._columns(written((folder / "log").read_bytes(), rng)), pocketrl.UsageError),
        ("configs", cases, lambda rng: read_config(written(CONFIG, rng)), pocketrl.UsageError),
        ("maps", cases, lambda rng: GridWorld(written(b"S..#\n.X..\n...G\n", rng)), ValueError),
        ("expressions", cases, expression, ValueError),
    ]:
        in_child(partial(survive, *job))


# Saving


def kills(folder: Path, count: int = 200) -> None:
    """Kill a run that saves all the time. What it leaves must be, bit for bit, an unbroken run at that step."""
    _kill(folder, small("dqn"), count)


def features(folder: Path, count: int = 30) -> None:
    """`kills`, for each of the `featured` agents."""
    for name, agent in featured().items():
        print(name, end=": ")
        _kill(folder / name, agent, count)


def _kill(folder: Path, unbroken: pocketrl.Agent, count: int) -> None:
    file, rng = folder / "agent", random.Random(0)
    unbroken.save(file)
    for _ in range(count):
        saving = {"every": 64, "checkpoint": file, "checkpoint_seconds": 0}
        child = FORK.Process(target=partial(unbroken.train, seconds=60, **saving))
        child.start()
        time.sleep(rng.uniform(0.01, 0.1))
        child.kill()
        child.join()
        assert child.exitcode == -9
        saved = pocketrl.load(file)
        unbroken.train(steps=saved.steps - unbroken.steps)
        assert contents(saved) == contents(unbroken)
    cut = len(list(folder.glob(".*.partial")))
    print(f"{count} kills over {unbroken.steps:,} steps, at least {cut} of them in mid-write: every file was exact")


def disk(folder: Path, count: int = 200) -> None:
    """Let writes fail after each of `count` sizes, as on a disk that fills."""
    file, agent = folder / "agent", small("dqn")
    agent.save(file)
    good, limits = file.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in np.linspace(0, len(good) - 100, count, dtype=int).tolist():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            agent.train(steps=64, checkpoint=file)
        except pocketrl.CheckpointError:
            assert file.read_bytes() == good and list(folder.iterdir()) == [file]
        else:
            raise AssertionError(f"it claimed to save in {room} bytes")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    agent.save(file)
    assert contents(pocketrl.load(file)) == contents(small("dqn", agent.steps))
    print(f"{count} failed writes: the earlier file stayed, and no learning was lost")


# Long lives


def live(name: str, total: int, **settings: Any) -> None:
    """Train for `total` steps in one call. The history's bounded lists must be full by half of them."""
    agent, sizes = pocketrl.make_agent("cartpole", name, **settings), []
    agent.train(steps=total, every=total // 25_000, callback=lambda _: sizes.append(resident()))
    half, most = max(sizes[: len(sizes) // 2]), max(sizes)  # peaks, since the system may page idle memory out
    score = agent.evaluate().mean
    print(
        f"{name}: {agent.steps:,} steps; {sizes[len(sizes) // 100]:.1f} MB at 1%, {half:.1f} MB by half, "
        f"at most {most:.1f} MB; it scores {score:.0f}"
    )
    assert agent.steps == total and most - half < 5 and score >= 475


def steps(folder: Path) -> None:
    live("ppo", 3 * 10**8, hidden=(32,), n_envs=16, epochs=1)
    live("dqn", 3 * 10**8, hidden=(32,), n_envs=16, train_every=64)


def billions(folder: Path) -> None:
    live("reinforce", 2**32 + 2**26)


def agents(folder: Path) -> None:
    """Make, train, use and drop 1,000 agents, with no help from `gc.collect`."""
    sizes = []
    for seed in range(1000):
        agent = pocketrl.make_agent(WORLDS[name := list(WORLDS)[seed % 4]], name, seed=seed)
        agent.train(steps=1100)
        agent.policy(agent.observation_space.sample())
        sizes.append(resident())
    early, late = max(sizes[:500]), max(sizes[500:])
    alive = sum(isinstance(item, pocketrl.Agent) for item in gc.get_objects())
    print(f"1,000 agents: at most {early:.0f} MB in the first 500, {late:.0f} MB in the rest; {alive} await collection")
    assert late < early * 1.1


def age(folder: Path) -> None:
    """Wind the counters on to just below 2**24 and 2**32, and train across. Then really draw 2**32 numbers."""
    for name in WORLDS:
        for power in (24, 32):
            agent = small(name)
            tally = agent.learner.experience.count if name in ("dqn", "sac") else agent.learner.experience.first
            for counter in (
                agent.learner.algorithm.steps,
                agent.learner.algorithm.updates,
                agent.learner.episodes,
                tally,
            ):
                counter.assign(counter + (2**power - 2560))
            young, before = small(name), agent.updates
            agent.save(folder / "old")
            resumed = pocketrl.load(folder / "old")
            agent.train(steps=2048)
            resumed.train(steps=1024)
            resumed = copy.deepcopy(resumed)
            resumed.train(steps=1024)
            expected = -young.updates
            young.train(steps=2048)
            assert (agent.steps, agent.updates - before) == (young.steps + 2**power - 2560, expected + young.updates)
            assert contents(resumed) == contents(agent)
    rng, total = Generator(0), zeros((), np.float64)
    start, first = rng.state.item(), Generator(0).bits(1000).tolist()

    def draw(_: Any) -> None:
        total.assign(total + rng.uniform(2**12).sum())

    jit(lambda: loop(2**20, draw))()
    assert rng.state.item() == (start + 2**32 * 0x9E3779B97F4A7C15) % 2**64
    assert not set(first) & set(rng.bits(1000).tolist()) and abs(total.item() / 2**32 - 0.5) < 2e-5
    print(f"counters are exact across 2**24 and 2**32; 2**32 uniform draws average {total.item() / 2**32:.6f}")


def learned(job: tuple[str, int]) -> dict[str, bytes]:
    return contents(small(job[0], 5000, job[1]))


def parallel(folder: Path, seeds: int = 8) -> None:
    """Agents in threads and processes must learn what they do alone. Each pool starts with an empty cache."""
    jobs, results = [(name, seed) for seed in range(seeds) for name in WORLDS], []
    for pool in (ProcessPoolExecutor(4, FORK), ProcessPoolExecutor(4, SPAWN), ThreadPoolExecutor(8)):
        os.environ["POCKETRL_CACHE"] = tempfile.mkdtemp(dir=folder)
        with pool:
            results.append(list(pool.map(learned, jobs)))
    alone = [learned(job) for job in jobs]
    assert results == [alone] * 3
    print(f"{len(jobs)} agents each in 4 forked processes, 4 spawned ones and 8 threads: all as they are alone")


def threaded(job: tuple[str, str, int, int]) -> dict[str, bytes]:
    agent = pocketrl.make_agent(job[1], job[0], hidden=(96, 96))
    agent.train(steps=job[2], threads=job[3])
    return contents(agent)


def threads(folder: Path) -> None:
    """Runs on 2, 3 and 8 threads, two at a time so that they disturb each other, must learn what one thread does."""
    work = [
        ("sac", "pendulum", 2000),
        ("ppo", "cartpole", 30_000),
        ("dqn", "Acrobot-v1", 8000),
        ("dqn", "connect4", 12_000),
    ]
    jobs = [(*each, count) for count in (2, 3, 8) * 2 for each in work]
    with ProcessPoolExecutor(2, SPAWN) as pool:
        assert list(pool.map(threaded, jobs)) == list(pool.map(threaded, [(*each, 1) for each in work])) * 6
    print(f"{len(jobs)} runs on 2, 3 and 8 threads under load: all as on one")


RUNS = {
    run.__name__: run
    for run in (fuzz, fuzz_states, kills, features, disk, states, steps, billions, agents, age, parallel, threads)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(RUNS):
        sys.exit(f"There is no run {min(unknown)!r}; choose from {', '.join(RUNS)}.")
    for chosen in sys.argv[1:] or RUNS:
        with tempfile.TemporaryDirectory() as scratch:
            in_child(partial(RUNS[chosen], Path(scratch)))

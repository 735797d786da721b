"""Exports on small boards, counted in QEMU: `python benchmarks/devices.py [estimates] [int8] [stream] [robot]`.

Prints the figures of docs/devices.md, and exits with 1 if a target is missed. It needs what
boards.py names, and `pip install "gymnasium[box2d]"`.
"""

import ctypes
import re
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from boards import EXAMPLE, instructions, run
from gymnasium.spaces import Box, Discrete
from tasks import Balancer

import pocketrl
from pocketenvs import SimulatorEnv
from pocketrl import environments

missed = []


def held(text, holds):
    missed.extend([text] * (not holds))
    return text if holds else f"{text} (MISSES)"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def observations(name, agent, count=200):
    env = environments.make_gym(name)
    obs, found = env.reset(seed=0)[0], []
    while len(found) < count:
        found.append(obs)
        obs, _, *ended, _ = env.step(agent.policy(obs))
        obs = env.reset()[0] if any(ended) else obs
    return np.float64(found)


def estimates(folder):
    """The printed estimates over QEMU's counts, and a policy's instructions for each multiply-add."""
    replay = {"hidden": (32, 32), "warmup": 64, "batch_size": 32}
    cases = [
        ("dqn", "CartPole-v1", replay, 16),
        ("sac", "Pendulum-v1", replay, 8),
        ("ppo", "Acrobot-v1", {"hidden": (24, 24), "rollout_steps": 64, "batch_size": 32, "epochs": 4}, 8),
        ("reinforce", "LunarLander-v3", {"hidden": (48,), "rollout_steps": 40}, 4),
        ("stream", "Pendulum-v1", {}, 64),
    ]
    for kind, name, settings, updates in cases:
        agent = pocketrl.make_agent(name, kind, **settings)
        agent.train(steps=300)
        exported, rows = agent.export(folder / "brain.c", learner=True), observations(name, agent)
        for side, core in enumerate(("m4", "m0")):
            counts = instructions(exported, core, rows, updates)
            ratios = {call: exported.instructions[call][side] / count for call, count in counts.items()}
            row(kind, core, *(held(f"{counts[x]:,} ({r:.2f})", abs(r - 1) <= 0.3) for x, r in ratios.items()))
    rows = np.random.default_rng(0).normal(size=(20, 4))
    for kind in (pocketrl.DQN, pocketrl.PPO, pocketrl.REINFORCE):
        agent = kind(Box(-9, 9, (4,)), Discrete(2), hidden=(64, 64))
        each = instructions(agent.export(folder / "brain.c"), "m4", rows)["policy"] / (4 * 64 + 64 * 64 + 64 * 2)
        row(kind.name, "instructions per multiply-add, 4-64-64-2", held(f"{each:.2f}", each <= 3.5))


def int8(folder):
    cases = [("CartPole-v1", "dqn", 100_000), ("CartPole-v1", "ppo", 100_000), ("LunarLander-v3", "ppo", 400_000)]
    for name, kind, steps in [*cases, ("Pendulum-v1", "sac", 20_000), ("snake", "dqn", None)]:
        agent = pocketrl.make_agent(name, kind)
        agent.train(steps=steps)
        rows, counts, flash = observations(name, agent), {}, {}
        for whole in (False, True):
            exported = agent.export(folder / "brain.c", int8=whole)
            counts[whole] = np.array([instructions(exported, core, rows)["policy"] for core in ("m0", "rv32")])
            arrays = re.findall(r"static const (?:float|u?int(\d+)_t) \w+\[(\d+)\]", exported.paths[0].read_text())
            flash[whole] = sum(int(bits or 32) // 8 * int(size) for bits, size in arrays)
        after, before = map(float, re.search(r"episodes is (\S+), against (\S+)\.", str(exported)).groups())
        gains = [held(f"{b:,} ({a / b:.1f}×)", a >= 10 * b) for a, b in zip(counts[False], counts[True], strict=True)]
        share = held(f"{flash[True] / flash[False]:.0%}", 3 * flash[True] <= flash[False])
        row(
            f"{name}, {kind.upper()}",
            *gains,
            share,
            held(f"{after:g} / {before:g}", before - after <= 0.03 * abs(before)),
        )


def stream(folder):
    """The example's firmware, on a Cortex-M0 with 32 KB."""
    exported = runpy.run_path(str(EXAMPLE / "make_brain.py"))["export"]("stream", folder / "brain.c")
    counts = instructions(exported, "m0", observations("CartPole-v1", pocketrl.make_agent("CartPole-v1")), 500)
    step = counts["act"] + counts["observe"] + counts["update"]
    row("Instructions in a step", held(f"{step:,}", step <= 2e6))
    output = run(folder, "make", "-C", EXAMPLE, f"BUILD={folder}", f"PYTHON={sys.executable}", "cortex-m0")
    _, data, bss = map(int, re.search(r"filename\s+(\d+)\s+(\d+)\s+(\d+)", output).groups())
    row("RAM, stack included", held(f"{data + bss:,}", data + bss <= 2**15), re.search("solved.*", output)[0])


def on_the_robot(agent, exported, world, steps, seed):
    """Let the exported C learn in `world`. Yields the agent that its state imports as, once in 5,000 steps."""
    library = exported.paths[0].with_suffix(".so")
    run(library.parent, "cc", "-O2", "-shared", "-fPIC", exported.paths[0], "-o", library, "-lm")
    brain, state, env = ctypes.CDLL(library), ctypes.create_string_buffer(exported.state), SimulatorEnv(world)
    obs, action = env.reset(seed=seed)[0].tobytes(), (ctypes.c_float * 1)()
    assert not brain.brain_init(state, ctypes.c_uint64(seed))
    for step in range(1, steps + 1):
        assert not brain.brain_act(state, obs, None, action)
        following, reward, terminated, truncated, _ = env.step(np.float32(action))
        outcome = ctypes.c_float(reward), following.tobytes(), None, terminated, truncated
        assert not brain.brain_observe(state, obs, None, action, *outcome)
        while brain.brain_due(state):
            assert not brain.brain_update(state)
        obs = (env.reset()[0] if terminated or truncated else following).tobytes()
        if step % 5000 == 0:
            learned = agent.imported(state.raw)
            assert not brain.brain_best(state, obs, None, action)
            assert np.allclose(learned.policy(np.frombuffer(obs, np.float32)), action, atol=1e-3)
            yield learned


def robot(folder):
    """Train by PPO, export a StreamAC that starts from it, and go on in C: on the same robot, and on a heavier one."""
    for seed in range(3):
        teacher, heavy = pocketrl.PPO.for_env(Balancer(), n_envs=8, seed=seed), Balancer(cart=10.0, pole=1.0)
        teacher.train(steps=300_000)
        agent = pocketrl.StreamAC.from_agent(teacher, seed=seed)
        exported, start = agent.export(folder / f"{seed}.c", learner=True, prefix="brain"), agent.evaluate().mean
        least = min(x.evaluate().mean for x in on_the_robot(agent, exported, Balancer(), 100_000, seed))
        *_, last = on_the_robot(agent, exported, heavy, 200_000, seed)
        cells = [held(f"{x:.0f}", x >= 0.9 * start) for x in (least, last.evaluate(heavy).mean)]
        row(seed, f"{start:.0f}", cells[0], f"{agent.evaluate(heavy).mean:.0f}", cells[1])


def main(wanted):
    sections = {section.__name__: section for section in (estimates, int8, stream, robot)}
    for name in wanted or sections:
        with tempfile.TemporaryDirectory() as folder:
            sections[name](Path(folder))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main(sys.argv[1:])

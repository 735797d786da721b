"""Exports on the machines that they are for: the examples, the printed estimates, and the Arduino sketch."""

import re
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from pocketrl import DQN, PPO, SAC, StreamAC

ROOT = Path(__file__).parents[2]
M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]


def require(*programs):
    for program in programs:
        if shutil.which(program) is None:
            pytest.skip(f"{program} isn't installed")


@pytest.fixture(scope="module")
def example(tmp_path_factory, run):
    """Makes a target of examples/device, and returns the folder that it was built in and what it printed."""
    folder = tmp_path_factory.mktemp("device")
    make = ["make", "-C", ROOT / "examples" / "device", f"BUILD={folder}", f"PYTHON={sys.executable}"]
    return lambda *target: (folder, run(*make, *target, input=""))


def steps_to_solve(output):
    return int(re.search(r"solved after (\d+) steps", output)[1])


def test_a_c_game_trains_its_learner_from_random_weights(example, run):
    require("cc")
    folder, output = example("host")
    steps = [steps_to_solve(output), *(steps_to_solve(run(folder / "game", seed)) for seed in range(1, 8))]
    assert min(steps) > 500 and len(set(steps)) > 1


def test_the_same_learner_learns_on_a_cortex_m4_within_256_kb(example):
    require("arm-none-eabi-gcc", "qemu-system-arm")
    _, output = example("cortex-m4")
    _, data, bss = map(int, re.search(r"filename\s+(\d+)\s+(\d+)\s+(\d+)", output).groups())
    assert steps_to_solve(output) > 500
    assert data + bss <= 256 * 1024


def test_a_stream_learner_fits_a_cortex_m0_with_32_kb(example, boards):
    output = example("CFLAGS=-DGIVE_UP=200", "--ignore-errors", "cortex-m0")[1]
    _, data, bss = map(int, re.search(r"filename\s+(\d+)\s+(\d+)\s+(\d+)", output).groups())
    assert "not solved" in output and data + bss <= 32 * 1024  # after 200 steps with no fault


@pytest.fixture(scope="module")
def boards():
    require("arm-none-eabi-gcc", "qemu-system-arm")
    return SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "boards.py")))


def test_the_printed_instructions_are_near_qemus_counts(boards, tmp_path):
    agent = StreamAC(Box(-9, 9, (5,)), Discrete(3), hidden=(20, 12))
    rows = np.random.default_rng(0).normal(size=(50, 5))
    for obs in rows:
        agent.observe(obs, agent.act(obs), obs[0], -obs)
    exported = agent.export(tmp_path / "brain.c", learner=True)
    for side, core in enumerate(("m4", "m0")):
        counts = boards.instructions(exported, core, rows, 32)
        assert len(counts) == 4
        assert {call: exported.instructions[call][side] for call in counts} == pytest.approx(counts, rel=0.3)


def test_an_update_never_holds_up_the_sketchs_tick(boards, tmp_path):
    agent = DQN(Box(-9, 9, (4,)), Discrete(2), hidden=(32, 32), warmup=8, batch_size=32, frames=2)
    exported = agent.export(tmp_path / "Robot", "arduino", learner=True, buffer_size=100)
    assert exported.instructions["update"].soft > 20 * 640_000  # many periods
    sketch, source = tmp_path / "Robot/examples/Learn/Learn.ino", tmp_path / "Robot/src"
    sketch.write_text(edited := sketch.read_text().replace("*reward = 0;", "*reward = 0, note_tick();"))
    agent.export(tmp_path / "Robot", "arduino", learner=True, buffer_size=100)
    assert sketch.read_text() == edited
    board = [Path(__file__).with_name("board.cpp"), "-fno-exceptions", f"-I{sketch.parent}", f"-I{source}"]
    ticks, updates, latest = map(int, boards.on_cortex(tmp_path, "m0", *board, source / "Robot.c").split())
    assert ticks >= 300 and updates >= 2 and latest < 2000


def deepest_stack(call_graph):
    """From gcc's -fcallgraph-info=su, which puts -fstack-usage's figure on each function."""
    frames = {name: int(size) for name, size in re.findall(r'title: "([^"]+)" label: "[^"]*?(\d+) bytes', call_graph)}
    calls = re.findall(r'sourcename: "([^"]+)" targetname: "([^"]+)"', call_graph)

    def depth(name):
        return frames.get(name, 0) + max((depth(callee) for caller, callee in calls if caller == name), default=0)

    return max(map(depth, frames))


@pytest.mark.parametrize(
    ("kind", "action_space", "learner"),
    [(DQN, Discrete(2), False), (PPO, Discrete(4), False), (SAC, Box(-1, 1, (2,)), False), (DQN, Discrete(2), True)],
)
def test_the_printed_sizes_are_those_of_a_cortex_m4_build(kind, action_space, learner, tmp_path, run, warnings):
    exported = kind(Box(-1, 1, (8,)), action_space, hidden=(64, 64)).export(tmp_path / "brain.c", learner=learner)
    run("arm-none-eabi-gcc", *M4, *warnings, "-Os", "-fcallgraph-info=su", "-c", "brain.c", cwd=tmp_path)
    flash, data, bss = map(int, run("arm-none-eabi-size", tmp_path / "brain.o").splitlines()[1].split()[:3])
    stack = deepest_stack((tmp_path / "brain.ci").read_text())
    assert data == bss == 0
    assert flash <= exported.flash <= 1.25 * flash
    assert stack <= exported.stack <= stack + (1024 if learner else 256)
    needed = set(run("arm-none-eabi-nm", "-u", "-j", tmp_path / "brain.o").split())
    assert all(re.fullmatch(r"mem(cpy|set)|__aeabi_\w+|(sqrt|pow|floor|fmod)f?", name) for name in needed), needed
    if not learner:
        assert exported.flash < 32 * 1024 and exported.ram < 1024
        link = ["-nostartfiles", "-Wl,--gc-sections,-e,brain_policy", "brain.o", "-lm", "-o", "brain.elf"]
        run("arm-none-eabi-gcc", *M4, *link, cwd=tmp_path)
        linked = run("arm-none-eabi-size", tmp_path / "brain.elf").splitlines()[1].split()
        assert int(linked[1]) + int(linked[2]) == 0  # nor does libm bring any RAM in


@pytest.mark.parametrize("frames", [1, 2])
def test_a_policys_sketch_builds(tmp_path, run, warnings, frames):
    SAC(Box(-1, 1, (2,)), Box(-1, 1, (2,)), hidden=(4,), frames=frames).export(tmp_path / "bot", "arduino")
    (tmp_path / "main.cpp").write_text('unsigned long micros();\n#include "bot/examples/Act/Act.ino"\n')
    assert run("g++", *warnings, "-Ibot/src", "-c", "main.cpp", cwd=tmp_path) == ""

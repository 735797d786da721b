"""Exports on the machines that they are for: the examples, a Cortex-M4's budget, and WebAssembly."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from pocketrl import DQN, PPO, SAC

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
    return lambda target: (folder, run(*make, target, input=""))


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


def test_the_browser_steps_of_the_docs_give_the_python_action(tmp_path, run):
    require("clang", "wasm-ld", "node")
    runtime = run("clang", "--target=wasm32-wasi", "-print-libgcc-file-name").strip()
    if not Path("/usr/lib/wasm32-wasi").exists() or not Path(runtime).exists():
        pytest.skip("wasi-libc or clang's wasm32 runtime isn't installed")
    page = (ROOT / "docs" / "devices.md").read_text("utf-8")
    agent = PPO.for_env("cartpole", hidden=(8,))
    agent.learner.policy().network.layers[-1].bias.assign(0)  # so that the action depends on the observation
    agent.export(tmp_path / "brain.c")
    run("sh", "-c", re.search(r"```sh\n(clang --target=wasm32.*?)```", page, re.DOTALL)[1], cwd=tmp_path)
    obs = np.random.default_rng(0).normal(size=(50, 4))
    fetch = "const fetch = async (name) => new Response((await import('fs')).readFileSync(name));"
    script = re.search(r"```js\n(.*?brain\.wasm.*?)```", page, re.DOTALL)[1]
    (tmp_path / "main.mjs").write_text(f"{fetch}\n{script}\nconsole.log({obs.tolist()}.map(policy).join(' '));")
    actions = run("node", "main.mjs", cwd=tmp_path).split()
    assert actions == [str(agent.policy(x)) for x in obs] and len(set(actions)) == 2

"""What exported C costs: time per call against onnxruntime, flash and RAM on a Cortex-M4, and learning in 256 KB.

    python benchmarks/export.py          # exits with 1 if a target is missed

It needs cc, arm-none-eabi-gcc and onnxruntime. Times are CPU times, the best of five runs, on one thread.
"""

import ctypes
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import onnx.utils
import onnxruntime
from gymnasium.spaces import Box, Discrete

from pocketrl import DQN, PPO

EXAMPLE = Path(__file__).parents[1] / "examples" / "device"
M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os"]
SPACES = Box(-np.inf, np.inf, (4,)), Discrete(2)
SEEDS = range(1, 21)

CALLER = """
#include "brain.h"
int repeat(const float *obs, int rows) {
    brain_action action;
    int total = 0;
    for (int i = 0; i < rows; i++) total += brain_policy(obs + i * BRAIN_OBS_SIZE, 0, &action) + action;
    return total;
}
"""


def run(folder, *command):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def microseconds(function, number):
    return min(timeit.repeat(function, timer=time.process_time, number=number, repeat=5)) / number * 1e6


def speed(agent, folder):
    """Microseconds for one observation: C called from C, C called from Python, and onnxruntime from Python."""
    agent.export(folder / "brain.c")
    (folder / "caller.c").write_text(CALLER)
    run(folder, "cc", "-O2", "-shared", "-fPIC", "brain.c", "caller.c", "-o", "brain.so", "-lm")
    library = ctypes.CDLL(str(folder / "brain.so"))
    obs, out = np.random.default_rng(0).normal(size=(1000, 4)).astype(np.float32), ctypes.byref(ctypes.c_int32())
    pointer, policy = ctypes.c_void_p(obs.ctypes.data), library.brain_policy

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    (whole,), model = agent.export(folder / "brain.onnx").paths, folder / "action.onnx"
    onnx.utils.extract_model(whole, model, ["obs"], ["action"])  # the C computes no scores either
    session, feed = onnxruntime.InferenceSession(model, options), {"obs": obs[:1]}
    return (
        microseconds(lambda: library.repeat(pointer, len(obs)), 100) / len(obs),
        microseconds(lambda: policy(pointer, None, out), 50_000),
        microseconds(lambda: session.run(["action"], feed), 5000),
    )


def size(folder):
    """Bytes of flash for the policy, linked with all that it calls, and of RAM: its data and every stack frame."""
    run(folder, *M4, "-fstack-usage", "-ffunction-sections", "-c", "brain.c")
    run(folder, *M4, "-nostartfiles", "-Wl,--gc-sections,-e,brain_policy", "brain.o", "-lm", "-o", "brain.elf")
    text, data, bss = map(int, run(folder, "arm-none-eabi-size", "brain.elf").splitlines()[1].split()[:3])
    return text + data, data + bss + sum(map(int, re.findall(r"\t(\d+)\t", (folder / "brain.su").read_text())))


def learning(folder):
    """For each seed, the steps that the example's game needs with an untrained 64×64 DQN; None if it gives up."""
    steps = []
    for seed in SEEDS:
        agent = DQN(*SPACES, seed=seed, hidden=(64, 64))
        exported = agent.export(folder / "brain.c", learner=True, batch_size=32, ram=240 * 1024)
        run(folder, "cc", "-O2", "-I.", EXAMPLE / "game.c", "brain.c", "-o", "game", "-lm")
        output = subprocess.run([folder / "game", str(seed)], capture_output=True, text=True).stdout
        steps.append((solved := re.search(r"solved after (\d+)", output)) and int(solved[1]))
    firmware = [EXAMPLE / "game.c", EXAMPLE / "startup.c", "brain.c", "-nostartfiles"]
    firmware += [
        "-Wl,--defsym=flash_size=256K,--defsym=ram_size=256K,--defsym=stack_size=8K",
        "-T",
        EXAMPLE / "firmware.ld",
    ]
    run(folder, *M4, "-I.", *firmware, "--specs=nano.specs", "--specs=rdimon.specs", "-lm", "-o", "game.elf")
    _, data, bss = map(int, run(folder, "arm-none-eabi-size", "game.elf").splitlines()[1].split()[:3])
    return steps, data + bss, exported.contents


def main():
    met = []

    def report(text, holds):
        met.append(holds)
        print(f"{'ok  ' if holds else 'MISS'} {text}", flush=True)

    for kind in (DQN, PPO):
        with tempfile.TemporaryDirectory() as name:
            agent = kind(*SPACES, hidden=(64, 64))
            label = f"{agent.name} 4-64-64-2 ({agent.settings.activation})"
            native, bound, served = speed(agent, Path(name))
            times = f"C {native:.2f} µs ({bound:.2f} through ctypes), onnxruntime {served:.2f} µs"
            report(f"{label}: {times}: {served / native:.1f}× ({served / bound:.1f}×), target 5×", served / native >= 5)
            flash, ram = size(Path(name))
            report(
                f"{label}: {flash:,} bytes of flash, {ram:,} of RAM, targets 32 KB and 1 KB",
                flash < 2**15 and ram < 2**10,
            )
    with tempfile.TemporaryDirectory() as name:
        steps, ram, contents = learning(Path(name))
    solved = [count for count in steps if count is not None] or [0]
    print(f"     {contents}")
    outcome = f"{len(steps) - steps.count(None)} of {len(steps)} seeds solve CartPole"
    spread = f"median {statistics.median(solved):,.0f} steps, most {max(solved):,}"
    report(f"{outcome} ({spread}); firmware RAM {ram:,} bytes, target 256 KB", None not in steps and ram <= 2**18)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

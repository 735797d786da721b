"""Time pocketrl beside its peers, and rewrite the tables and the chart of docs/benchmarks.md.

    python benchmarks/run.py [training] [layers] [latency] [solving] [threads]

The peers go into virtual environments of their own on first use. The threads' rows need
`pip install "gymnasium[box2d,mujoco]"`. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from chart import bar_chart
from peak import fma_peak
from work import CONVOLUTIONS, LAYERS, POLICIES, THREADED, TRAINING, flop_per_step, passes, seconds

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent / "docs"
PEERS = {
    "sb3": ["torch==2.13.0", "stable-baselines3", "micrograd"],
    "rejax": ["rejax==0.1.3", "gymnax==0.0.9"],
    "sbx": ["torch==2.13.0", "sbx-rl", "gymnasium[mujoco]"],
}
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
SEEDS = 3
OVER_REJAX = {"dqn": 6, "ppo-cartpole": 2, "ppo-pendulum": 2.5, "sac": 2}
OVER_SB3_ON_GYMNASIUM = {"dqn": 25, "ppo-cartpole": 5}
SOLVED = {"cartpole": 475, "pendulum": -175}


class Bench:
    """Starts workers, and keeps count of the targets missed."""

    def __init__(self, peers, scratch):
        self.peers, self.scratch, self.missed = peers, scratch, 0
        self.cache = scratch / "cache"
        self.peak, self.limits = fma_peak(), ONE_THREAD
        self._cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []

    def use_cores(self, count):
        """The workers inherit them."""
        self.limits = ONE_THREAD if count == 1 else {"OMP_NUM_THREADS": str(count)}
        if self._cores:
            os.sched_setaffinity(0, self._cores[-count:])

    def python(self, toolkit):
        if toolkit not in PEERS:
            return sys.executable
        folder = self.peers / toolkit
        if not (folder / "installed").exists():
            venv.create(folder, with_pip=True)
            subprocess.run([folder / "bin/pip", "install", "-q", *PEERS[toolkit]], check=True)
            (folder / "installed").touch()
        return folder / "bin/python"

    def command(self, toolkit, *arguments):
        environment = os.environ | self.limits | {"POCKETRL_CACHE": str(self.cache)}
        command = [self.python(toolkit), *map(str, arguments)]
        return subprocess.run(command, env=environment, cwd=self.scratch, stdout=subprocess.PIPE, check=True).stdout

    def job(self, toolkit, *arguments):
        figures = json.loads(self.command(toolkit, HERE / f"with_{toolkit}.py", *arguments).splitlines()[-1])
        print(toolkit, *arguments, figures, file=sys.stderr)
        return figures

    def empty_cache(self):
        shutil.rmtree(self.cache, ignore_errors=True)

    def ratio(self, value, target):
        """A ratio beside its target."""
        self.missed += value < target
        digits = 2 if value < 3 else 1 if value < 30 else 0
        return f"**{value:.{digits}f}×** ({'target' if value >= target else 'MISSES'} {target:g}×)"

    def share(self, flop, time, target=0):
        self.missed += (low := (share := flop / time / 1e9 / self.peak) < target)
        return f"{share:.0%}" + f" (MISSES {target:.0%})" * low


def table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def micros(time):
    return f"{time * 1e6:,.{2 if time < 1e-5 else 1 if time < 1e-4 else 0}f}"


def median(runs, key):
    return statistics.median(run[key] for run in runs)


def training(bench):
    speed, starts, outside, bars = [], [], [], []
    for name, row in TRAINING.items():
        cold, ours, rejax = [], [], []
        for seed in range(SEEDS):  # in turns, so that a noisy minute falls on both
            bench.empty_cache()
            cold.append(bench.job("pocketrl", "train", name, seed))
            ours.append(bench.job("pocketrl", "train", name, seed))
            rejax.append(bench.job("rejax", "train", name, seed))
        sb3, step = bench.job("sb3", "train", name, 0), median(ours, "step")
        times = {"Stable-Baselines3": sb3["step"], "rejax": median(rejax, "step"), "pocketrl": step}
        bars.append((row["title"], {toolkit: 1 / time for toolkit, time in times.items()}))
        returns = " / ".join(f"{median(runs, 'return'):.0f}" for runs in (ours, rejax))
        gain = bench.ratio(times["rejax"] / step, OVER_REJAX[name])
        speed.append(
            [row["title"], *map(micros, times.values()), gain, bench.share(flop_per_step(row), step, 0.8), returns]
        )
        theirs, memory = median(rejax, "compile"), max(run["megabytes"] for run in cold)
        bench.missed += row["world"] == "cartpole" and memory > 170
        compiling = [
            f"{median(runs, 'compile'):.2f} s, {bench.ratio(theirs / median(runs, 'compile'), target)}"
            for runs, target in ((cold, 3), (ours, 30))
        ]
        megabytes = f"{memory:.0f} / {sb3['megabytes']:.0f} / {median(rejax, 'megabytes'):.0f}"
        starts.append([row["title"].split(", ")[0] + ", " + row["world"], f"{theirs:.1f} s", *compiling, megabytes])
        if name in OVER_SB3_ON_GYMNASIUM:
            step = median([bench.job("pocketrl", "train_on_gymnasium", name, seed) for seed in range(SEEDS)], "step")
            gain = bench.ratio(sb3["step"] / step, OVER_SB3_ON_GYMNASIUM[name])
            outside.append(
                [f"{row['agent'].upper()} on Gymnasium's CartPole-v1", micros(sb3["step"]), micros(step), gain]
            )
    calls = [[bench.job(toolkit, "policy")["calls"] for toolkit in ("sb3", "pocketrl")] for _ in range(SEEDS)]
    for i, (inputs, hidden, actions) in enumerate(POLICIES):
        theirs, ours = (statistics.median(run[side][i] for run in calls) for side in (0, 1))
        name = f"`policy(obs)`, {inputs} → {hidden[0]}×{hidden[1]} → {actions}"
        outside.append([name, micros(theirs), micros(ours), bench.ratio(theirs / ours, 40)])
    (DOCS / "images/speed.svg").write_text(bar_chart(bars, "steps/s"), encoding="utf-8")
    toolkits = ["Stable-Baselines3", "rejax", "pocketrl"]
    return [
        f"FMA peak: {bench.peak:.0f} GFLOP/s.",
        table(["µs per step", *toolkits, "Over rejax", "Share of peak", "Return, ours / rejax"], speed),
        table(["µs, through Python", toolkits[0], toolkits[2], "Over Stable-Baselines3"], outside),
        table(["Compiling", "rejax", "Ours, cold", "Ours, warm", "Peak MB, ours / SB3 / rejax"], starts),
    ]


def layers(bench):
    rounds = [bench.job("pocketrl", "layers") | bench.job("sb3", "layers") for _ in range(SEEDS)]
    rows = []
    for i, (inputs, hidden, outputs, batch, norm) in enumerate(LAYERS):
        torch, eager, jit = (statistics.median(run[key][i] for run in rounds) for key in ("torch", "eager", "jit"))
        name = f"{inputs:,} → {len(hidden)}×{hidden[0]:,}{' with LayerNorm' * norm}"
        gain = bench.ratio(min(torch, eager) / jit, 1 if hidden[0] <= 256 else 0.8)
        share = bench.share(batch * sum(passes([inputs, *hidden, outputs])), jit)
        rows.append([name, f"{batch:,}", micros(torch), micros(eager), micros(jit), gain, share])
    rounds = [[bench.job(toolkit, "convolutions") for toolkit in ("sb3", "pocketrl")] for _ in range(SEEDS)]
    for name, target in zip(CONVOLUTIONS, (3, 1.2), strict=True):
        torch, jit = (median(runs, name) for runs in zip(*rounds, strict=True))
        rows.append(
            [f"{name}'s DQN, convolutional", 32, micros(torch), "", micros(jit), bench.ratio(torch / jit, target), ""]
        )
    return [table(["µs per update", "Batch", "PyTorch", "Eager", "`jit`", "Over the faster", "Share of peak"], rows)]


def latency(bench):
    agents, replay = bench.job("pocketrl", "latency")["agents"], bench.job("pocketrl", "prioritized")
    small, large = map(bench.job("pocketrl", "one_hot").get, ("16", "5000"))
    bench.missed += large > 2 * small
    header = ["µs", "`act` median", "99th percentile", "`observe` median", "99th percentile", "Longest"]
    return [
        table(header, [[name, *map(micros, times)] for name, times in agents.items()]),
        f"With a million transitions in replay, the DQN row takes {micros(replay['uniform'])} µs per step, "
        f"and {micros(replay['prioritized'])} µs with prioritized replay.",
        f"A step of DQN's defaults takes {micros(small)} µs with `Discrete(16)` observations, and {micros(large)} µs "
        f"with `Discrete(5000)`: {large / small:.1f} times as long (target: at most 2).",
    ]


def solving(bench):
    rows = []
    for world, solved in SOLVED.items():
        theirs = seconds(lambda world=world: bench.job("sb3", "solve", world, "sb3.zip"))
        command = ["-m", "pocketrl", "train", world, "--seed", 0, "--out", "ours.safetensors"]
        bench.empty_cache()
        cold, *warm = (seconds(lambda command=command: bench.command("pocketrl", *command)) for _ in range(1 + SEEDS))
        ours = statistics.median(warm)
        files = {"pocketrl": "ours.safetensors", "sb3": "sb3.zip"}
        returns = [bench.job(toolkit, "judge", world, path)["return"] for toolkit, path in files.items()]
        bench.missed += returns[0] < solved
        times = [f"{time:.2f} s" for time in (theirs, cold, ours)]
        rows.append([world, *times, bench.ratio(theirs / ours, 30), "{:.0f} / {:.0f}".format(*returns)])
        if world == "cartpole":
            importing = min(seconds(lambda: bench.command("sb3", "-c", "import stable_baselines3")) for _ in range(3))
            bench.missed += ours > importing or cold - ours > importing
    header = ["Whole process", "Stable-Baselines3", "Ours, cold", "Ours, warm", "Warm over SB3", "Return, ours / SB3"]
    return [table(header, rows), f"`import stable_baselines3` alone takes {importing:.2f} s."]


def threads(bench):
    rows = []
    for name, (title, target, *_) in THREADED.items():
        alone, *crowded = (bench.job("threads", "compare", name, company) for company in ("none", "busy", "run"))
        gains = [bench.ratio(alone["gain"], target), *(bench.ratio(x["gain"], 0.87) for x in crowded)]
        rows.append([title, micros(alone["step"]), *gains])
    rounds = [[bench.job(toolkit, "hopper") for toolkit in ("sbx", "pocketrl")] for _ in range(SEEDS)]
    theirs, ours = (median(runs, "step") for runs in zip(*rounds, strict=True))
    return [
        table(["", "µs per step, one thread", "Two cores", "Beside a busy process", "Beside a like run"], rows),
        f"With both cores, a step of SAC on Hopper-v5 (256×256, batch 256) takes SBX {micros(theirs)} µs and pocketrl "
        f"{micros(ours)} µs: {bench.ratio(theirs / ours, 2.5)}.",
    ]


def main():
    sections = {section.__name__: section for section in (training, layers, latency, solving, threads)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(sections), metavar="SECTION")
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".venv-peers", help="where the peers are installed")
    options = parser.parse_args()
    if unknown := set(options.sections) - sections.keys():
        parser.error(f"no section {unknown.pop()!r}; choose from {', '.join(sections)}")
    with tempfile.TemporaryDirectory() as scratch:
        bench, page = Bench(options.peers.resolve(), Path(scratch)), DOCS / "benchmarks.md"
        for name in options.sections:
            bench.use_cores(2 if name == "threads" else 1)
            text = "\n\n".join(sections[name](bench))
            print(text, end="\n\n", flush=True)
            before, after = re.split(
                rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", page.read_text("utf-8"), maxsplit=1
            )
            page.write_text(f"{before}{text}\n{after}", encoding="utf-8")
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())

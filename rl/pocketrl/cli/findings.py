"""Carries a sweep out, tells how it goes, and writes up what it found."""

import json
import sys
import time
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pocketrl.cli.config import config_text
from pocketrl.cli.start import command_line, own_code
from pocketrl.loops.chart import chart
from pocketrl.loops.display import clock, counted, figure, is_live
from pocketrl.sweep.journal import Journal
from pocketrl.sweep.runs import Outcome, Run
from pocketrl.sweep.space import Space
from pocketrl.sweep.trials import Pool, Sweep, Trial

NO_PLOT = "none; after pip install 'pocketrl[plot]', the same command draws it"


class Findings:
    """The results of training `base` on `seeds`. With no `screen`, all that is printed is one JSON object."""

    def __init__(self, base: Run, journal: Journal, seeds: range, screen: TextIO | None) -> None:
        self._base, self._journal, self._seeds, self._screen = base, journal, seeds, screen
        self._title = f"{base.agent.rpartition(':')[2].upper()} on {base.env}, {base.steps:,} steps"
        self._searched: list[Trial] = []
        self._result: Trial | None = None
        self._searching = False
        self._recalled = self._performed = 0
        self._start = time.perf_counter()

    def gather(self, pool: Pool, space: Space, trials: int, parallel: int) -> None:
        """Train the seeds or, given a `space`, search it and then train the winner on new seeds."""
        sweep, seeds = Sweep(self._base, pool, self._journal, self._on_result), self._seeds
        size = (f"{counted(trials, 'trial')} of " if space else "") + counted(len(seeds), "seed")
        self._say(f"{self._title}: {size}, in {self._journal.folder}")
        if not space:
            self._result = sweep.start({}, seeds)()
            return
        from pocketrl.sweep.search import merit, search

        self._searching = True
        for number, trial in enumerate(search(sweep, space, seeds, trials, parallel), 1):
            self._searched.append(trial)
            score = "failed" if trial.failures else figure(merit(trial))
            self._say(f"  trial {number:>{len(str(trials))}}/{trials}  return {score:<8} {_written(trial.settings)}")
        self._searching = False
        if not (best := max(self._searched, key=merit)).failures:
            number = next(number for number, trial in enumerate(self._searched, 1) if trial is best)
            self._say(f"Trial {number} is the best. Luck had a part in that, so it is trained again on new seeds:")
            self._result = sweep.start(best.settings, range(seeds.stop, seeds.stop + len(seeds)))()

    def publish(self) -> bool:
        """Write the plot, the config, the best policy and the summary, and print them. False if nothing succeeded."""
        result = self._result
        files = self._write(result) if result is not None and result.scores else {}
        summary = self._summary() | {name: str(file) for name, file in files.items()}
        self._journal.write("summary.json", json.dumps(summary, indent=2).encode())
        if self._screen is None:
            print(json.dumps(summary))
        elif result is not None and files:
            self._say(self._conclusion(result, files))
        if not files:
            print(f"pocketrl: Every {'trial' if result is None else 'seed'} failed.", file=sys.stderr)
        return bool(files)

    def _say(self, text: str) -> None:
        if self._screen is not None:
            print(text, file=self._screen, flush=True)

    def _on_result(self, run: Run, outcome: Outcome, recalled: bool) -> None:
        self._recalled += recalled
        self._performed += not recalled
        if outcome.score is None:
            log = self._journal.file(run, ".log")
            print(f"  seed {run.seed:<3} failed: {outcome.error} (see {log})", file=sys.stderr, flush=True)
        elif not self._searching:
            took = "finished earlier" if recalled else clock(outcome.seconds)
            self._say(f"  seed {run.seed:<3} return {figure(outcome.score):<8} {took}")

    def _write(self, result: Trial) -> dict[str, Path]:
        from pocketrl.sweep.plot import plot

        scored = [(o.score, run) for run, o in zip(result.runs, result.outcomes, strict=True) if o.score is not None]
        best = max(scored, key=lambda pair: pair[0])[1]
        options = {name: getattr(best, name) for name in ("env", "env_args", "agent", "network", "steps")}
        contents = {
            "config": ("best.toml", config_text({**options, **best.settings}).encode()),
            "policy": ("best.safetensors", self._journal.file(best, ".safetensors").read_bytes()),
        }
        if find_spec("matplotlib"):
            contents["plot"] = "plot.png", plot(f"{self._title}: {_verdict(result)}", result, self._searched)
        return {role: self._journal.write(name, content) for role, (name, content) in contents.items()}

    def _summary(self) -> dict[str, Any]:
        return {
            "folder": str(self._journal.folder),
            **{name: getattr(self._base, name) for name in ("env", "env_args", "agent", "steps", "episodes")},
            **_plain(self._result or Trial({}, [], [])),
            "trials": [_plain(trial) for trial in self._searched],
            "performed": self._performed,
            "recalled": self._recalled,
            "seconds": time.perf_counter() - self._start,
        }

    def _conclusion(self, result: Trial, files: Mapping[str, Path]) -> str:
        lines, code = [""], own_code(self._base.env, self._base.network, self._base.agent)
        if result.curves and is_live(sys.stdout) and sys.stdout.encoding.lower().startswith("utf"):
            lines += ["While training, the mean of the seeds:", *chart(np.mean(result.curves, 0).tolist(), 76, 7), ""]
        lines += [f"Over {self._base.episodes:,} fresh episodes each: {_verdict(result)}."]
        if result.failures:
            lines += [f"That leaves out {result.failures} that failed. The same command tries those again."]
        if self._recalled:
            lines += [f"{self._recalled} of the runs had finished earlier. To start afresh, delete the folder."]
        return "\n".join(
            [
                *lines,
                "",
                f"  Plot:         {files.get('plot', NO_PLOT)}",
                f"  Watch it:     {command_line('play', files['policy'], *code)}",
                f"  Train again:  {command_line('train', '--config', files['config'], *code)}",
            ]
        )


def _verdict(trial: Trial) -> str:
    assert trial.estimate is not None
    mean, low, high = trial.estimate
    if low is None or high is None:
        return f"return {figure(mean)} from one seed"
    return f"mean return {figure(mean)}, 95% interval {figure(low)} to {figure(high)}, {len(trial.scores)} seeds"


def _written(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={json.dumps(value, separators=(',', ':'))}" for name, value in settings.items())


def _plain(trial: Trial) -> dict[str, Any]:
    mean, low, high = trial.estimate or (None, None, None)
    runs = zip(trial.runs, trial.outcomes, strict=True)
    return {
        "settings": dict(trial.runs[0].settings) if trial.runs else None,
        "mean": mean,
        "interval": None if low is None else [low, high],
        "runs": [{"seed": run.seed, "id": run.key, "score": end.score, "error": end.error} for run, end in runs],
    }

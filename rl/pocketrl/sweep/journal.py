"""A sweep's folder: what it was asked to do, and each run that has finished."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from pocketrl.errors import UsageError
from pocketrl.files.atomic import replace
from pocketrl.sweep.runs import Outcome, Run
from pocketrl.sweep.sources import fingerprint

PLAN = "plan.json"


class Journal:
    """The folder of the sweep that `plan` describes. One that holds anything else is refused."""

    def __init__(self, folder: Path, plan: Mapping[str, Any]) -> None:
        self.folder, wanted = folder, json.loads(json.dumps(plan))
        self._fingerprint = cache(fingerprint)
        folder.mkdir(parents=True, exist_ok=True)
        if (found := _read(folder / PLAN)) is None:
            if any(not entry.name.startswith(".") for entry in folder.iterdir()):
                raise UsageError(f"{folder} holds files that aren't a sweep's. Give --out a new or empty folder.")
            self.write(PLAN, json.dumps(wanted, indent=2).encode())
        elif changed := [name for name in wanted if found.get(name) != wanted[name]]:
            raise UsageError(
                f"{folder} holds a sweep that differs in {' and '.join(changed)}. Give --out a new folder."
            )
        (folder / "runs").mkdir(exist_ok=True)

    def file(self, run: Run, suffix: str) -> Path:
        """Where a run's result (.json), policy (.safetensors) or traceback (.log) is."""
        return self.folder / "runs" / f"{run.key}{suffix}"

    def recall(self, run: Run) -> Outcome | None:
        """The outcome of `run`, if it has finished before. One that failed has not.

        Nor has one whose record is damaged, or that read a file which has changed since.
        """
        record = _read(self.file(run, ".json")) or {}
        try:
            score, seconds, *curve = numbers = [
                float(n) for n in (record["score"], record["seconds"], *record["curve"])
            ]
            stale = any(self._fingerprint(name) != digest for name, digest in dict(record["read"]).items())
        except KeyError, TypeError, ValueError:
            return None
        whole = all(map(math.isfinite, numbers)) and self.file(run, ".safetensors").is_file()
        return Outcome(score, curve, seconds) if whole and not stale else None

    def record(self, run: Run, outcome: Outcome) -> None:
        """Keep an outcome. The result is written last, so that it vouches for the policy."""
        if outcome.error is not None:
            replace(self.file(run, ".log"), f"{run}\n{outcome.trace or outcome.error}".encode(errors="replace"))
            return
        record = asdict(run) | {name: getattr(outcome, name) for name in ("score", "seconds", "curve", "read")}
        replace(self.file(run, ".safetensors"), outcome.policy)
        replace(self.file(run, ".json"), json.dumps(record).encode())
        self.file(run, ".log").unlink(missing_ok=True)

    def write(self, name: str, content: bytes) -> Path:
        """Put a file in the folder."""
        replace(self.folder / name, content)
        return self.folder / name


def _read(file: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads(file.read_bytes()))
    except FileNotFoundError, ValueError, TypeError, RecursionError:
        return None

"""One run of a sweep: an agent trained from one seed, then scored. It is plain data, so it can run anywhere."""

import hashlib
import json
import tempfile
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pocketrl.imports import users_callable
from pocketrl.sweep.sources import files_read

CURVE_POINTS = 100


def digest(data: object) -> str:
    """Sixteen hexadecimal digits that stand for plain `data`."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Run:
    """All that decides a run's result. It trains for `steps` and is scored on `episodes` fresh episodes."""

    env: str
    env_args: Mapping[str, Any]
    agent: str
    network: str | None
    settings: Mapping[str, Any]
    steps: int
    episodes: int
    seed: int

    @cached_property
    def key(self) -> str:
        """A name that only an equal run has."""
        return digest(asdict(self))


@dataclass(frozen=True)
class Outcome:
    """A run's mean evaluation return and its policy's file, or else the `error` that ended it.

    `curve` is the mean return of recent training episodes, or the rating, at evenly spaced steps from 0 to the last.
    `read` has the fingerprints of the files that the user's code had read.
    """

    score: float | None = None
    curve: Sequence[float] = ()
    seconds: float = 0.0
    policy: bytes = b""
    read: Mapping[str, str | None] = field(default_factory=dict)
    error: str | None = None
    trace: str = ""


def perform(run: Run) -> Outcome:
    """Train and score. Whatever goes wrong is the outcome, so that the sweep goes on."""
    try:
        return _perform(run)
    except (Exception, SystemExit) as error:
        return Outcome(error=" ".join(f"{type(error).__name__}: {error}".split())[:300], trace=traceback.format_exc())


def _perform(run: Run) -> Outcome:
    import numpy as np  # Not at the top: a worker first limits its threads.

    from pocketrl.agents import make_agent
    from pocketrl.environments import seed_globals

    start = time.perf_counter()
    read = files_read() if ":" in f"{run.env}{run.agent}{run.network}" else {}
    network = None if run.network is None else users_callable(run.network)
    seed_globals(run.seed)
    with make_agent(run.env, run.agent, env_args=run.env_args, seed=run.seed, network=network, **run.settings) as agent:
        seed_globals(run.seed, 0)
        history = agent.train(steps=run.steps, every=max(run.steps // CURVE_POINTS, 1), threads=1)
    seed_globals(run.seed)
    score = agent.evaluate(episodes=run.episodes).mean
    figure = "mean_return" if agent.rating is None else "rating"
    known = np.array([(report["steps"], report[figure]) for report in history.reports if report[figure] is not None])
    curve = np.interp(np.linspace(0, run.steps, CURVE_POINTS + 1), *known.T).tolist() if len(known) else []
    with tempfile.TemporaryDirectory() as folder:
        agent.save(file := Path(folder, "policy.safetensors"), policy_only=True)
        return Outcome(score, curve, time.perf_counter() - start, file.read_bytes(), dict(read))

"""`pocketrl sweep`."""

from __future__ import annotations

import os
import sys
import warnings
from contextlib import closing, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import pocketrl
from pocketrl.cli import values
from pocketrl.cli.config import Request, request
from pocketrl.cli.failures import FAILED, INTERRUPTED
from pocketrl.cli.options import AgentName, Count, EnvArgs, EnvName, File, Network, Switch, Whole, own_name
from pocketrl.cli.outputs import slug
from pocketrl.cli.space import read_space
from pocketrl.cli.start import starting_agent
from pocketrl.errors import UsageError
from pocketrl.imports import extra
from pocketrl.sweep.local import LocalPool
from pocketrl.sweep.runs import Run, digest
from pocketrl.sweep.sources import fingerprints, own_files
from pocketrl.sweep.space import Space

if TYPE_CHECKING:
    from pocketrl.sweep.trials import Pool

SEEDS, SEARCH_SEEDS, TRIALS, PARALLEL = 10, 3, 20, 4
MAX_RUNS = 100_000

_SWEPT = ("settings", "env", "env_args", "agent", "network", "steps", "seed")


def sweep(
    env: EnvName = None,
    *,
    seeds: Count | None = None,
    space: File = None,
    trials: Count | None = None,
    parallel: Count | None = None,
    agent: AgentName = None,
    steps: Whole = None,
    seed: Whole = None,
    episodes: Count = 100,
    env_arg: EnvArgs = None,
    network: Network = None,
    config: File = None,
    out: File = None,
    jobs: Count | None = None,
    ray: Annotated[str | None, Parameter(metavar="ADDRESS")] = None,
    include: Annotated[list[Path] | None, Parameter(metavar="PATH")] = None,
    json: Switch = False,
    settings: Any = None,
) -> int:
    """Train many seeds on all cores, or search for settings. If it is stopped, the same command resumes it.

    Parameters
    ----------
    seeds
        How many seeds to train. [default: 10, or 3 for each trial of a search]
    space
        A TOML file of ranges and choices to search, with Optuna.
    trials
        How many choices of settings a search tries. [default: 20]
    parallel
        How many trials of a search are under way at once. Raise it to fill a cluster. [default: 4]
    steps
        Of each run, such as 200k. By default, the preset's number.
    seed
        The first seed. [default: 0]
    episodes
        Fresh episodes on which each run is scored.
    config
        A TOML file of options and settings, as for train. Flags override it.
    out
        The folder for the results. By default, one under sweeps/ that is named after the request.
    jobs
        Worker processes on this machine. By default, one for each core.
    ray
        Run on this Ray cluster: HOST:PORT, ray://HOST:PORT or auto.
    include
        A file or folder that your environment reads, to be sent to the cluster and watched for edits. Repeatable.
    json
        Print one JSON object at the end, and nothing else.
    """
    asked = request(config, settings, env=env, agent=agent, steps=steps, seed=seed, env_args=env_arg, network=network)
    ranges = {} if space is None else read_space(values.path("--space", space), agent)
    if not ranges and (trials, parallel) != (None, None):
        raise UsageError("--trials and --parallel are for a search. Add --space FILE, or ask for more --seeds.")
    if ray is not None and jobs is not None:
        raise UsageError("--jobs is for this machine; with --ray, the cluster's cores decide.")
    seeds = _positive("--seeds", seeds, SEARCH_SEEDS if ranges else SEEDS)
    trials, parallel = (
        _positive("--trials", trials, TRIALS if ranges else 1),
        _positive("--parallel", parallel, PARALLEL),
    )
    from pocketautograd.compiler.runtime.team import cores

    jobs, episodes = _positive("--jobs", jobs, cores()), values.count("--episodes", episodes, low=1)
    if seeds * trials > MAX_RUNS:
        raise UsageError(f"That is {seeds * trials:,} runs, and the limit is {MAX_RUNS:,}.")
    if ranges:
        extra("optuna", "sweep")

    screen = None if json else sys.stdout
    with redirect_stdout(sys.stderr):
        base, plan = _prepare(asked, ranges, episodes)
        named = {x: Path(x) for x in base.env_args.values() if isinstance(x, str) and os.path.isfile(x)}
        inside = [file for file in named.values() if Path(os.path.abspath(file)).is_relative_to(Path.cwd())]
        files = own_files([base.env, base.network or "", base.agent], [*(include or ()), *inside])
        plan |= {"files": fingerprints(named | files)}
        plan |= {"seeds": [base.seed, seeds], "parallel": parallel} if ranges else {}
        folder = Path("sweeps", f"{slug(base.env)}-{slug(base.agent)}-{digest(plan)[:8]}")

        from pocketrl.cli.findings import Findings
        from pocketrl.sweep.journal import Journal

        try:
            with closing(_pool(ray, jobs, files)) as pool:
                journal = Journal(folder if out is None else values.path("--out", out), plan)
                findings = Findings(base, journal, range(base.seed, base.seed + seeds), screen)
                findings.gather(pool, ranges, trials, parallel)
        except KeyboardInterrupt:
            print("\nInterrupted. The finished runs are kept, and the same command resumes.", file=sys.stderr)
            return INTERRUPTED
    return 0 if findings.publish() else FAILED


def _positive(name: str, given: int | None, default: int) -> int:
    return default if given is None else values.count(name, given, low=1)


def _prepare(asked: Request, ranges: Space, episodes: int) -> tuple[Run, dict[str, Any]]:
    """The run that the sweep varies, and all that its results depend on. Mistakes surface here, not in every run."""
    if unused := [name for name, value in asked._asdict().items() if value is not None and name not in _SWEPT]:
        warnings.warn(f"a sweep doesn't use the config's {', '.join(unused)}", stacklevel=1)
    agent, env, env_args = starting_agent(asked._replace(resume=None, teacher=None))
    agent.close()
    fixed = asdict(agent.settings)
    for name, dimension in ranges.items():
        for value in dimension.extremes:
            agent.settings.of(fixed | {name: value})
    steps, network = asked.steps or agent.default_steps, asked.network and own_name(asked.network)
    kind = own_name(asked.agent) if ":" in (asked.agent or "") else agent.name  # type: ignore[arg-type]
    base = Run(env, env_args, kind, network, asked.settings, steps, episodes, agent.seed)
    plan = {name: value for name, value in asdict(base).items() if name != "seed"}
    space = {name: asdict(dimension) for name, dimension in ranges.items()}
    return base, plan | {"settings": fixed, "space": space, "version": pocketrl.__version__}


def _pool(address: str | None, jobs: int, files: dict[str, Path]) -> Pool:
    if address is None:
        return LocalPool(jobs)
    extra("ray", "ray")
    from pocketrl.sweep.cluster import RayPool

    return RayPool(address, files)

"""`pocketrl eval`."""

from __future__ import annotations

import math
import sys
from contextlib import redirect_stdout
from json import dumps
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from pocketrl.cli.options import Count, Env, EnvArgs, Network, OwnAgent, Switch, Temperature, choose_env, load_agent
from pocketrl.loops.display import counted, figure

if TYPE_CHECKING:
    from pocketrl.loops.evaluation import Evaluation


def evaluate(
    file: Path,
    /,
    *,
    episodes: Count = 100,
    seed: Count | None = None,
    max_steps: Count | None = None,
    env: Env = None,
    env_arg: EnvArgs = None,
    network: Network = None,
    agent: OwnAgent = None,
    temperature: Temperature = 0,
    opponent: Annotated[str | None, Parameter(metavar="FILE")] = None,
    opening: Count = 0,
    video: Path | None = None,
    json: Switch = False,
) -> None:
    """Score a saved agent's policy on fresh episodes, with no exploration.

    Parameters
    ----------
    file
        What `pocketrl train` saved.
    episodes
        How many to play.
    seed
        Of the episodes. By default it follows from the agent's own, and differs from training's.
    max_steps
        Stop an episode after this many steps. By default 10,000, or the environment's limit if that is longer.
    opponent
        In a game, the saved agent that has the other seats, or random. By default random, unless they cooperate.
    opening
        How many of each seat's first moves are random, so that two agents' games differ.
    video
        Also film some episodes, into an .mp4, .webm or .gif file.
    json
        Print one JSON object, and nothing else.
    """
    from pocketrl.environments import seed_globals

    with redirect_stdout(sys.stderr if json else sys.stdout):
        loaded = load_agent(file, network, agent)
        name, args = choose_env(loaded, env, env_arg)
        seed_globals(loaded.seed if seed is None else seed)
        other = opponent if opponent is None or opponent == "random" else load_agent(Path(opponent), network, agent)
        rules: dict[str, Any] = {"max_steps": max_steps, "opponent": other, "opening": opening, "video": video}
        result = loaded.evaluate(name, episodes, env_args=args, seed=seed, temperature=temperature, **rules)
    info, returns = _mean_info(result), result.returns
    if json:
        about = {"file": str(file), "env": name, "env_args": args, "agent": loaded.name, "steps": loaded.steps}
        scores = {"episodes": episodes, "mean": result.mean, "std": result.std, "capped": result.capped, "info": info}
        scores |= {} if result.score is None else {"score": result.score, "rating": loaded.rating}
        print(dumps(about | scores | {"returns": returns.tolist(), "lengths": result.lengths.tolist()}))
        return
    spread = f"std {figure(result.std)}, min {figure(returns.min())}, max {figure(returns.max())}"
    rows = {
        "return": f"{figure(result.mean)} ({spread})",
        "length": f"{figure(result.lengths.mean())} steps",
        **{f"final {key}": figure(value) for key, value in info.items()},
    }
    if result.outcomes is not None:
        won, drawn, lost = (int((result.outcomes == points).sum()) for points in (1, 0.5, 0))
        against = opponent or ("itself" if loaded.cooperates else "random play")
        rows["score"] = f"{result.score:.3g} against {against} (won {won}, drew {drawn}, lost {lost})"
    print(f"{loaded.name.upper()} on {name}, trained for {loaded.steps:,} steps. Means of {episodes:,} fresh episodes:")
    for label, text in rows.items():
        print(f"  {label:{max(map(len, rows))}}  {text}")
    if result.repeated:
        print(f"Those were the same {counted(result.repeated, 'game')} over and over. --opening 1 varies them.")
    if video is not None:
        print(f"Filmed {video}")
    if result.capped:
        print(f"{result.capped} of them hadn't ended at the step cap, and were stopped there. --max-steps moves it.")


def _mean_info(result: Evaluation) -> dict[str, float]:
    """The mean of each number that every episode's last info holds."""
    import numpy as np

    columns = {str(key): [info.get(key) for info in result.infos] for key in result.infos[0]}
    columns = {key: x for key, x in columns.items() if result.outcomes is None or key not in ("seat", "outcome")}
    numeric = {key: column for key, column in columns.items() if all(isinstance(v, Real | np.bool_) for v in column)}
    means = {key: float(np.array(column, float).mean()) for key, column in numeric.items()}
    return {key: mean for key, mean in means.items() if math.isfinite(mean)}

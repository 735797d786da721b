"""Scores an agent's policy on fresh episodes. Nothing in the agent changes."""

from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np

from pocketautograd import Generator
from pocketautograd.dtypes import Array
from pocketenvs import Runner, Simulator, SimulatorVectorEnv
from pocketrl.errors import UsageError
from pocketrl.learner import Learner
from pocketrl.loops import plots
from pocketrl.loops.feeds import Info, feed_of
from pocketrl.loops.programs import Programs
from pocketrl.loops.versus import Versus

STEP_CAP = 10_000  # where the environment declares no time limit
MOST_COPIES = 128


@dataclass(frozen=True)
class Evaluation:
    """Per episode: the undiscounted return, the length and the last `info`. `capped` of them hit the step cap."""

    returns: Array
    lengths: Array
    infos: list[Info]
    capped: int
    outcomes: Array | None = None  # in a game of several seats: 1 for a win, a half for a draw, 0 for a loss
    repeated: int | None = None  # if all its games were the same few, one for each seat at most, how many those were

    @property
    def score(self) -> float | None:
        """The mean of `outcomes`."""
        return None if self.outcomes is None else float(self.outcomes.mean())

    @property
    def mean(self) -> float:
        """The mean return."""
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        """The standard deviation of the returns."""
        return float(self.returns.std())

    def _repr_png_(self) -> bytes | None:
        return plots.for_notebook(lambda: plots.histogram(self.returns, repr(self)))

    def __repr__(self) -> str:
        capped = f", {self.capped} stopped at the step cap" if self.capped else ""
        score = "" if self.score is None else f", score {self.score:.3g}"
        score += f", but only {self.repeated} different games; see opening=" if self.repeated else ""
        return f"Evaluation({self.mean:.5g} ± {self.std:.3g} over {len(self.returns)} episodes{score}{capped})"


def evaluate(
    learner: Learner, env: Any, episodes: int, seed: int, max_steps: int | None, temperature: float
) -> Evaluation:
    """Play in rounds, each the first episode of every environment, so that short episodes don't count more often."""
    env = env.simulator if isinstance(env, Runner) else env
    cap = max_steps or max(STEP_CAP, _time_limit(env))
    if isinstance(env, Simulator):
        rounds = -(-episodes // MOST_COPIES)
        env = SimulatorVectorEnv(env, -(-episodes // rounds))
    feed, rng = feed_of(env, learner.observations, learner.actions), Generator(seed)

    memory = learner.new_streams(feed.n).memory

    def decide() -> None:
        feed.action.assign(learner.best_action(*feed.current(), memory, temperature or None, rng))

    act = Programs(learner, {"decide": decide}, {}).current("decide").run
    played: list[tuple[float, int, Info, bool]] = []
    seeds = np.random.default_rng(seed)
    while (wanted := min(feed.n, episodes - len(played))) > 0:
        results: dict[int, tuple[float, int, Info, bool]] = {}
        steps = 0
        if memory is not None:
            memory.assign(0)
        try:
            feed.reset(int(seeds.integers(2**31)))
            while len(results) < wanted and steps < cap:
                with learner.lock:
                    act()
                steps += 1
                for index, episode_return, length, info in feed.step()[1]:
                    if index < wanted:
                        results.setdefault(index, (episode_return, length, info, False))
        except UsageError as error:
            raise feed.blame(error, steps + 1) from None
        played += [results.get(index) or (*feed.so_far(index), True) for index in range(wanted)]
    returns, lengths, infos, capped = zip(*played, strict=True)
    result = Evaluation(np.array(returns), np.array(lengths), list(infos), sum(capped))
    if not isinstance(env, Versus):
        return result
    repeated = len(env.games) if len(env.games) <= env.seats < episodes else None
    return replace(result, outcomes=np.array([info.get("outcome", 0.5) for info in infos]), repeated=repeated)


def _time_limit(env: Any) -> int:
    if isinstance(env, Simulator):
        return env.max_steps or 0
    if isinstance(env, gymnasium.Env) and env.has_wrapper_attr("_max_episode_steps"):
        return int(env.get_wrapper_attr("_max_episode_steps"))
    core = env.unwrapped
    specs = [env.spec, core, *(core.get_attr("spec") if isinstance(core, gymnasium.vector.AsyncVectorEnv) else ())]
    inner = [*getattr(core, "envs", ()), getattr(core, "simulator", None)]
    limits = [_time_limit(each) for each in inner if isinstance(each, gymnasium.Env | Simulator)]
    return max(*limits, *(getattr(spec, "max_episode_steps", None) or 0 for spec in specs))

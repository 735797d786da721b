"""`pocketrl train`."""

import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Any, TextIO

from pocketrl.cli.config import Request, request
from pocketrl.cli.failures import explain
from pocketrl.cli.options import AgentName, EnvArgs, EnvName, File, Network, Real, Switch, Whole
from pocketrl.cli.outputs import claim, destination, save, saving, slug
from pocketrl.cli.start import command_line, own_code, starting_agent
from pocketrl.loops.display import Meter, clock, display, figure, is_live

CHECKPOINT_SECONDS = 60
LOG_EVERY = 1000
SUFFIX = ".safetensors"

_ENDINGS = {"target": "Reached the target in", "interrupt": "Interrupted after", "error": "Stopped by the error after"}


def train(
    env: EnvName = None,
    *,
    agent: AgentName = None,
    steps: Whole = None,
    seconds: Real = None,
    target_return: Real = None,
    seed: Whole = None,
    env_arg: EnvArgs = None,
    network: Network = None,
    config: File = None,
    resume: File = None,
    teacher: File = None,
    out: File = None,
    policy_only: bool | None = None,
    checkpoint_seconds: Real = None,
    eval_every: Whole = None,
    csv: File = None,
    tensorboard: File = None,
    log_every: Whole = None,
    threads: Whole = None,
    json: Switch = False,
    settings: Any = None,
) -> int:
    """Train an agent and save it. Ctrl-C stops early and keeps what was learned.

    Parameters
    ----------
    steps
        Stop after this many more steps, such as 200k. With no limit at all, the preset's number.
    seconds
        Stop after this long.
    target_return
        Stop once the last 20 episodes average this return.
    seed
        The same seed gives the same run. [default: 0]
    config
        A TOML file of these options and settings. Flags override it.
    resume
        Go on from a saved agent, in its own environment unless ENV is given.
    teacher
        A saved agent whose policy a new StreamAC starts from, in its environment unless ENV is given.
    out
        The file to save to, or a folder. By default, a new file named after ENV.
    policy_only
        Save just the policy: a small file, without the replay and optimizer that exact resuming needs.
    checkpoint_seconds
        Also save this often while training. [default: 60]
    eval_every
        Score the policy on 20 fresh episodes once in this many steps, and save the best one beside the last.
    csv
        Add the metrics to this CSV file.
    tensorboard
        Write the metrics to this TensorBoard folder.
    log_every
        Steps between rows of metrics, and between checks of the target and the checkpoint clock. [default: 1000]
    threads
        Use at most this many cores. The result is the same for any number. By default, as many as help.
    json
        Print one JSON object at the end, and nothing else.
    """
    asked = request(
        config,
        settings,
        env=env,
        agent=agent,
        steps=steps,
        seconds=seconds,
        target_return=target_return,
        seed=seed,
        env_args=env_arg,
        network=network,
        resume=resume,
        teacher=teacher,
        out=out,
        policy_only=policy_only,
        checkpoint_seconds=checkpoint_seconds,
        eval_every=eval_every,
        csv=csv,
        tensorboard=tensorboard,
        log_every=log_every,
        threads=threads,
    )
    screen = sys.stdout if not json else sys.stderr if is_live(sys.stderr) else None
    with redirect_stdout(sys.stderr if json else sys.stdout):
        run = _Run(asked, [config, asked.csv, asked.teacher, *asked.env_args.values()])
        try:
            run.train(screen)
            status = 0
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            status = explain(error)
        run.keep_best()
    if run.saved_at is not None:
        print(dumps(run.summary()) if json else run.farewell())
    elif best := run.best_line():
        print(best, file=sys.stderr)
    return status


class _Run:
    """One run of training, and what is said of it."""

    def __init__(self, asked: Request, inputs: list[object]) -> None:
        (self._agent, self._env, self._env_args), self._asked = starting_agent(asked), asked
        stem, inputs = f"{slug(self._env)}-{self._agent.name}", [*inputs, *self._env_args.values()]
        self._file, self._updates = destination(asked.out, stem, SUFFIX, inputs), self._agent.updates
        self.saved_at: int | None = None
        self._best: dict[str, Any] | None = None

    def train(self, screen: TextIO | None) -> None:
        """Train. The agent saves however that ends, unless its weights are ruined or it has taken no step."""
        from pocketautograd import is_compiling
        from pocketrl.environments import seed_globals

        agent, asked = self._agent, self._asked
        unlimited = asked.steps is None and asked.seconds is None and asked.target_return is None
        steps = agent.default_steps if unlimited else asked.steps
        start = f"from step {agent.steps:,}" if agent.steps else f"seed {agent.seed}"
        title = f"Training {agent.name.upper()} on {self._env}, {start}{'' if is_compiling() else ', uncompiled'}"
        seed_globals(agent.seed, agent.steps)
        with (
            agent,
            display(title, Meter(steps, asked.seconds), screen, agent.progress) if screen else nullcontext() as show,
        ):
            agent.train(
                self._env,
                steps,
                env_args=self._env_args,
                seconds=asked.seconds,
                target_return=asked.target_return,
                callback=show,
                every=asked.log_every or LOG_EVERY,
                checkpoint=self._save,
                checkpoint_seconds=asked.checkpoint_seconds or CHECKPOINT_SECONDS,
                evaluate_every=asked.eval_every,
                csv=asked.csv,
                tensorboard=asked.tensorboard,
                threads=asked.threads,
            )

    def keep_best(self) -> None:
        """Save the policy that periodic evaluation chose, unless it is saved already."""
        if (best := self._agent.history.best) is None or (self._best and self._best["steps"] == best.steps):
            return
        with saving(last := self._file()):
            file = Path(self._best["file"]) if self._best else claim(f"{last.with_suffix('')}-best", SUFFIX)
            save(best.agent, file, policy_only=True)
        self._best = {"file": str(file), "steps": best.steps, "mean": best.evaluation.mean}

    def best_line(self) -> str:
        """Where that policy is, if there is one."""
        if (best := self._best) is None:
            return ""
        return f"The best evaluation, {figure(best['mean'])} at step {best['steps']:,}, is in {best['file']}"

    def _save(self) -> None:
        save(self._agent, self._file(), policy_only=bool(self._asked.policy_only))
        self.saved_at = self._agent.steps
        self.keep_best()

    def summary(self) -> dict[str, Any]:
        """The run as plain data."""
        agent = self._agent
        return {
            "file": str(self._file()),
            "env": agent.env_name,
            "env_args": agent.env_args,
            "agent": agent.name,
            "seed": agent.seed,
            "stopped": agent.history.stopped,
            **agent.progress().metrics(),
            "seconds": agent.history.seconds,
            "new_steps": agent.history.steps,
            "saved_steps": self.saved_at,
            "best": self._best,
            "settings": asdict(agent.settings),
        }

    def farewell(self) -> str:
        """How it went, where the agent is, and what to type next."""
        agent, history, mean = self._agent, self._agent.history, self._agent.progress().mean_return
        file = f"./{self._file()}" if str(self._file()).startswith("-") else self._file()
        code = own_code(agent.env_name, self._asked.network, self._asked.agent)
        in_all = f", {agent.steps:,} in all" if agent.steps != history.steps else ""
        late = "" if mean is None else f" Recent return while exploring: {figure(mean)}."
        late = late if agent.rating is None else f" Rating: {agent.rating:,.0f} Elo points above random play."
        if agent.updates == self._updates:
            late += "\nNothing was learned: the first update needs more steps than that."
        if not len(history.returns) and history.steps >= 1000:
            late += "\nNo episode ended. If none can, give it a time limit (gymnasium.wrappers.TimeLimit)."
        if best := self.best_line():
            late += f"\n{best}"
        earlier = "" if self.saved_at == agent.steps else f" as it was at step {self.saved_at:,}"
        ending = _ENDINGS.get(str(history.stopped), "Trained for")
        return (
            f"{ending} {history.steps:,} steps{in_all} ({clock(history.seconds)})."
            f"{late}\nSaved to {self._file()}{earlier}\n\n"
            f"  Watch it:    {command_line('play', file, *code)}\n"
            f"  Score it:    {command_line('eval', file, *code)}\n"
            f"  Train more:  {command_line('train', '--resume', file, *code)}"
        )

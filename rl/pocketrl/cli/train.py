"""`pocketrl train`."""

from __future__ import annotations

import sys
from contextlib import ExitStack, redirect_stdout
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from pocketrl.cli.config import Request, request
from pocketrl.cli.display import Meter, clock, display, figure, is_live
from pocketrl.cli.failures import explain, undisturbed
from pocketrl.cli.flags import SettingFlags
from pocketrl.cli.options import AgentName, EnvArgs, EnvName, File, Network, Real, Switch, Whole
from pocketrl.cli.outputs import destination, slug
from pocketrl.cli.start import command_line, own_code, starting_agent
from pocketrl.errors import Diverged, SaveFailed
from pocketrl.presets import default_steps

if TYPE_CHECKING:
    from pocketrl.agent import Agent

CHECKPOINT_SECONDS = 60
LOG_EVERY = 1000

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
    out: File = None,
    policy_only: bool | None = None,
    checkpoint_seconds: Real = None,
    csv: File = None,
    tensorboard: File = None,
    log_every: Whole = None,
    json: Switch = False,
    settings: SettingFlags | None = None,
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
    out
        The file to save to, or a folder. By default, a new file named after ENV.
    policy_only
        Save just the policy: a small file, without the replay and optimizer that exact resuming needs.
    checkpoint_seconds
        Also save this often while training. [default: 60]
    csv
        Add the metrics to this CSV file.
    tensorboard
        Write the metrics to this TensorBoard folder.
    log_every
        Steps between rows of metrics, and between checks of the target and the checkpoint clock. [default: 1000]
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
        out=out,
        policy_only=policy_only,
        checkpoint_seconds=checkpoint_seconds,
        csv=csv,
        tensorboard=tensorboard,
        log_every=log_every,
    )
    screen = sys.stdout if not json else sys.stderr if is_live(sys.stderr) else None
    with redirect_stdout(sys.stderr if json else sys.stdout):
        learner = starting_agent(asked)
        with destination(asked.out, f"{slug(learner.env_name)}-{learner.name}", ".safetensors") as file:
            session = _Session(learner, asked, file)
            status = session.run(screen)
    if session.saved_at is not None:
        print(dumps(session.summary()) if json else session.farewell())
    return status


class _Session:
    """One run of training, and the saving of it."""

    def __init__(self, agent: Agent, asked: Request, file: Path) -> None:
        self._agent, self._asked, self._file = agent, asked, file
        self._stopped = "error"
        self.saved_at: int | None = None

    def run(self, screen: TextIO | None) -> int:
        """Train, and save however that ends, unless the weights are ruined or nothing has been learned."""
        first, failure = self._agent.steps, None
        try:
            self._train(screen)
            self._stopped = str(self._agent.history.stopped)
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            failure, self._stopped = error, "interrupt" if isinstance(error, KeyboardInterrupt) else "error"
        with undisturbed():
            try:
                if failure is None or (self._agent.steps > first and not isinstance(failure, Diverged)):
                    self._save()
            except SaveFailed as error:
                if failure is not None and not isinstance(failure, SaveFailed):
                    explain(failure)
                failure = error
            finally:
                status = 0 if failure is None else explain(failure)
        return status

    def _train(self, screen: TextIO | None) -> None:
        from pocketrl.loops.reporters import periodically

        agent, asked = self._agent, self._asked
        unlimited = asked.steps is None and asked.seconds is None and asked.target_return is None
        steps = default_steps(agent) if unlimited else asked.steps
        callbacks = [periodically(asked.checkpoint_seconds or CHECKPOINT_SECONDS, lambda _: self._save())]
        with ExitStack() as stack:
            if screen is not None:
                callbacks.append(
                    stack.enter_context(display(_title(agent), Meter(steps, asked.seconds), screen, agent))
                )
            agent.train(
                agent.env_name,
                steps,
                seconds=asked.seconds,
                target_return=asked.target_return,
                callback=callbacks,
                every=asked.log_every or LOG_EVERY,
                csv=asked.csv,
                tensorboard=asked.tensorboard,
            )

    def _save(self) -> None:
        self._agent.save(self._file, policy_only=bool(self._asked.policy_only))
        self.saved_at = self._agent.steps

    def summary(self) -> dict[str, Any]:
        """The run as plain data."""
        agent = self._agent
        return {
            "file": str(self._file),
            "env": agent.env_name,
            "env_args": agent.env_args,
            "agent": agent.name,
            "seed": agent.seed,
            "stopped": self._stopped,
            **agent.progress().metrics(),
            "seconds": agent.history.seconds,
            "new_steps": agent.history.steps,
            "saved_steps": self.saved_at,
            "settings": asdict(agent.settings),
        }

    def farewell(self) -> str:
        """How it went, where the agent is, and what to type next."""
        agent, history, mean = self._agent, self._agent.history, self._agent.progress().mean_return
        file = f"./{self._file}" if str(self._file).startswith("-") else self._file
        code = own_code(agent.env_name, self._asked.network)
        in_all = f", {agent.steps:,} in all" if agent.steps != history.steps else ""
        late = "" if mean is None else f" Recent return while exploring: {figure(mean)}."
        earlier = "" if self.saved_at == agent.steps else f" as it was at step {self.saved_at:,}"
        return (
            f"{_ENDINGS.get(self._stopped, 'Trained for')} {history.steps:,} steps{in_all} ({clock(history.seconds)})."
            f"{late}\nSaved to {self._file}{earlier}\n\n"
            f"  Watch it:    {command_line('play', file, *code)}\n"
            f"  Score it:    {command_line('eval', file, *code)}\n"
            f"  Train more:  {command_line('train', '--resume', file, *code)}"
        )


def _title(agent: Agent) -> str:
    from pocketautograd import is_compiling

    start = f"from step {agent.steps:,}" if agent.steps else f"seed {agent.seed}"
    return f"Training {agent.name.upper()} on {agent.env_name}, {start}{'' if is_compiling() else ', uncompiled'}"

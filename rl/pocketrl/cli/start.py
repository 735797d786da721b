"""From a request to the agent that is about to train, and from that agent to the commands that come next."""

from __future__ import annotations

import os
import shlex
import subprocess
from typing import TYPE_CHECKING

from pocketrl.cli.config import Request
from pocketrl.cli.options import choose_env, load_agent, network_factory, own_name
from pocketrl.errors import UsageError

if TYPE_CHECKING:
    from pocketrl.agent import Agent


def starting_agent(asked: Request) -> Agent:
    """A new agent or, with `resume`, a saved one. Its `env_name` and `env_args` say where it is to train."""
    if asked.resume is not None:
        return _resumed(load_agent(asked.resume, asked.network), asked)
    if asked.env is None:
        raise UsageError(
            "Name an environment: gridworld, snake, cartpole, pendulum, a Gymnasium id, or my_module:MyEnv."
        )
    from pocketrl.agents import make_agent

    env, network = own_name(asked.env), network_factory(asked.network)
    return make_agent(
        env, asked.agent, env_args=asked.env_args, seed=asked.seed or 0, network=network, **asked.settings
    )


def _resumed(agent: Agent, asked: Request) -> Agent:
    for name, wanted, saved in (("agent", asked.agent, agent.name), ("seed", asked.seed, agent.seed)):
        if wanted is not None and str(wanted).lower() != str(saved):
            raise UsageError(f"The {name} of {asked.resume} is {saved}, and resuming can't make it {wanted}.")
    agent.env_name, agent.env_args = choose_env(agent, asked.env, asked.env_args)
    agent.configure(**asked.settings)
    return agent


def own_code(env_name: str | None, network: str | None) -> list[str]:
    """The flags by which a later command may import the user's code, since it won't take their names from a file."""
    env = ["--env", env_name] if env_name and ":" in env_name else []
    return env + (["--network", network] if network else [])


def command_line(*words: object) -> str:
    """A pocketrl command, quoted for pasting into this system's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["pocketrl", *map(str, words)])

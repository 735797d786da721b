"""The flags that several commands share, and the way from them to an agent and its environment."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, Token

from pocketrl.cli import values
from pocketrl.errors import UsageError
from pocketrl.imports import users_callable

if TYPE_CHECKING:
    from pocketrl.agent import Agent
    from pocketrl.networks.factory import Factory


def _count(_: object, tokens: Sequence[Token]) -> int:
    return values.count("it", tokens[0].value)


Count = Annotated[int, Parameter(converter=_count, metavar="N")]
Switch = Annotated[bool, Parameter(negative=(), show_default=False)]
EnvArgs = Annotated[
    list[str] | None,
    Parameter(metavar="KEY=VALUE", json_list=False, help="An argument of the environment, such as size=8. Repeatable."),
]
EnvName = Annotated[
    str | None,
    Parameter(metavar="ENV", help="gridworld, snake, cartpole, pendulum, a Gymnasium id, or your own my_module:MyEnv."),
]
AgentName = Annotated[
    str | None,
    Parameter(
        metavar="NAME",
        help="dqn, reinforce, ppo, sac, stream, or your own my_module:TD3. By default, one that suits ENV.",
    ),
]
OwnAgent = Annotated[str | None, Parameter(metavar="MODULE:NAME", help="The agent's class, if it is your own.")]
Temperature = Annotated[float, Parameter(metavar="X", help="0: the best action. 1: drawn as the agent has learned to.")]
Env = Annotated[
    str | None,
    Parameter(metavar="ENV", help="The environment, if not the file's own. Needed for your own: my_module:MyEnv."),
]
Network = Annotated[
    str | None,
    Parameter(
        metavar="MODULE:NAME", help="Your own function (inputs, outputs, seed) -> nn.Module, in place of the MLP."
    ),
]

# What a config may hold too arrives as text, so that a flag and a key are read by the same code.
Whole = Annotated[str | None, Parameter(metavar="N")]
Real = Annotated[str | None, Parameter(metavar="X")]
File = Annotated[str | None, Parameter(metavar="PATH")]


def env_arguments(pairs: list[str] | None) -> dict[str, Any]:
    """The keyword arguments that --env-arg gave."""
    return values.keywords("--env-arg", pairs or [])


def env_flags(pairs: list[str] | None) -> list[str]:
    """The same, as the words of another command."""
    return [word for pair in pairs or [] for word in ("--env-arg", pair)]


def own_name(name: str) -> str:
    """`name` as pocketrl takes it. If it is module:Name or file.py:Name, the current folder becomes importable."""
    module, colon, attribute = name.rpartition(":")
    if not colon and name.endswith(".py"):
        raise UsageError(f"Say what to take from {name}, as in {name}:MyEnv.")
    if not colon:
        return name
    if module.endswith(".py") or "/" in module or os.sep in module:
        module = ".".join(Path(os.path.relpath(module.removesuffix(".py"))).parts)
        if module.startswith("."):
            raise UsageError(f"{name} is outside the current folder. Run pocketrl from a folder that holds it.")
    import_module("pocketrl.agents")  # First, so that no file of the user's stands in for a module that it needs.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    return f"{module}:{attribute}"


def network_factory(name: str | None) -> Factory | None:
    """The function that --network names."""
    return None if name is None else users_callable(own_name(name))


def load_agent(file: Path, network: str | None = None, agent: str | None = None) -> Agent:
    """The agent saved in `file`."""
    from pocketrl.agents import load

    try:
        return load(file, network_factory(network), agent and own_name(agent))
    except UsageError as error:
        raise UsageError(str(error).replace("network=", "--network").replace("agent=", "--agent")) from None


def choose_env(
    agent: Agent, env: str | None, env_arg: list[str] | Mapping[str, Any] | None
) -> tuple[str, dict[str, Any]]:
    """The name and arguments of the environment for a loaded agent: its own, but for what the flags say."""
    if env is None and agent.env_name is None:
        raise UsageError("This file doesn't name its environment. Add --env with an id or my_module:MyEnv.")
    if env is None and ":" in str(agent.env_name):
        raise UsageError(
            f"This agent was trained on {values.shown(agent.env_name)}, and pocketrl imports only what is typed. "
            "If you trust that name, give it with --env."
        )
    arguments = env_arg if isinstance(env_arg, Mapping) else env_arguments(env_arg)
    return agent._attachment.resolve(env and own_name(env), arguments)

"""From a request to the agent that is about to train, and from that agent to the commands that come next."""

from __future__ import annotations

import os
import re
import shlex
from typing import TYPE_CHECKING, Any

from pocketrl.cli.config import Request
from pocketrl.cli.options import choose_env, load_agent, network_factory, own_name
from pocketrl.errors import UsageError

if TYPE_CHECKING:
    from pocketrl.agent import Agent


def starting_agent(asked: Request) -> tuple[Agent, str, dict[str, Any]]:
    """A new agent or, with `resume`, a saved one; and the name and arguments of where it is to train."""
    if asked.teacher is not None:
        from pocketrl.agents import StreamAC

        if asked.resume is not None or (asked.agent or "stream").lower() != "stream":
            raise UsageError("--teacher starts a new StreamAC, so it goes with neither --resume nor another --agent.")
        teacher = load_agent(asked.teacher, asked.network)
        env, args = choose_env(teacher, asked.env, asked.env_args)
        return StreamAC.from_agent(teacher, env, env_args=args, seed=asked.seed or 0, **asked.settings), env, args
    agent: Agent
    if asked.resume is not None:
        agent = load_agent(asked.resume, asked.network, asked.agent)
        if asked.seed not in (None, agent.seed):
            raise UsageError(f"The seed of {asked.resume} is {agent.seed}, and resuming can't make it {asked.seed}.")
        agent.configure(**asked.settings)
        return agent, *choose_env(agent, asked.env, asked.env_args)
    if asked.env is None:
        raise UsageError(
            "Name an environment: gridworld, snake, cartpole, pendulum, a Gymnasium id, or my_module:MyEnv."
        )
    from pocketrl.agents import make_agent
    from pocketrl.environments import seed_globals

    seed_globals(seed := asked.seed or 0)
    env, kind, network = own_name(asked.env), asked.agent and own_name(asked.agent), network_factory(asked.network)
    agent = make_agent(env, kind, env_args=asked.env_args, seed=seed, network=network, **asked.settings)
    return agent, agent.env_name, agent.env_args


def own_code(env: str | None, network: str | None, agent: str | None) -> list[str]:
    """The flags by which a later command may import the user's code, since it won't take their names from a file."""
    named = {"--env": env, "--network": network, "--agent": agent}
    return [word for flag, name in named.items() if name and ":" in name for word in (flag, name)]


def command_line(*words: object) -> str:
    """A pocketrl command, quoted for pasting into this system's shell."""
    texts = ["pocketrl", *map(str, words)]
    if os.name != "nt":
        return shlex.join(texts)
    return " ".join(text if re.fullmatch(r"[\w./\\:=-]+", text) else f'"{text}"' for text in texts)

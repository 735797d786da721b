"""The agents, by name."""

from collections.abc import Mapping
from typing import Any

from pocketrl.agent import Agent
from pocketrl.agents.dqn import DQN
from pocketrl.agents.ppo import PPO
from pocketrl.agents.reinforce import REINFORCE
from pocketrl.agents.sac import SAC
from pocketrl.environments import inspect
from pocketrl.errors import unknown
from pocketrl.presets import presets_for
from pocketrl.spaces.actions import actions_of

__all__ = ["AGENTS", "DQN", "PPO", "REINFORCE", "SAC", "agent_class", "make_agent"]

# An environment with no preset gets the first of these that takes its actions.
AGENTS: dict[str, type[Agent]] = {agent.name: agent for agent in (DQN, SAC, PPO, REINFORCE)}


def agent_class(name: str) -> type[Agent]:
    """The agent called `name`, in any letter case."""
    if not isinstance(name, str) or name.lower() not in AGENTS:
        raise unknown("agent", name, AGENTS)
    return AGENTS[name.lower()]


def make_agent(
    env: Any, agent: str | None = None, *, env_args: Mapping[str, Any] | None = None, **options: Any
) -> Agent:
    """A new agent for `env`: the one named, or else one that suits it. `options` are those of `Agent.for_env`."""
    chosen = None if agent is None else agent_class(agent)
    task = inspect(env, env_args)
    if chosen is None:
        demand = actions_of(task.action_space).demand
        fitting = [name for name, candidate in AGENTS.items() if demand in candidate.accepts]
        chosen = AGENTS[next(iter(presets_for(task.name, task.args) or fitting))]
    return chosen.for_env(task, **options)

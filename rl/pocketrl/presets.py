"""Tuned settings for the bundled worlds. Any other environment gets the library's defaults."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pocketrl.agent import Agent


class Preset(NamedTuple):
    """How long to train, and with which settings."""

    steps: int
    settings: Mapping[str, Any] = {}


DEFAULTS = {"dqn": Preset(100_000), "reinforce": Preset(500_000), "ppo": Preset(300_000), "sac": Preset(20_000)}

# The first agent of each world is the one it gets when none is named.
PRESETS: dict[str, dict[str, Preset]] = {
    "gridworld": {"dqn": Preset(30_000)},
    "snake": {"dqn": Preset(200_000)},
    "snake room": {"dqn": Preset(200_000)},
    "cartpole": {"reinforce": Preset(300_000)},
    "pendulum": {"sac": Preset(20_000)},
}


def presets_for(env_name: str | None, env_args: Mapping[str, Any]) -> Mapping[str, Preset]:
    """The presets of an environment by agent, its default agent first. Only bundled worlds have any."""
    return PRESETS.get(f"{env_name} {env_args.get('view')}") or PRESETS.get(str(env_name), {})


def preset(agent_name: str, env_name: str | None, env_args: Mapping[str, Any]) -> Preset:
    """The preset of an agent in an environment."""
    return presets_for(env_name, env_args).get(agent_name, DEFAULTS[agent_name])


def default_steps(agent: Agent) -> int:
    """How many steps `agent` trains for when no number is given."""
    return preset(agent.name, agent.env_name, agent.env_args).steps

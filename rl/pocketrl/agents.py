"""The bundled agents, and the ways to get one: by name, for an environment, or from a file."""

import os
from collections.abc import Mapping
from typing import Any, Self

from pocketrl.agent import Agent
from pocketrl.algorithms import DQNAlgorithm, PPOAlgorithm, REINFORCEAlgorithm, SACAlgorithm, StreamAlgorithm
from pocketrl.environments import inspect
from pocketrl.errors import UsageError, unknown
from pocketrl.files import checkpoint
from pocketrl.imports import users_callable
from pocketrl.loops.distillation import distil
from pocketrl.networks.factory import Factory
from pocketrl.presets import presets_for
from pocketrl.spaces.actions import actions_of


class DQN(Agent):
    """Deep Q-learning, for Discrete actions. Reach for it when steps are costly, or rewards rare."""

    algorithm = DQNAlgorithm


class SAC(Agent):
    """Soft actor-critic, for bounded Box actions. Reach for it when steps are costly."""

    algorithm = SACAlgorithm


class PPO(Agent):
    """Proximal policy optimisation, for any actions. Reach for it when steps are cheap."""

    algorithm = PPOAlgorithm


class REINFORCE(Agent):
    """The plainest policy gradient, for any actions, and the cheapest learning per step."""

    algorithm = REINFORCEAlgorithm


class StreamAC(Agent):
    """A streaming actor-critic, for any actions. Reach for it where replay has no room, as on a small board."""

    algorithm, name = StreamAlgorithm, "stream"

    @classmethod
    def from_agent(
        cls, teacher: Agent, env: Any = None, *, env_args: Mapping[str, Any] | None = None, **options: Any
    ) -> Self:
        """One that starts by acting as `teacher` does, and then learns gently.

        Both play some 120,000 steps in `env`: by default, the teacher's own. `options` are those of the constructor.
        """
        if getattr(teacher.settings, "recurrent", False):
            raise UsageError("StreamAC has no GRU, so it can't follow a recurrent agent; train one with frames=.")
        seeing = {name: getattr(teacher.settings, name) for name in ("frames", "max_items", "normalize", "channels")}
        if changed := [name for name in seeing if name in options]:
            raise UsageError(f"It sees as its teacher does, so leave {changed[0]} out.")
        inherited = (
            cls.algorithm.imitation_defaults(teacher._learner.actions) | seeing | {"gamma": teacher.settings.gamma}
        )
        student = cls(teacher.observation_space, teacher.action_space, **inherited | options)
        with teacher._lock, teacher._attachment.lend(env, env_args) as lent:
            teacher._learner.edits.follow()
            distil(teacher._learner, student._learner, lent)
        student._attachment.follow(teacher._attachment)
        return student


# An environment with no preset gets the first of these that takes its actions.
AGENTS: dict[str, type[Agent]] = {agent.name: agent for agent in (DQN, SAC, PPO, REINFORCE, StreamAC)}


def agent_class(agent: str | type[Agent]) -> type[Agent]:
    """The agent that is meant by a class, by a bundled one's name in any letter case, or by `module:Name`."""
    if isinstance(agent, str) and ":" not in agent:
        if agent.lower() not in AGENTS:
            raise unknown("agent", agent, AGENTS)
        return AGENTS[agent.lower()]
    found = users_callable(agent) if isinstance(agent, str) else agent
    if not isinstance(found, type) or not issubclass(found, Agent):
        raise UsageError(f"{agent!r} isn't an agent's class; write `class Mine(pocketrl.Agent): algorithm = ...`.")
    return found


def make_agent(
    env: Any, agent: str | type[Agent] | None = None, *, env_args: Mapping[str, Any] | None = None, **options: Any
) -> Agent:
    """A new agent for `env`: the one named, or else one that suits it. `options` are those of `Agent.for_env`."""
    chosen = None if agent is None else agent_class(agent)
    task = inspect(env, env_args)
    if chosen is None:
        demand = actions_of(task.action_space).demand
        fitting = [name for name, candidate in AGENTS.items() if demand in candidate.algorithm.accepts]
        # Against an opponent, the best policy may be a random one, which DQN and SAC don't seek.
        chosen = AGENTS[next(iter(presets_for(task.name, task.args) or (["ppo"] if task.seats > 1 else fitting)))]
    return chosen.for_env(task, **options)


def load(path: str | os.PathLike[str], network: Factory | None = None, agent: str | type[Agent] | None = None) -> Agent:
    """The agent saved in `path`. Code isn't stored, so pass your own `network` factory or `agent` class again."""
    chosen, saved = None if agent is None else agent_class(agent), checkpoint.read(path)
    with checkpoint.loading(path, own_code=network is not None or chosen not in (None, *AGENTS.values())):
        reference = saved.header["agent"]
        if ":" in reference and chosen in (None, *AGENTS.values()):
            raise UsageError(f"It is a {reference!r}, which is code and isn't stored; pass that class as agent=.")
        if chosen is not None and ":" not in reference and not issubclass(chosen, agent_class(reference)):
            raise UsageError(f"Its agent is {reference}, not {chosen.__name__}.")
        return (chosen or agent_class(reference))._restore(saved, network, trusted=False)

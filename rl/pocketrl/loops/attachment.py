"""An agent's tie to the environment that it trains in, which lasts from one call of `train` to the next."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv

from pocketautograd.dtypes import Array
from pocketenvs import Runner, Simulator, check_randomness, describe, world_name
from pocketrl import environments
from pocketrl.environments import Task
from pocketrl.errors import UsageError, brief
from pocketrl.loops.fingerprint import fingerprint, whereabouts
from pocketrl.loops.program import forget_programs
from pocketrl.loops.simulated import SimulatedLoop
from pocketrl.loops.stepped import SteppedLoop

if TYPE_CHECKING:
    from pocketrl.agent import Agent

RUNNER_STREAM = 1  # of random numbers; the agent's own is 0


class Parked(NamedTuple):
    """Episodes that were under way, for whichever loop next runs in the same world."""

    world: str
    arrays: dict[str, Array]


class Attachment:
    """The training loop for one environment: an object of the user's, or one made here from a name."""

    def __init__(self, agent: Agent, source: Any, args: dict[str, Any]) -> None:
        self._agent, self._source, self._args = agent, source, args
        self._named, self._copies = isinstance(source, str), agent.settings.n_envs
        env: Any = environments.make(source, args) if self._named else source
        self._task = require_fit(agent, env, environments.task_of(env, source if self._named else None, args))
        if self._named and self._copies > 1 and isinstance(env, gymnasium.Env):
            env.close()
            env = SyncVectorEnv([lambda: environments.make_gym(source, args)] * self._copies, copy=False)
        self._env = env
        self._custom = isinstance(env, Simulator) and describe(env) is None
        if self._custom:
            check_randomness(env)
        self.loop: SimulatedLoop | SteppedLoop
        if isinstance(env, Simulator):
            env = Runner(env, self._copies, agent.derived_seed("training", agent.steps), RUNNER_STREAM)
        self.loop = SimulatedLoop(agent, env) if isinstance(env, Runner) else SteppedLoop(agent, env)
        self.streams = len(self.loop.streams.last)
        self._fingerprint: int | None = None
        self.leave()

    @property
    def task(self) -> Task:
        """The environment's task. That of a bundled world follows its edits."""
        if isinstance(self.loop, SimulatedLoop) and (described := describe(self.loop.runner.simulator)):
            return self._task._replace(name=described[0], args=described[1])
        return self._task

    def serves(self, source: Any, args: dict[str, Any]) -> bool:
        """Whether this is the loop for `source`."""
        if self._copies != self._agent.settings.n_envs:
            return False
        if not isinstance(source, str):
            return source is self._source
        return (
            self._named and _same_name(source, self._source) and repr(args) in map(repr, (self._args, self.task.args))
        )

    def world(self) -> str:
        """A text that is equal for equal environments, in any process."""
        if (task := self.task).name is not None and environments.is_plain(task.args):
            return json.dumps([task.name, task.args], sort_keys=True)
        if isinstance(self.loop, SimulatedLoop):
            return f"{type(self.loop.runner.simulator).__qualname__} {fingerprint(self.loop.runner.simulator)}"
        return type(self._env.unwrapped).__qualname__

    def park(self) -> Parked:
        """The running episodes. Those of a Gymnasium environment can't be had, and start afresh."""
        tensors = self.loop.state_dict() if isinstance(self.loop, SimulatedLoop) and not self.loop.broken else {}
        return Parked(self.world(), {name: tensor.numpy() for name, tensor in tensors.items()})

    def resume(self, parked: Parked) -> bool:
        """Take up the episodes of `parked` if they fit, and say whether they did."""
        if not isinstance(self.loop, SimulatedLoop) or isinstance(self._source, Runner):
            return False
        layout = {name: (tensor.shape, tensor.dtype) for name, tensor in self.loop.state_dict().items()}
        if layout != {name: (array.shape, array.dtype) for name, array in parked.arrays.items()}:
            return False
        self.loop.load_state_dict(parked.arrays)
        return True

    def leave(self) -> None:
        """Note how the environment stands, before the user's code gets to run."""
        if self._custom:
            self._fingerprint = fingerprint(self._env, tensors=False)
        elif isinstance(self.loop, SteppedLoop) and not self._named:
            self._fingerprint = whereabouts(self._env)

    def enter(self) -> None:
        """Notice what the user's code has done to the environment since `leave`."""
        before = self._fingerprint
        self.leave()
        if before != self._fingerprint:
            if isinstance(self.loop, SteppedLoop):
                self.loop.interrupt()
            else:
                forget_programs(self.loop)  # a Python attribute is frozen into compiled code

    def disturb(self, env: Any) -> None:
        """Be told that `env` has been reset and stepped by someone else."""
        ours = getattr(self._env, "unwrapped", None)
        if isinstance(self.loop, SteppedLoop) and getattr(env, "unwrapped", None) is ours:
            self.loop.interrupt()

    def close(self) -> None:
        """Close the environment, if it was made here."""
        if self._named:
            environments.close(self._env)


def attach(agent: Agent, env: Any, env_args: Mapping[str, Any] | None) -> Attachment:
    """Tie `agent` to `env`, unless it already is. In the same world as before, the same episodes go on."""
    source, args = resolve(agent, env, env_args)
    with agent.lock:
        old = new = agent.attachment
        if new is None or not new.serves(source, args):
            new = Attachment(agent, source, args)
            parked = agent.parked if old is None else old.park()
            moved = parked is not None and parked.world != new.world()
            if parked is None or moved or not new.resume(parked):
                agent.overshoot.assign(0)
            if moved and agent.keeper is not None:
                agent.keeper.release()
            if old is not None:
                old.close()
            agent.attachment, agent.parked = new, None
        (_, _, agent.env_name, agent.env_args), agent.trusts_env_name = new.task, True
        if new.streams != agent.stream_count:
            agent.reshape(agent.settings, new.streams)
        return new


def resolve(agent: Agent, env: Any, env_args: Mapping[str, Any] | None) -> tuple[Any, dict[str, Any]]:
    """The environment meant, and its arguments: the agent's own, where the call leaves them out."""
    if env is None:
        if agent.env_name is None:
            raise UsageError("This agent has no named environment of its own; pass one.")
        if ":" in agent.env_name and not agent.trusts_env_name:
            raise UsageError(
                f"This agent was trained on {agent.env_name!r}, and a name found in a file is never imported; "
                "if you trust it, pass it as the environment."
            )
        return agent.env_name, agent.env_args | dict(env_args or {})
    if not isinstance(env, str):
        if env_args:
            raise UsageError(f"env_args go with an environment's name, and this {type(env).__name__} is already made.")
        return env, {}
    return env, (agent.env_args if _same_name(env, agent.env_name) else {}) | dict(env_args or {})


def require_fit(agent: Agent, env: Any, task: Task) -> Task:
    """Refuse an environment whose spaces aren't the agent's."""
    if not agent.observations.fits(task.observation_space):
        if isinstance(env, VectorEnv) and agent.observations.fits(env.observation_space):
            raise UsageError(
                "The agent was made with the batched spaces of a vector environment; "
                "make it with env.single_observation_space and env.single_action_space."
            )
        ours, theirs = brief(agent.observations.space), brief(task.observation_space)
        raise UsageError(f"The agent observes {ours}, but this environment {theirs}.")
    if not agent.actions.fits(task.action_space):
        ours, theirs = brief(agent.actions.space), brief(task.action_space)
        advice = " Make it with env.single_action_space." if isinstance(env, VectorEnv) else ""
        raise UsageError(f"The agent acts in {ours}, but this environment in {theirs}.{advice}")
    return task


def _same_name(first: str, second: str | None) -> bool:
    return second is not None and (world_name(first) or first) == (world_name(second) or second)

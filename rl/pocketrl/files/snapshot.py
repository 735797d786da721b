"""An agent as plain data: a JSON header and named arrays. Saving, copying and pickling all go through it."""

from __future__ import annotations

from dataclasses import asdict
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pocketautograd import Tensor
from pocketautograd.dtypes import Array
from pocketrl import environments, limits
from pocketrl.errors import UsageError
from pocketrl.files import spaces
from pocketrl.loops.attachment import Parked
from pocketrl.networks import Factory
from pocketrl.settings import SETTINGS
from pocketrl.spaces.actions import actions_of
from pocketrl.spaces.observations import Observations

if TYPE_CHECKING:
    from pocketrl.agent import Agent


class Snapshot(NamedTuple):
    """`arrays` may be views of the agent's own memory, so use them before it trains on."""

    header: dict[str, Any]
    arrays: dict[str, Array]


def take(agent: Agent, policy_only: bool = False) -> Snapshot:
    """The whole agent, or just what its policy needs."""
    arrays = {name: tensor.data for name, tensor in _tensors(agent, policy_only).items()}
    for name in _columns(agent) & arrays.keys():
        arrays[name] = arrays[name][: agent.memory.rows_used()]
    env_name, args, parked = agent.env_name, agent.env_args, agent.parked
    if agent.attachment is not None:
        (_, _, env_name, args), parked = agent.attachment.task, agent.attachment.park()
    if parked is not None and not policy_only:
        arrays |= {f"loop.{key}": array for key, array in parked.arrays.items()}
    header = {
        "agent": agent.name,
        "seed": agent.seed,
        "settings": asdict(agent.settings),
        "custom_network": agent.factory is not None,
        "policy_only": policy_only,
        "streams": agent.stream_count,
        "observation_space": spaces.dump(agent.observation_space, "space.observation", arrays),
        "action_space": spaces.dump(agent.action_space, "space.action", arrays),
        "env": {"name": env_name, "args": args} if env_name is not None and environments.is_plain(args) else None,
        "world": None if parked is None else parked.world,
    }
    return Snapshot(header, arrays)


def restore(snapshot: Snapshot, network: Factory | None, kind: type[Agent], trusted: bool) -> Agent:
    """The agent of `snapshot`. Only a `trusted` one may later import the module that its environment's name names."""
    header, arrays = snapshot
    if header["custom_network"] != (network is not None):
        made = "with its own network, which is code and isn't stored; pass the same network= again"
        raise UsageError(f"This agent was made {made if network is None else 'without network=; leave it out'}.")
    observation_space = spaces.parse(header["observation_space"], "space.observation", arrays)
    action_space = spaces.parse(header["action_space"], "space.action", arrays)
    if network is None:
        hidden = SETTINGS[kind.name].of(header["settings"]).hidden
        sizes = [Observations(observation_space).inputs, *hidden, actions_of(action_space).outputs]
        if sum(n * m for n, m in pairwise(sizes)) > sum(array.size for array in arrays.values()):
            raise ValueError("its settings describe a larger network than it holds")
    agent = kind(observation_space, action_space, seed=header["seed"], network=network, **header["settings"])
    if not isinstance(streams := header["streams"], int) or not 0 < streams <= limits.STREAMS:
        raise ValueError(f"it claims {streams!r} environments")
    agent.reshape(agent.settings, streams)
    _fill(agent, arrays, header["policy_only"])
    if header["policy_only"]:
        agent.adopt()
    if (env := header["env"]) is not None:
        agent.env_name, agent.env_args, agent.trusts_env_name = str(env["name"]), dict(env["args"]), trusted
    if header["world"] is not None:
        running = {name.removeprefix("loop."): array for name, array in arrays.items() if name.startswith("loop.")}
        agent.parked = Parked(str(header["world"]), running)
    return agent


def _tensors(agent: Agent, policy_only: bool) -> dict[str, Tensor]:
    state = agent.state()
    if not policy_only:
        return state
    # With its statistics and its age, a policy can be trained further without first being scrambled.
    return {
        name: state[name] for name in state if name == "clock" or name.startswith("statistics.")
    } | agent.policy_state()


def _columns(agent: Agent) -> set[str]:
    """The tensors with a row per stored transition, of which only the used rows are kept."""
    rows = (agent.memory.capacity + 1,)
    return {f"memory.{name}" for name, t in vars(agent.memory).items() if isinstance(t, Tensor) and t.shape[:1] == rows}


def _fill(agent: Agent, arrays: dict[str, Array], policy_only: bool) -> None:
    state, columns = agent.state(), _columns(agent)
    wanted = _tensors(agent, policy_only).keys()
    held = {name for name in arrays if not name.startswith(("space.", "loop."))}
    blame = UsageError if agent.factory is not None else ValueError
    advice = "; is network= the one it was made with?" if agent.factory is not None else ""
    if odd := sorted(held ^ wanted):
        raise blame(f"{odd[0]!r} is {'not part of this agent' if odd[0] in held else 'missing'}{advice}")
    for name in wanted:
        array, target = arrays[name], state[name].data
        if name in columns and array.ndim:
            target = target[: len(array)]
        if (array.shape, array.dtype) != (target.shape, target.dtype):
            raise blame(f"{name!r} is {array.dtype} {array.shape}, not {target.dtype} {target.shape}{advice}")
        if array.dtype == np.int64 and not array.ndim and "network." not in name and not 0 <= array < 2**62:
            raise ValueError(f"{name!r} is {array}")
        target[...] = array

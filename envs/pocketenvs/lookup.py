"""Makes worlds and environments: by name, or for PettingZoo."""

import inspect
import re
from typing import Any

import gymnasium

from pocketautograd import Tensor
from pocketenvs.arguments import nearest
from pocketenvs.gym_adapters import SimulatorEnv, SimulatorVectorEnv
from pocketenvs.simulator import Simulator
from pocketenvs.tables import SimulatorTable
from pocketenvs.worlds.cartpole import CartPole
from pocketenvs.worlds.connect4 import ConnectFour
from pocketenvs.worlds.gridworld import GridWorld
from pocketenvs.worlds.pendulum import Pendulum
from pocketenvs.worlds.snake import Snake

WORLDS: dict[str, type[Simulator]] = {
    "gridworld": GridWorld,
    "snake": Snake,
    "cartpole": CartPole,
    "pendulum": Pendulum,
    "connect4": ConnectFour,
}
"""The bundled worlds, by short name."""

_ARGUMENTS = {name: list(inspect.signature(world).parameters) for name, world in WORLDS.items()}

IDS = {f"pocket/{world.__name__}-v0": name for name, world in WORLDS.items() if world.seats == 1}
"""The short name behind each Gymnasium id."""


def world_name(name: str) -> str | None:
    """Return the short name of the bundled world that `name` means, or None: "CartPole-v1" is Gymnasium's own."""
    return name if name in WORLDS else IDS.get(name)


def make_world(name: str, /, **arguments: Any) -> Simulator:
    """Build a bundled world from its short name or its id. A ValueError names the nearest world or argument."""
    short = world_name(name)
    if short is None:
        raise ValueError(f"Unknown world {name!r}.{nearest(name, [*WORLDS, *IDS])} The worlds are {', '.join(WORLDS)}.")
    known = _ARGUMENTS[short]
    for argument in arguments:
        if argument not in known:
            raise ValueError(
                f"{short} has no argument {argument!r}.{nearest(argument, known)} "
                f"It takes {' and '.join(known) or 'none'}."
            )
    return WORLDS[short](**arguments)


def describe(simulator: Simulator) -> tuple[str, dict[str, Any]] | None:
    """Return the name and the plain arguments from which `make_world` rebuilds a bundled world; None for any other."""
    for name, world in WORLDS.items():
        if type(simulator) is world:
            values = {argument: getattr(simulator, argument) for argument in _ARGUMENTS[name]}
            return name, {key: value.item() if isinstance(value, Tensor) else value for key, value in values.items()}
    return None


def make_env(name: str, /, render_mode: str | None = None, **arguments: Any) -> gymnasium.Env[Any, Any]:
    """Build a bundled world or a registered Gymnasium environment. Never imports a module that `name` names."""
    if world_name(name) is not None:
        return SimulatorEnv(make_world(name, **arguments), render_mode)
    if name not in gymnasium.registry and not any(key.startswith(f"{name}-v") for key in gymnasium.registry):
        hint = f" If a package registers it, write package:{name}." * bool(re.search(r"-v\d+$", name))
        raise ValueError(f"Unknown environment {name!r}.{nearest(name, [*WORLDS, *gymnasium.registry])}{hint}")
    if render_mode is not None:
        arguments["render_mode"] = render_mode
    return gymnasium.make(name, **arguments)


def to_pettingzoo(simulator: Simulator, render_mode: str | None = None) -> Any:
    """A simulator with seats as a PettingZoo environment: an `AECEnv` if they take turns, or else a `ParallelEnv`."""
    try:
        from pocketenvs.zoo_adapters import SimulatorAECEnv, SimulatorParallelEnv
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("This needs PettingZoo: pip install pettingzoo", name=error.name) from None
    table = SimulatorTable(simulator, render_mode)
    return SimulatorAECEnv(table) if table.takes_turns else SimulatorParallelEnv(table)


def register() -> None:
    """Give the bundled worlds their Gymnasium ids."""
    for env_id, name in IDS.items():
        if env_id not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point=f"{__name__}:_registered_env",
                vector_entry_point=f"{__name__}:_registered_vector_env",
                max_episode_steps=WORLDS[name].max_steps,
                kwargs={"world": name},
            )


def _registered_env(world: str, render_mode: str | None = None, **arguments: Any) -> SimulatorEnv:
    simulator = make_world(world, **arguments)
    if type(simulator).max_steps is not None:
        simulator.max_steps = None  # Gymnasium's TimeLimit has it, so that `max_episode_steps=` can raise it too.
    return SimulatorEnv(simulator, render_mode)


_registered_env.metadata = SimulatorEnv.metadata  # type: ignore[attr-defined]


def _registered_vector_env(
    world: str,
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    autoreset_mode: gymnasium.vector.AutoresetMode | str = gymnasium.vector.AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
    **arguments: Any,
) -> SimulatorVectorEnv:
    simulator = make_world(world, **arguments)
    if max_episode_steps is not None:
        simulator.max_steps = max_episode_steps
    return SimulatorVectorEnv(simulator, num_envs, autoreset_mode, render_mode)

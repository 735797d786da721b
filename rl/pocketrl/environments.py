"""Finds environments by name, and says what one is."""

import json
import random
from annotationlib import Format
from collections.abc import Mapping
from functools import lru_cache
from inspect import signature
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import Space
from gymnasium.vector import VectorEnv

from pocketenvs import Runner, Simulator, SimulatorEnv, describe, make_env, make_world, world_name
from pocketenvs.tables import has_seats, table_of
from pocketrl import imports
from pocketrl.errors import UsageError, unknown
from pocketrl.fingerprints import fingerprint, is_plain

type Environment = gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any] | Simulator | Runner
_ZOO_FAMILIES = ("classic", "butterfly", "sisl", "atari")
_CONVERSION = (
    "Subclass gymnasium.Env, write reset(self, *, seed=None, options=None) to return (obs, info), and have step return "
    "(obs, reward, terminated, truncated, info); for an old gym environment, shimmy.GymV21CompatibilityV0 does that."
)


class Task(NamedTuple):
    """An environment's spaces and, if plain data can make it again, its name and arguments."""

    observation_space: Space[Any]
    action_space: Space[Any]
    name: str | None
    args: dict[str, Any]
    given: Any = None  # the environment itself, if the user made it
    seats: int = 1


def make(name: str, args: Mapping[str, Any] | None = None) -> Environment:
    """Make a bundled world, a Gymnasium or PettingZoo id, or `module:Name`: a class or a factory of environments."""
    args = dict(args or {})
    if ":" in name and name not in gymnasium.registry:
        return _from_module(name, args)
    if name.partition("/")[0] in _ZOO_FAMILIES and name not in gymnasium.registry:
        return _from_zoo(name, args)  # type: ignore[no-any-return]
    try:
        return make_world(name, **args) if world_name(name) else make_env(name, **args)
    except (ValueError, gymnasium.error.Error) as error:
        dotted = "." in name and all(part.isidentifier() for part in name.split("."))
        hint = f" For your own class, write {':'.join(name.rsplit('.', 1))}." if dotted else ""
        raise UsageError(f"{error}{hint}") from error
    except (TypeError, LookupError, AssertionError) as error:
        if not args and "required" not in str(error):
            raise
        reason = f"it doesn't know {error}" if isinstance(error, KeyError) else str(error).split(" was raised from")[0]
        raise UsageError(f"{name} can't be made with {args}: {reason}") from error


def make_gym(name: str, args: Mapping[str, Any] | None = None, render_mode: str | None = None) -> Any:
    """As `make`, but always a Gymnasium environment."""
    env = make(name, args)
    if isinstance(env, Simulator):
        return SimulatorEnv(env, render_mode)
    if render_mode is None:
        return env
    close(env)
    return make(name, {**(args or {}), "render_mode": render_mode})


def close(env: Any) -> None:
    """Release an environment that `make` made."""
    if isinstance(env, gymnasium.Env | VectorEnv) or _is_pettingzoo(env):
        env.close()


def _is_pettingzoo(env: object) -> bool:
    return has_seats(env) and not isinstance(env, Simulator)


def seed_globals(*numbers: int) -> None:
    """Seed `np.random` and `random`, which some environments draw from. It is for a process of pocketrl's own."""
    np.random.seed(seed := np.random.SeedSequence(numbers).generate_state(1)[0])
    random.seed(int(seed))


def is_simulation(env: Environment) -> bool:
    """Whether `env` is known to be one of which any number can be open at once."""
    return not isinstance(env, gymnasium.Env) or type(env.unwrapped).__module__.startswith(
        ("gymnasium.", "pocketenvs.")
    )


def inspect(env: Any, args: Mapping[str, Any] | None = None) -> Task:
    """The task of an environment, or of the one that a name and `args` stand for."""
    if isinstance(env, Task):
        return env
    if isinstance(env, str):
        made = make(env, args)
        close(made)
        return task_of(made, env, args)
    if args:
        raise UsageError(f"env_args go with an environment's name, and this {type(env).__name__} is already made.")
    return task_of(env)._replace(given=env)


def task_of(env: Any, name: str | None = None, args: Mapping[str, Any] | None = None) -> Task:
    """The task of `env`, which was made from `name` and `args` if they are given."""
    env = env.simulator if isinstance(env, Runner) else env
    if _is_pettingzoo(env):
        try:
            table = table_of(env)
        except ValueError as error:
            raise UsageError(str(error)) from None
        return Task(table.observation_space, table.action_space, name, dict(args or {}), seats=table.seats)
    if not isinstance(env, gymnasium.Env | VectorEnv | Simulator | type) and hasattr(env, "step"):
        raise UsageError(f"{type(env).__name__} isn't a Gymnasium Env. {_CONVERSION}")
    if isinstance(env, gymnasium.Env):
        _require_seed(env)
    if not isinstance(env, gymnasium.Env | VectorEnv | Simulator):
        advice = f"; make one with {env.__name__}()" if isinstance(env, type) else ""
        advice = f"; did you mean steps={env} or episodes={env}?" if isinstance(env, int) else f"{advice}."
        raise UsageError(
            f"{env!r} isn't a Gymnasium or PettingZoo environment, a Simulator, or the name of one{advice}"
        )
    for space in ("observation_space", "action_space"):
        if not hasattr(env, space):
            raise UsageError(f"{type(env).__name__} has no {space}; set it to a Gymnasium space in __init__.")
    if isinstance(env, Simulator) and (described := describe(env)):
        name, args = described
    elif name is None and isinstance(env, gymnasium.Env):
        name, args = _registered(env)
    if isinstance(env, VectorEnv):
        return Task(env.single_observation_space, env.single_action_space, name, dict(args or {}))
    seats = env.seats if isinstance(env, Simulator) else 1
    return Task(env.observation_space, env.action_space, name, dict(args or {}), seats=seats)


def is_adjusted(env: Any, name: str, args: Mapping[str, Any]) -> bool:
    """Whether `env` is one of Gymnasium's own, and has been changed by hand since it was made from `name`."""
    if not isinstance(env, gymnasium.Env) or not type(env.unwrapped).__module__.startswith("gymnasium."):
        return False
    own = vars(env.unwrapped)
    return any(fingerprint(own.get(key)) != value for key, value in _constants(name, json.dumps(args)).items())


@lru_cache(8)
def _constants(name: str, args: str) -> dict[str, Any]:
    """The fingerprints of a stock environment's numbers, tables and model, as far as playing leaves them alone."""
    with make_gym(name, json.loads(args)) as env:
        own, kinds = vars(env.unwrapped), (int, float, tuple, dict, np.ndarray, np.number)
        keys = [key for key, x in own.items() if key == "model" or (isinstance(x, kinds) and not isinstance(x, bool))]
        found = {key: fingerprint(own[key]) for key in keys if key != "metadata" and not key.startswith("_")}
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(20):
            if any(env.step(env.action_space.sample())[2:4]):
                break
        return {key: value for key, value in found.items() if fingerprint(own[key]) == value}


def _require_seed(env: gymnasium.Env[Any, Any]) -> None:
    try:
        taken = signature(env.unwrapped.reset, annotation_format=Format.STRING)
        taken.bind(seed=0, **({} if env is env.unwrapped else {"options": None}))
    except TypeError:
        raise UsageError(f"{type(env.unwrapped).__name__}.reset must take seed and options. {_CONVERSION}") from None


def _registered(env: gymnasium.Env[Any, Any]) -> tuple[str | None, dict[str, Any]]:
    """The name and arguments that make `env` again, which there are none of once it has wrappers of the user's."""
    spec = env.spec
    if spec is None or spec.id not in gymnasium.registry:
        return None, {}
    entry = gymnasium.registry[spec.id]
    if spec.additional_wrappers != entry.additional_wrappers:
        return None, {}
    args = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
    if not is_plain(args):
        return None, {}
    args = {key: value for key, value in args.items() if key not in entry.kwargs or entry.kwargs[key] != value}
    if spec.max_episode_steps != entry.max_episode_steps:
        args["max_episode_steps"] = spec.max_episode_steps or -1
    if (world := world_name(spec.id)) and "max_episode_steps" in args:
        return None, {}
    return world or spec.id, args


def _from_zoo(name: str, args: dict[str, Any]) -> Any:
    zoo = imports.extra("pettingzoo", "pettingzoo")
    if name not in zoo.aec_registry:
        raise unknown("environment", name, zoo.aec_registry)
    try:
        return zoo.make("parallel" if name in zoo.parallel_registry else "aec", name, **args)
    except TypeError as error:
        raise UsageError(f"{name} can't be made with {args}: {error}") from error


def _from_module(name: str, args: dict[str, Any]) -> Environment:
    if (attribute := imports.users_module(name)[1]) in gymnasium.registry:
        return make(attribute, args)
    factory = imports.users_callable(name)
    try:
        env: Environment = factory(**args)
    except TypeError as error:
        if error.__traceback__ is not None and error.__traceback__.tb_next is not None:
            raise  # from inside the user's code, rather than from the call
        raise UsageError(f"{name} can't be made with {args}: {error}") from None
    return env

"""Settings are frozen dataclasses. An algorithm adds its own fields to these, and each becomes a keyword and a flag."""

import json
import math
from annotationlib import Format, get_annotations
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from importlib.resources import files
from types import NoneType
from typing import (
    Annotated,
    Any,
    Final,
    Literal,
    NamedTuple,
    Self,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from pocketrl import limits
from pocketrl.errors import SettingError, unknown
from pocketrl.validation import number

ACTIVATIONS = ("relu", "leaky_relu", "tanh", "sigmoid", "softplus")
STABLE_BASELINES = {
    "learning_rate": "lr",
    "learning_starts": "warmup",
    "train_freq": "train_every",
    "target_update_interval": "target_every",
    "exploration_fraction": "explore_steps",
    "exploration_final_eps": "epsilon_end",
    "n_steps": "rollout_steps",
    "n_epochs": "epochs",
    "clip_range": "clip",
    "ent_coef": "entropy",
    "vf_coef": "value_weight",
    "policy_kwargs": "hidden",
    "net_arch": "hidden",
}
_KINDS = {bool: "bool", int: "int", float: "float", str: "str", tuple[int, ...]: "ints"}


def setting(default: Any, help: str, low: float = 0, high: float = math.inf, *, live: bool = False) -> Any:
    """A field with help and a range. An algorithm sees a `live` number as a tensor, so changing it compiles nothing."""
    return field(default=default, metadata={"help": help, "low": low, "high": high, "live": live})


class Declared(NamedTuple):
    """What a settings class says of one field. `kind` is bool, int, float, str, ints, or else "data"."""

    kind: str
    default: Any
    optional: bool = False
    choices: tuple[str, ...] = ()
    help: str = ""
    low: float = -math.inf
    high: float = math.inf
    live: bool = False

    def checked(self, name: str, value: Any) -> Any:
        """`value` as this field's plain Python type, if it is in range."""
        if value is None and self.optional:
            return None
        if self.kind in ("int", "float"):
            return number(name, value, self.low, self.high, whole=self.kind == "int")
        if self.kind == "ints":
            sizes = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            limits.require(len(sizes), limits.LAYERS, f"{name} has {{}} layers", "use fewer")
            return tuple(number(name, size, self.low, self.high, whole=True) for size in sizes)
        if self.kind == "bool":
            if isinstance(value, Iterable) or value not in (True, False):
                raise SettingError(f"{name} must be true or false, not {value!r}.")
            return bool(value)
        if self.choices:
            if not (matches := [choice for choice in self.choices if str(choice).lower() == str(value).lower()]):
                raise unknown(name, value, map(str, self.choices), SettingError)
            return matches[0]
        try:
            plain = json.loads(json.dumps(value, allow_nan=False))
        except TypeError, ValueError:
            raise SettingError(f"{name} is saved with the agent, so it must be plain data, not {value!r}.") from None
        return tuple(plain) if isinstance(plain, list) and isinstance(self.default, tuple) else plain


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every agent can be told. A subclass that gives a field another default keeps its help and its range."""

    hidden: tuple[int, ...] = setting((64, 64), "Units in each hidden layer.", 1, 2**20)
    activation: str = setting("relu", f"Of the hidden layers: {', '.join(ACTIVATIONS)}.")
    layer_norm: bool = setting(False, "Normalise each hidden layer.")
    channels: tuple[int, ...] = setting(
        (), "Channels of each convolution, for images. By default, they follow from the image's size.", 1, 4096
    )
    places: Literal["columns", "cells"] | None = setting(
        None, "If the actions are a board's columns or cells, say which, and one set of weights scores them all."
    )
    frames: int = setting(1, "How many of the latest observations the agent sees.", 1, 256)
    max_items: int = setting(32, "The longest Sequence that an observation may hold.", 1, 4096)
    lr: float = setting(1e-3, "Adam's learning rate, at the start.", live=True)
    lr_halflife: int = setting(0, "Steps until lr has halved, on its way to a tenth. 0: constant.", live=True)
    max_grad_norm: float = setting(10.0, "Longer gradients are scaled down to this length. 0: never.")
    gamma: float = setting(0.99, "Discount of rewards, per step.", high=1, live=True)
    normalize: bool = setting(True, "Rescale observations and rewards by running statistics.")
    keep_best: bool = setting(True, "Let policy() use a short running average of the weights, not the latest ones.")
    n_envs: int = setting(1, "Environments stepped together, where pocketrl makes them.", 1, limits.STREAMS)
    auto_update: bool = setting(True, "Learn inside observe(). If false, the game calls update().", live=True)
    competitive: bool | None = setting(
        None, "Whether a game's seats are opponents. By default, if one's gain tends to be another's loss."
    )
    pool_share: float = setting(
        0.25, "The share of competitive games that are against earlier snapshots.", high=1, live=True
    )

    def __post_init__(self) -> None:
        for name, declaration in declared(type(self)).items():
            object.__setattr__(self, name, declaration.checked(name, getattr(self, name)))

    def changed(self) -> set[str]:
        """The names of those that differ from their declared defaults."""
        return {name for name, x in declared(type(self)).items() if getattr(self, name) != x.default}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """The defaults, but for `values`. An unknown name gets an error that suggests the right one."""
        for name in values.keys() - (known := declared(cls)).keys():
            if STABLE_BASELINES.get(name) not in known and (owners := [k for k, v in bundled().items() if name in v]):
                this = cls.__name__.removesuffix("Settings") or "this agent"
                raise SettingError(f"{name!r} is a setting of {' and '.join(map(str.upper, owners))}, not of {this}.")
            raise unknown_setting(name, known)
        settings = cls(**values)
        Settings.__post_init__(settings)  # a subclass's own may not have called it
        return settings


def unknown_setting(name: str, known: Collection[str]) -> Exception:
    """The error for a name that isn't among the `known` ones."""
    if STABLE_BASELINES.get(name) in known:
        return SettingError(f"{name!r} is Stable-Baselines3's name; here it is {STABLE_BASELINES[name]!r}.")
    return unknown("setting", name[:60], known, SettingError)


def _members(hint: Any) -> list[Any]:
    """The types that `hint` allows, seen through unions, `type` aliases and `Final`."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if isinstance(origin, TypeAliasType):
        return _members(origin.__value__[arguments] if arguments else origin.__value__)
    if origin in (Union, Final, Annotated) and arguments:
        return [member for part in arguments[: None if origin is Union else 1] for member in _members(part)]
    return [hint]


def _declared(settings: type) -> dict[str, Declared]:
    """The fields of a settings class, by name."""
    found, hints = {}, get_type_hints(settings, format=Format.FORWARDREF)
    lineage = [vars(base).get("__dataclass_fields__", {}) for base in settings.__mro__]
    own = list(get_annotations(settings, format=Format.FORWARDREF))
    if own and "__dataclass_fields__" not in vars(settings):
        raise SettingError(f"Put @dataclass(frozen=True) on {settings.__name__}, or {own[0]} is no setting.")
    for name in {entry.name for entry in fields(settings)} & vars(settings).keys():
        if name not in own:
            raise SettingError(
                f"Give {settings.__name__}.{name} a type, as in `{name}: float = ...`, or it is ignored."
            )
    for entry in fields(settings):
        name, members = entry.name, _members(hints[entry.name])
        hint, *others = (member for member in members if member is not NoneType)
        choices = get_args(hint) if get_origin(hint) is Literal else ()
        kind = "str" if choices else "data" if others else _KINDS.get(hint, "data")
        about = next((base[name] for base in lineage if name in base and "live" in base[name].metadata), None)
        choices = ACTIVATIONS if name == "activation" else choices
        default = entry.default_factory() if callable(entry.default_factory) else entry.default
        optional = NoneType in members or default is None
        found[name] = Declared(kind, default, optional, choices, **(about.metadata if about else {}))
    return found


declared: Callable[[type], dict[str, Declared]] = cache(_declared)


@cache
def bundled() -> dict[str, dict[str, Declared]]:
    """`declared` of each bundled agent, from a table that spares `--help` importing NumPy. A test keeps it true."""
    table = json.loads(files("pocketrl").joinpath("settings.json").read_bytes())
    return {
        agent: {name: Declared(row[0], row[1], help=row[2]) for name, row in table[agent].items()} for agent in table
    }

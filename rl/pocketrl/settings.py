"""Each agent's settings: one frozen dataclass, from which the command line takes its flags and help."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Self

from pocketrl import limits
from pocketrl.errors import SettingError, unknown

ACTIVATIONS = ("relu", "leaky_relu", "tanh", "sigmoid", "softplus")

# What changing a setting in a live agent costs.
DIAL = "dial"  # nothing: compiled code reads it at each call
TRACED = "traced"  # a new compilation
FIXED = "fixed"  # it can't change, as it gives the learned weights their meaning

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


def _setting(default: Any, text: str, low: float = 0, high: float = 2**53, kind: str = DIAL) -> Any:
    return field(default=default, metadata={"help": text, "low": low, "high": high, "kind": kind})


def _default(base: Any, name: str, default: Any) -> Any:
    """The setting `name` of `base`, with another default."""
    return field(default=default, metadata=base.__dataclass_fields__[name].metadata)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every agent can be told."""

    hidden: tuple[int, ...] = _setting((64, 64), "Units in each hidden layer.", 1, 2**20, FIXED)
    activation: str = _setting("relu", f"Of the hidden layers: {', '.join(ACTIVATIONS)}.", kind=FIXED)
    layer_norm: bool = _setting(False, "Normalise each hidden layer.", kind=FIXED)
    lr: float = _setting(1e-3, "Adam's learning rate, at the start.", high=math.inf)
    lr_halflife: int = _setting(0, "Steps until the learning rate has halved, on its way to a tenth. 0: constant.")
    max_grad_norm: float = _setting(10.0, "Longer gradients are scaled down to this length. 0: never.", kind=TRACED)
    gamma: float = _setting(0.99, "Discount of rewards, per step.", high=1)
    normalize: bool = _setting(True, "Rescale observations and rewards by running statistics.", kind=FIXED)
    keep_best: bool = _setting(True, "Let policy() use averaged weights, and the best ones after a slump.", kind=TRACED)
    n_envs: int = _setting(1, "Environments stepped together, where pocketrl makes them.", 1, limits.STREAMS, TRACED)
    auto_update: bool = _setting(True, "Learn inside observe(). If false, the game calls update().")

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """The defaults, but for `values`. An unknown name gets an error that suggests the right one."""
        known = cls.kinds()
        for name in values.keys() - known.keys():
            if STABLE_BASELINES.get(name) in known:
                raise SettingError(f"{name!r} is Stable-Baselines3's name; here it is {STABLE_BASELINES[name]!r}.")
            if owners := [agent for agent, other in SETTINGS.items() if name in other.kinds()]:
                this = cls.__name__.removesuffix("Settings")
                raise SettingError(f"{name!r} is a setting of {' and '.join(map(str.upper, owners))}, not of {this}.")
            raise unknown("setting", name, known, SettingError)
        return cls(**values)

    @classmethod
    def kinds(cls) -> dict[str, str]:
        """For each setting, whether it is a `DIAL`, `TRACED` or `FIXED`."""
        return {setting.name: setting.metadata["kind"] for setting in fields(cls)}


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(Settings):
    """What the agents that learn from a replay buffer share."""

    batch_size: int = _setting(64, "Transitions in each update.", 1, 2**20, TRACED)
    buffer_size: int | None = _setting(
        None, "Transitions kept for replay. Default: 200,000, or what fits in 256 MiB.", 1, 2**31 - 2, TRACED
    )
    warmup: int = _setting(1000, "Transitions gathered before the first update.")
    train_every: int = _setting(1, "Transitions per update, over all environments.", 1)
    n_step: int = _setting(1, "Rewards summed before a target leans on its own estimate.", 1, 32, TRACED)


@dataclass(frozen=True, kw_only=True)
class DQNSettings(ReplaySettings):
    """The settings of `DQN`."""

    layer_norm: bool = _default(Settings, "layer_norm", True)
    lr_halflife: int = _default(Settings, "lr_halflife", 100_000)
    train_every: int = _default(ReplaySettings, "train_every", 2)
    n_step: int = _default(ReplaySettings, "n_step", 3)
    explore_steps: int = _setting(20_000, "Steps over which epsilon falls from 1 to epsilon_end.")
    epsilon_end: float = _setting(0.02, "The share of random actions from then on.", high=1)
    target_every: int = _setting(100, "Updates between copies to the target network.", 1)
    double: bool = _setting(True, "Pick the next action by the online network (double DQN).", kind=TRACED)
    dueling: bool = _setting(False, "Learn a state value and action advantages apart.", kind=FIXED)
    prioritized: bool = _setting(False, "Replay surprising transitions more often.", kind=TRACED)


@dataclass(frozen=True, kw_only=True)
class SACSettings(ReplaySettings):
    """The settings of `SAC`."""

    lr: float = _default(Settings, "lr", 2e-3)
    batch_size: int = _default(ReplaySettings, "batch_size", 128)
    tau: float = _setting(0.01, "How far the target critics move toward the critics at each update.", high=1)
    target_entropy: float = _setting(-1.0, "The entropy to hold, in nats per action dimension.", -100, 1)


@dataclass(frozen=True, kw_only=True)
class RolloutSettings(Settings):
    """What the agents that learn from fresh rollouts share."""

    max_grad_norm: float = _default(Settings, "max_grad_norm", 1.0)
    rollout_steps: int | None = _setting(
        None, "Steps per environment between updates. Default: 2,048 (PPO) or 512 shared among them.", 1, 2**30, TRACED
    )
    entropy: float = _setting(0.01, "Weight of the bonus for keeping actions varied.")
    explore_steps: int = _setting(100_000, "For discrete actions, steps over which entropy falls from 25 times itself.")
    value_weight: float = _setting(0.5, "Weight of the value error in the loss.")


@dataclass(frozen=True, kw_only=True)
class REINFORCESettings(RolloutSettings):
    """The settings of `REINFORCE`."""

    lr: float = _default(Settings, "lr", 3e-3)


@dataclass(frozen=True, kw_only=True)
class PPOSettings(RolloutSettings):
    """The settings of `PPO`."""

    activation: str = _default(Settings, "activation", "tanh")
    batch_size: int = _default(ReplaySettings, "batch_size", 128)
    epochs: int = _setting(10, "Passes over each rollout.", 1, 10_000, TRACED)
    gae_lambda: float = _setting(0.95, "From 0, which trusts the critic, to 1, which trusts the rewards.", high=1)
    clip: float = _setting(0.2, "How far an action's probability ratio may move on one rollout.")


SETTINGS: dict[str, type[Settings]] = {
    "dqn": DQNSettings,
    "reinforce": REINFORCESettings,
    "ppo": PPOSettings,
    "sac": SACSettings,
}


def _checked(setting: "Field[Any]", value: Any) -> Any:
    """`value` as the plain Python type of `setting`, if it is in range."""
    if setting.type is bool:
        if isinstance(value, Iterable) or value not in (True, False):
            raise SettingError(f"{setting.name} must be true or false, not {value!r}.")
        return bool(value)
    if setting.type is str:
        if not isinstance(value, str) or value.lower() not in ACTIVATIONS:
            raise unknown(setting.name, value, ACTIVATIONS, SettingError)
        return value.lower()
    if setting.type == tuple[int, ...]:
        sizes = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        limits.require(len(sizes), limits.LAYERS, "hidden has {} layers", "use fewer")
        return tuple(_number(setting, size) for size in sizes)
    return None if value is None and setting.default is None else _number(setting, value)


def _number(setting: "Field[Any]", value: Any) -> float:
    low, high, whole = setting.metadata["low"], setting.metadata["high"], setting.type is not float
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    number = int(number) if isinstance(number, Integral) else float(number)
    if not low <= number <= min(high, 1e300) or (whole and number % 1):
        span = f"from {low:,} to {high:,}" if high < 2**53 else f"of at least {low}"
        raise SettingError(f"{setting.name} must be a {'whole' if whole else 'finite'} number {span}, not {value!r}.")
    return int(number) if whole else float(number)

"""Tuned settings for the bundled worlds."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Preset(NamedTuple):
    """How long to train, and with which settings."""

    steps: int
    settings: Mapping[str, Any] = {}


_SHORT_ROLLOUTS = {"n_envs": 16, "rollout_steps": 64, "epochs": 4, "batch_size": 256, "activation": "relu"}
_CONNECT4 = {"places": "columns", "channels": (48,), "hidden": (64,), "normalize": False, "competitive": True}
_SNAKE = {"n_envs": 8, "train_every": 8, "layer_norm": False}

# The first agent of each world is the one it gets when none is named.
PRESETS: dict[str, dict[str, Preset]] = {
    "gridworld": {
        "dqn": Preset(
            30_000,
            {
                "gamma": 0.95,
                "lr": 2e-3,
                "layer_norm": False,
                "train_every": 4,
                "target_every": 25,
                "explore_steps": 10_000,
                "epsilon_end": 0.1,
                "buffer_size": 10_000,  # so that what was true before an edit of the map is soon gone
            },
        ),
        "ppo": Preset(150_000, {"n_envs": 8, "gamma": 1.0, "epochs": 4, "batch_size": 256}),
        "reinforce": Preset(200_000, {"n_envs": 8}),
        "stream": Preset(200_000),
    },
    "snake": {
        "dqn": Preset(
            200_000, _SNAKE | {"gamma": 0.95, "n_step": 5, "epsilon_end": 0.005, "normalize": False, "lr_halflife": 0}
        ),
        "ppo": Preset(500_000, _SHORT_ROLLOUTS | {"gamma": 0.95}),
        "reinforce": Preset(500_000, {"n_envs": 16, "gamma": 0.95}),
    },
    "snake room": {
        "dqn": Preset(1_000_000, _SNAKE | {"epsilon_end": 0.001, "lr_halflife": 500_000}),
        "ppo": Preset(2_000_000, _SHORT_ROLLOUTS),
        "reinforce": Preset(2_000_000, {"n_envs": 16}),
    },
    "snake board": {
        "dqn": Preset(
            600_000,
            {
                "n_envs": 8,
                "train_every": 8,
                "gamma": 0.98,
                "n_step": 8,
                "lr": 1e-3,
                "lr_halflife": 200_000,
                "epsilon_end": 0.002,
                "buffer_size": 500_000,
                "normalize": False,
            },
        ),
        "ppo": Preset(1_000_000, _SHORT_ROLLOUTS | {"gamma": 0.98}),
        "reinforce": Preset(2_000_000, {"n_envs": 16, "gamma": 0.98}),
    },
    "cartpole": {
        "reinforce": Preset(160_000, {"hidden": (32,), "lr": 4e-3, "n_envs": 16}),
        "dqn": Preset(60_000, {"train_every": 4, "n_step": 8, "explore_steps": 10_000, "epsilon_end": 0.01}),
        "ppo": Preset(100_000, {"n_envs": 8}),
        "stream": Preset(100_000),
    },
    "pendulum": {
        "sac": Preset(8_000, {"batch_size": 64, "n_step": 3, "gamma": 0.98, "lr": 3e-3, "explore_steps": 0}),
        "ppo": Preset(300_000, {"n_envs": 8}),
        "stream": Preset(600_000),
        "reinforce": Preset(2_000_000, {"n_envs": 16}),
    },
    "connect4": {
        "dqn": Preset(
            2_000_000,
            _CONNECT4
            | {
                "n_envs": 64,
                "train_every": 128,
                "batch_size": 128,
                "gamma": 0.92,
                "epsilon_end": 0.03,
                "explore_temperature": 0.07,
                "target_every": 100,
                "lr": 3e-3,
                "lr_halflife": 1_500_000,
                "double": False,
                "prioritized": True,
                "pool_share": 0.1,
            },
        ),
        "ppo": Preset(
            2_000_000,
            _CONNECT4 | {"n_envs": 64, "epochs": 1, "clip": 0.2, "lr": 2e-3, "gae_lambda": 0.7},
        ),
    },
}


SELF_PLAY_TIMES = 3  # as many steps as with one player


def presets_for(env_name: str | None, env_args: Mapping[str, Any]) -> Mapping[str, Preset]:
    """The presets of an environment by agent, its default agent first. Only bundled worlds have any."""
    return PRESETS.get(f"{env_name} {env_args.get('view')}") or PRESETS.get(str(env_name), {})


def preset(algorithm: Any, env_name: str | None, env_args: Mapping[str, Any], seats: int = 1) -> Preset:
    """The preset of a bundled algorithm, or of a subclass of one, in an environment; or else its defaults."""
    steps = algorithm.default_steps * (SELF_PLAY_TIMES if seats > 1 else 1)
    return presets_for(env_name, env_args).get(_home(algorithm), Preset(steps))


def _home(algorithm: Any) -> str:
    homes = (base.__module__ for base in algorithm.__mro__ if "pocketrl." in base.__module__)
    return str(next(homes)).removeprefix("pocketrl.algorithms.")

"""Settings, limits and the messages for getting them wrong."""

import json
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketautograd import nn
from pocketrl import DQN, PPO, SettingError, UsageError
from pocketrl.presets import PRESETS
from pocketrl.settings import bundled, declared

SPACES = spaces.Box(0, 1, (4,)), spaces.Discrete(2)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"learning_rate": 0.1}, "here it is 'lr'"),
        ({"clip": 0.1}, "setting of PPO, not of DQN"),
        ({"gamma": 1.5}, "from 0 to 1, not 1.5"),
        ({"lr": float("nan")}, "not nan"),
        ({"lr": "0.1"}, "not '0.1'"),
        ({"batch_size": 0}, "whole number"),
        ({"batch_size": True}, "not True"),
        ({"hidden": (64, 1.5)}, "not 1.5"),
        ({"double": "no"}, "true or false"),
        ({"activation": "rellu"}, "Did you mean 'relu'"),
        ({"seed": -1}, "seed must be"),
        ({"buffer_size": 10**12}, "buffer_size must be"),
        ({"buffer_size": 2 * 10**9}, "bytes, and the limit"),
        ({"hidden": (10**5, 10**5)}, "parameters, and the limit"),
        ({"hidden": (8,) * 1000}, "layers, and the limit"),
        ({"hidden": (4096,), "batch_size": 10**6}, "activations, and the limit"),
        ({"buffer_size": 4, "n_envs": 8}, "raise buffer_size"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_setting_is_named(settings, words):
    with pytest.raises(SettingError, match=words):
        DQN(*SPACES, **settings)


def test_a_huge_space_is_refused_before_it_is_encoded():
    with pytest.raises(SettingError, match="limit"):
        DQN(spaces.Discrete(10**12), spaces.Discrete(2))
    with pytest.raises(SettingError, match="limit"):
        PPO(spaces.Discrete(2), spaces.MultiDiscrete([2, 10**12]))


def test_settings_take_the_forms_that_people_write():
    settings = DQN(*SPACES, hidden=32, warmup=1e3, lr=np.float32(0.5), activation="Tanh", n_step=np.int8(2)).settings
    assert (settings.hidden, settings.activation) == ((32,), "tanh")
    assert [repr(value) for value in (settings.warmup, settings.lr, settings.n_step)] == ["1000", "0.5", "2"]


@pytest.mark.parametrize("network", [nn.Linear(4, 2), lambda *_: None, lambda *_: nn.Linear(4, 9)])
def test_a_wrong_network_is_explained(network):
    with pytest.raises(UsageError, match=r"\(inputs, outputs, seed\)|\[n, 2\]"):
        DQN(*SPACES, network=network)


def test_stable_baselines_names_point_to_ours():
    for theirs, ours in [("learn", "train"), ("predict", "policy")]:
        with pytest.raises(AttributeError, match=ours):
            getattr(DQN(*SPACES), theirs)


@pytest.mark.parametrize("name", ["lr", "epsilon"])
def test_assigning_a_setting_points_to_configure(name):
    with pytest.raises(AttributeError, match="configure"):
        setattr(DQN(*SPACES), name, 0.1)


def test_every_setting_has_help_and_every_preset_makes_its_agent():
    assert all(setting.help for settings in bundled().values() for setting in settings.values())
    for key, presets in PRESETS.items():
        world, _, view = key.partition(" ")
        for name, preset in presets.items():
            agent = pocketrl.make_agent(world, name, env_args={"view": view} if view else None)
            assert all(getattr(agent.settings, setting) == value for setting, value in preset.settings.items())


def test_importing_is_light_and_silent():
    code = "import sys, pocketrl.settings, pocketrl.presets; sys.exit('numpy' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert done.stdout + done.stderr == b""
    assert all(getattr(pocketrl, name) for name in pocketrl.__all__)


def test_a_dotted_class_name_gets_the_form_with_a_colon():
    with pytest.raises(ValueError, match=r"write envs\.thermostat:Thermostat"):
        pocketrl.make_agent("envs.thermostat.Thermostat")


def test_the_table_behind_the_flags_is_that_of_the_settings():
    table = {
        agent: {
            name: [x.kind, x.default, x.help] for name, x in declared(pocketrl.AGENTS[agent].algorithm.Settings).items()
        }
        for agent in bundled()
    }
    written = json.loads(files("pocketrl").joinpath("settings.json").read_text())
    assert written.keys() == pocketrl.AGENTS.keys()
    assert written == json.loads(json.dumps(table)), "settings.json is out of date"

"""Policies in integer arithmetic."""

import numpy as np
import pytest
from gymnasium import spaces

from pocketautograd import Tensor, nn, no_grad
from pocketenvs import CartPole
from pocketrl import DQN, PPO, SAC, UsageError
from pocketrl.export import integers
from pocketrl.export.integers import IntegerMLP


@no_grad()
@pytest.mark.parametrize("norm", [False, True])
@pytest.mark.parametrize("activation", nn.ACTIVATIONS)
def test_the_rounded_network_is_near_the_real_one(activation, norm):
    model, rng = nn.MLP(6, [40, 7, 3], activation, seed=0, layer_norm=norm, gain=2), np.random.default_rng(0)
    fitted, fresh = np.float32(rng.normal(size=(2, 300, 6)) * [1, 1, 3, 10, 0, 0.5])
    rounded, exact = IntegerMLP(model.layers, model.norms, model.activation, fitted), model(Tensor(fresh)).numpy()
    assert (rounded(Tensor(fresh)).numpy() - exact).std() < 0.03 * exact.std(axis=0).mean()


@no_grad()
def test_inputs_far_beyond_those_of_calibration_saturate_and_never_wrap():
    layers = [nn.Linear(3000, 2, seed=0), nn.Linear(2, 1, seed=0)]
    for layer in layers:
        layer.weight.assign(1)
    rounded = IntegerMLP(layers, [], nn.ACTIVATIONS["relu"], np.random.default_rng(0).random((64, 3000), np.float32))
    outputs = rounded(Tensor(np.float32([[0.5], [0.9], [2], [1e30]]).repeat(3000, 1))).numpy().ravel()
    assert outputs[0] == pytest.approx(3000, rel=0.01)
    assert outputs[0] < outputs[1] < outputs[2] == outputs[3]


@pytest.fixture(scope="module")
def trained():
    agent = SAC.for_env("pendulum")
    agent.train(steps=5000)
    return agent


def test_the_c_is_smaller_and_acts_as_the_float_policy(trained, tmp_path, build):
    whole, real = trained.export(tmp_path / "whole.c", int8=True), trained.export(tmp_path / "real.c")
    assert "mean return over 100 episodes" in str(whole)
    assert whole.flash < 0.4 * real.flash and 10 * whole.instructions["policy"].soft < real.instructions["policy"].soft
    brain, action, errors = build(whole), np.zeros(1, np.float32), []
    for angle, spin in np.random.default_rng(0).uniform(-3, 3, (200, 2)):
        obs = np.float32([np.cos(angle), np.sin(angle), spin])
        assert brain.policy(obs, None, action) == 0
        errors.append(abs(action - trained.policy(obs)))
    assert np.median(errors) < 0.02 and np.mean(errors) < 0.05
    assert brain.policy(obs * np.nan, None, action) >= 16


def test_a_ruined_policy_is_not_written(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(integers, "_compensated", lambda weight, x: -np.round(weight))
    with pytest.raises(UsageError, match=r"rounding ruins this policy.* against"):
        trained.export(tmp_path / "brain.c", int8=True)
    assert not list(tmp_path.iterdir())


def test_with_no_environment_it_is_calibrated_on_experience(tmp_path):
    space = spaces.Dict(me=spaces.Box(-1, 1, (2,)), foes=spaces.Sequence(spaces.Box(-1, 1, (2,))), seed=0)
    agent = PPO(space, spaces.Discrete(3), hidden=(8,), recurrent=True, max_items=40)
    with pytest.raises(UsageError, match="stored too few"):
        agent.export(tmp_path / "brain.c", int8=True)
    for _ in range(120):
        agent.observe(space.sample(), 0, 0, space.sample(), terminated=True)
    text = str(agent.export(tmp_path / "brain.c", int8=True))
    assert "of 60 states" in text and "stay floats" in text and "episodes" not in text


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("a.onnx", {"int8": True}, "export to C"),
        ("a.c", {"int8": True, "learner": True}, "for a policy"),
        ("a.c", {"env": CartPole()}, "only for --int8"),
        ("a.c", {"target": "linux"}, "only to --to library"),
        ("a.dll", {"target": "linux"}, "for windows, but"),
        ("a.c", {"to": "arduino"}, "is a folder"),
    ],
)
def test_options_that_do_not_go_together(tmp_path, name, options, words):
    with pytest.raises(UsageError, match=words):
        DQN.for_env("cartpole").export(tmp_path / name, **options)

"""CartPole and Pendulum, step by step against Gymnasium's own."""

import gymnasium
import numpy as np
import pytest

from pocketenvs import CartPole, Pendulum, Runner, SimulatorEnv


def start_together(ours, theirs, names, seed):
    ours.reset(seed=seed), theirs.reset(seed=seed)
    for name, value in zip(names, theirs.unwrapped.state, strict=True):
        ours.runner.state[name].assign(value)


def play_together(ours, theirs, choose):
    """Return the length of an episode in which every step agrees."""
    obs = np.zeros(ours.observation_space.shape)
    for length in range(1, 501):
        action = choose(obs)
        (obs, reward, *ending, _), (their_obs, their_reward, *their_ending, _) = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(obs, their_obs, atol=1e-5)
        assert reward == pytest.approx(their_reward, abs=1e-5)
        assert ending == their_ending
        if any(ending):
            return length
        # Both systems are unstable, so a difference in the last bit would grow without bound.
        names = list(ours.runner.state)
        theirs.unwrapped.state = np.array([ours.runner.state[n].item() for n in names[: len(theirs.unwrapped.state)]])
    raise AssertionError("The episode didn't end")


@pytest.mark.parametrize(("length", "gravity"), [(0.5, 9.8), (0.9, 4.0)])
def test_cartpole(length, gravity, backend):
    ours, theirs = SimulatorEnv(CartPole()), gymnasium.make("CartPole-v1")
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    ours.reset(), ours.step(0)  # Compiled by now: the new settings must reach the compiled code.
    ours.simulator.length.assign(length), ours.simulator.gravity.assign(gravity)
    vars(theirs.unwrapped).update(length=length, polemass_length=0.1 * length, gravity=gravity)
    rng = np.random.default_rng(0)
    policies = [
        lambda obs: int(rng.integers(2)),
        lambda obs: int(obs @ [0.1, 0.5, 10, 2] > 0),
        lambda obs: int(obs @ [0, 0, 10, 2] > 0.6),
    ]
    lengths = []
    for seed, choose in enumerate(policies):
        start_together(ours, theirs, ["x", "speed", "angle", "spin"], seed)
        lengths.append(play_together(ours, theirs, choose))
    assert lengths[0] < 100
    assert lengths[1] == 500
    assert abs(ours.runner.state["x"].item()) > 2.4, "the last policy leans, and leaves the track"


@pytest.mark.parametrize(("length", "gravity"), [(1.0, 10.0), (0.6, 3.0)])
def test_pendulum(length, gravity, backend):
    ours, theirs = SimulatorEnv(Pendulum(length, gravity)), gymnasium.make("Pendulum-v1", g=gravity)
    theirs.unwrapped.l = length
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    rng = np.random.default_rng(0)
    for seed, choose in enumerate([lambda obs: rng.uniform(-3, 3, 1), lambda obs: np.array([2 * np.sign(obs[2])])]):
        start_together(ours, theirs, ["angle", "spin"], seed)
        assert play_together(ours, theirs, choose) == 200


@pytest.mark.parametrize(
    ("world", "name", "bound"), [(CartPole, "spin", 0.05), (Pendulum, "angle", np.pi), (Pendulum, "spin", 1)]
)
def test_starts_fill_gymnasiums_range(world, name, bound):
    starts = Runner(world(), 2000).state[name].numpy()
    assert (starts.min(), starts.max()) == pytest.approx((-bound, bound), rel=0.01)

"""Observations, rewards and actions of awkward sizes."""

from itertools import pairwise

import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketautograd import Tensor, jit, loop, zeros
from pocketrl.spaces.scaling import Moments, ObservationStatistics, RewardStatistics, Scaling

ZERO = np.zeros(1, np.float32)
NOISE = np.random.default_rng(0).normal(size=6000)


def features(readings, probes, radius=np.inf, dtype=np.float32, episode=200):
    """What the networks see of `probes`, after these `readings` of one input."""
    dtype, readings = np.dtype(dtype), Tensor(np.asarray(readings, dtype).reshape(-1, 1, 1))
    statistics, scaling = ObservationStatistics(np.array([radius]), dtype), Scaling(1, dtype)
    jit(lambda: loop(len(readings), lambda i: statistics.add(readings[i], (i % episode).reshape(1))))()
    statistics.publish(scaling)
    return scaling(Tensor(np.array(probes, dtype)[:, None])).numpy()[:, 0]


@pytest.mark.parametrize(
    ("offset", "size", "dtype"), [(0, 1, "f4"), (0, 1e-9, "f4"), (0, 1e20, "f4"), (0, 1e-60, "f8"), (1.7e9, 10, "f8")]
)
def test_any_size_and_offset_is_standardised(offset, size, dtype):
    found = features(offset + size * NOISE, [offset - size, offset + 2 * size], dtype=dtype)
    assert found == pytest.approx([-1, 2], abs=0.1)


def test_an_input_that_never_changed_is_left_out_and_faint_noise_does_not_wake_it():
    assert features([3] * 1000, [3 + 1e-6, 4, 65535]).tolist() == [0, 0, 0]
    assert abs(features(np.append(np.zeros(4000), 1e-6 * NOISE[:2000]), [2e-6])[0]) < 0.01


def test_rare_and_late_values_are_of_moderate_size_and_differ():
    rare = np.random.default_rng(0).choice(3, 6000, p=[0.99, 0.005, 0.005])
    for readings in (rare, [0] * 5998 + [1, 2]):
        none, one, two = features(readings, [0, 1, 2], radius=1)
        assert abs(none) < 0.1 and one + 1 < two < 4.1


def test_outliers_stay_apart_and_finite():
    found = features(NOISE, [5, 50, 500, 1e9, 3e38, -3e38])
    assert (np.diff(found[:5]) > 2).all() and found[4] == -found[5] < 80


@pytest.mark.parametrize("step", [0, 1, 5, 3000, 17_999])
def test_a_glitch_leaves_no_mark(step):
    readings = np.where(np.arange(18_000) == step, 65535, np.tile(NOISE, 3))
    assert features(readings, [-1, 1]) == pytest.approx([-1, 1], abs=0.15)


@pytest.mark.parametrize(
    "opening",
    [[1e9], [0, 1e9], [-101_325] * 500, [*NOISE[:1000], *[1e9] * 200]],
    ids=["first", "second", "off", "burst"],
)
def test_readings_that_no_longer_occur_are_forgotten(opening):
    assert features(np.append(opening, np.tile(NOISE, 5)), [-1, 1], radius=10) == pytest.approx([-1, 1], abs=0.3)


def test_a_level_for_each_episode_keeps_its_scale_under_faint_noise():
    readings = np.repeat(np.tile([-1, 1], 10), 1000) + 1e-4 * np.resize(NOISE, 20_000)
    assert features(readings, [-1, 1], radius=10, episode=1000) == pytest.approx([-1, 1], abs=0.1)


def test_a_new_level_is_followed():
    assert features(np.append(NOISE[:2000], 1000 + 100 * NOISE), [900, 1100], radius=10) == pytest.approx(
        [-0.6, 0.8], abs=0.3
    )


def test_states_near_the_start_stay_apart_while_the_policy_drifts_far():
    drifting = (NOISE[:12, None] + 0.02 * np.arange(500) ** 2).ravel()
    assert (
        np.ptp(features(drifting, [-0.5, 0.5], episode=500)) > 0.2 > 100 * np.ptp(features(drifting, [-0.5, 0.5], 10))
    )


def test_running_moments_equal_numpys_far_from_zero():
    values, moments = 1e4 + NOISE[:40].reshape(5, 4, 2), Moments((2,))
    for batch in values:
        moments.add(Tensor(batch) - moments.mean, 4)
    assert moments.mean.numpy() == pytest.approx(values.mean(axis=(0, 1)))
    assert moments.variance.numpy() == pytest.approx(values.var(axis=(0, 1)), 1e-6)


@pytest.mark.parametrize(
    ("rewards", "unit", "limit"),
    [([0, 0], 1, 100), ([0, -3, 0], 3, 300), ([-1e6] + [2] * 9, 2, 200), ([1] * 95 + [1000] * 5, 223.8, 1e5)],
)
def test_a_large_reward_counts_once_it_has_recurred(backend, rewards, unit, limit):
    statistics, given = RewardStatistics(), Tensor(np.float32(rewards)[:, None])
    jit(lambda: loop(len(given), lambda i: statistics.add(given[i])))()
    assert statistics.unit().item() == pytest.approx(unit, 1e-3)
    assert statistics.limited(zeros(1) - 1e9).item() == -limit


def test_a_rare_value_can_be_told_from_a_rarer_one(tiny):
    shown = [np.float32([x]) for x in [0] * 198 + [1, 2]]
    env = tiny.Bandit(spaces.Box(0, 2, (1,)), spaces.Discrete(3), shown, lambda i, action: float(action == shown[i][0]))
    agent = tiny.small_for("dqn", env, epsilon_end=0.5, batch_size=64, lr=3e-3)
    agent.train(env, steps=10_000)
    assert [agent.policy([x]) for x in (0, 1, 2)] == [0, 1, 2]


def test_float64_keeps_its_digits_down_to_the_export(tiny, tmp_path):
    shown = [np.array([1.7e9 - 10]), np.array([1.7e9 + 10])]
    env = tiny.Bandit(
        spaces.Box(-np.inf, np.inf, (1,), np.float64), spaces.Discrete(2), shown, lambda i, a: float(i == a)
    )
    agent = tiny.small_for("dqn", env, lr=3e-3)
    agent.train(env, steps=600)
    assert [agent.policy(obs) for obs in shown] == [0, 1]
    assert "typedef double brain_obs" in agent.export(tmp_path / "brain.c").paths[1].read_text()


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_actions_far_from_zero_and_a_fixed_one(tiny, name):
    space = spaces.Box(np.array([2.4e9, 0.1]), np.array([2.5e9, 0.1]), dtype=np.float64)
    env = tiny.Bandit(tiny.ONE, space, [ZERO], lambda _, action: -abs(action[0] - 2.47e9))
    agent = tiny.small_for(name, env, lr=5e-3)
    agent.train(env, steps=2500)
    assert agent.policy(ZERO)[0] == pytest.approx(2.47e9, abs=6e6) and agent.policy(ZERO)[1] == 0.1


@pytest.mark.parametrize("name", ["dqn", "ppo"])
@pytest.mark.parametrize("size", [1e20, 1e-20, 1])
def test_rewards_of_any_size_and_one_far_beyond_it(tiny, name, size):
    steps = iter(range(10**6))
    env = tiny.Bandit(
        tiny.ONE, spaces.Discrete(3), [ZERO], lambda _, a: size * (-1e6 if next(steps) == 100 else a == 1)
    )
    agent = tiny.small_for(name, env, lr=3e-3, **({"explore_steps": 300} if name == "ppo" else {}))
    agent.train(env, steps=2000)
    assert agent.policy(ZERO) == 1 and agent.progress().mean_return > 0.7 * size


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
@pytest.mark.parametrize(
    ("marks", "level", "size"), [([-9999], 0, 1), ([3.4e38], 0, 1e-3), ([0], 101_325, 100), ([-9999, 65535], 5, 1)]
)
def test_real_readings_stay_apart_beside_a_frequent_sentinel(marks, level, size, share):
    rng = np.random.default_rng(1)
    readings = np.where(rng.random(6000) < share, rng.choice(marks, 6000), level + size * NOISE)
    low, high, *missing = features(readings, [level - size, level + size, *marks])
    assert 0.9 < high - low < 2.2 and all(1 < abs(x - (low + high) / 2) < 80 for x in missing)


@pytest.mark.parametrize("places", [[3000], range(3000, 3100), range(500, 6000, 500)])
@pytest.mark.parametrize("stray", [-20_000, -9998, -5000, -2, 3, 9999, None])
def test_strays_beside_a_sentinel_leave_the_real_range_alone(stray, places):
    rng = np.random.default_rng(1)
    readings = np.where(rng.random(6000) < 0.3, -9999, rng.random(6000))
    readings[places] = (
        rng.uniform(-2e4, 2e4, 12)[np.arange(len(places)) * 12 // len(places)] if stray is None else stray
    )
    assert np.ptp(features(readings, [0, 1])) == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize("level", [-100, 100])
def test_real_readings_are_followed_to_a_new_level_beside_a_sentinel(level):
    rng = np.random.default_rng(1)
    readings = np.where(rng.random(6000) < 0.3, -9999, rng.random(6000) + level * (np.arange(6000) > 5700))
    assert np.ptp(features(readings, [0.5, level + 0.5])) == pytest.approx(3.9, abs=0.1)
    assert np.ptp(features(readings, [level * 0.5, level + 0.5])) == pytest.approx(2, abs=0.1)


def test_a_sentinel_beside_two_values_or_only_at_first_or_only_later():
    cue = np.random.default_rng(0).choice([-9999, -1, 1], 6000)
    assert np.ptp(features(cue, [-1, 1])) == pytest.approx(4, abs=0.01)
    for missing in (np.arange(6000) % 200 < 50, (np.arange(6000) > 3000) & (cue < -1)):
        assert np.ptp(features(np.where(missing, -9999, NOISE), [-1, 1])) > 0.9


@pytest.mark.parametrize("values", [[0, 1], [0, 1, 2, 3], [0, 1 - 6e-8, 1], [-1, -2e-16, 6e-17, 1], [0, 1e-6, 1]])
def test_flags_and_rounding_errors_are_not_magnified(values):
    readings = np.random.default_rng(0).choice(values, 6000)
    expected = (np.array(values) - readings.mean()) / readings.std()
    assert features(readings, values, radius=2) == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize("policy_only", [False, True])
def test_a_reading_and_its_change_stay_visible_beside_a_sentinel_after_loading(tiny, tmp_path, policy_only):
    agent, rng = tiny.small("dqn", spaces.Box(-9999, 9999, (1,)), frames=2), np.random.default_rng(0)
    walk = np.where(rng.random(400) < 0.3, -9999, np.sin(np.arange(400) / 20))[:, None]
    for obs, next_obs in pairwise(walk):
        agent.observe(obs, 0, 0.0, next_obs)
    agent.save(tmp_path / "agent", policy_only=policy_only)
    for each in (agent, loaded := pocketrl.load(tmp_path / "agent")):
        for obs, next_obs in pairwise(walk[:30]):
            each.observe(obs, 0, 0.0, next_obs)
        (life := each.episode(learn=False)).act([0.5])
        falling, rising = (life.activations([x])[0] for x in (0.475, 0.525))
        assert rising - falling == pytest.approx([2, 0.1], rel=0.1)
    assert loaded.updates

import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from pocketenvs import SimulatorEnv, SimulatorVectorEnv, make_env

IDS = ["pocket/GridWorld-v0", "pocket/Snake-v0", "pocket/CartPole-v0", "pocket/Pendulum-v0"]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("env_id", IDS)
def test_gymnasiums_checker_passes(env_id):
    check_env(gymnasium.make(env_id).unwrapped)


def test_nothing_is_shared_between_calls(counter):
    env = SimulatorEnv(counter)
    first, first_info = env.reset()
    second, *_, second_info = env.step(3)
    env.step(1)
    assert (first.tolist(), second.tolist()) == ([0], [3])
    assert (first_info["left"], second_info["left"]) == (5, 2)
    assert first_info["action_mask"].tolist() == [True, True, True]
    assert second_info["action_mask"].tolist() == [True, True, False]
    assert env.action_masks().tolist() == [True, False, False]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_vector_face_equals_gymnasiums_own_vector_of_single_faces(counter, mode, backend):
    ours = SimulatorVectorEnv(counter, 3, mode)
    theirs = SyncVectorEnv([lambda: SimulatorEnv(counter)] * 3, autoreset_mode=mode)
    np.testing.assert_equal(ours.reset(seed=0), theirs.reset(seed=0))
    endings = 0
    for actions in np.random.default_rng(0).choice([1, 1, 1, 2, 3], size=(30, 3)):
        got, expected = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(got[:4], expected[:4])
        assert got[4].keys() == expected[4].keys()
        np.testing.assert_equal(got[4]["action_mask"], expected[4]["action_mask"])
        ended = got[2] | got[3]
        endings += ended.sum()
        if mode is AutoresetMode.SAME_STEP and ended.any():
            np.testing.assert_equal(list(got[4]["final_obs"]), list(expected[4]["final_obs"]))
            np.testing.assert_equal(got[4]["final_info"]["left"][ended], expected[4]["final_info"]["left"][ended])
        if mode is AutoresetMode.DISABLED and ended.any():
            with pytest.raises(gymnasium.error.ResetNeeded, match="reset_mask"):
                ours.step(actions)
            np.testing.assert_equal(*(env.reset(options={"reset_mask": ended})[0] for env in (ours, theirs)))
    assert endings > 10


@pytest.mark.parametrize(
    ("name", "action"),
    [("snake", 3), ("snake", -1), ("snake", 1.5), ("snake", [1, 2]), ("snake", "left"), ("pendulum", [np.nan])],
)
def test_a_bad_action_is_refused_and_changes_nothing(name, action, backend):
    env = make_env(name)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"[Aa]ction"):
        env.step(action)
    assert env.runner.lengths.item() == 0


def test_step_before_reset_is_refused():
    with pytest.raises(gymnasium.error.ResetNeeded):
        make_env("snake").step(0)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_its_own_way(clone):
    env = make_env("cartpole")
    env.reset(seed=np.int64(3))
    env.step(0)
    twin = clone(env)
    ahead = [twin.step(1)[0] for _ in range(3)]
    np.testing.assert_equal([env.step(1)[0] for _ in range(3)], ahead)


def test_unseeded_environments_differ():
    assert make_env("cartpole").reset()[0].tolist() != make_env("cartpole").reset()[0].tolist()


@pytest.mark.parametrize(("arguments", "limit"), [({}, 200), ({"max_episode_steps": 250}, 250)])
def test_gymnasium_can_raise_the_time_limit(arguments, limit):
    env, envs = gymnasium.make(IDS[3], **arguments), gymnasium.make_vec(IDS[3], 2, **arguments)
    assert isinstance(envs, SimulatorVectorEnv)
    env.reset(), envs.reset()
    expected = [False] * (limit - 1) + [True]
    assert [env.step([0.0])[3] for _ in range(limit)] == expected
    assert [envs.step(np.zeros((2, 1)))[3][0] for _ in range(limit)] == expected


def test_pygame_is_imported_only_to_draw():
    code = "import pocketenvs, sys; pocketenvs.make_env('snake'); sys.exit('pygame' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

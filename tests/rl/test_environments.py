"""Environments as people really write them."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TimeLimit, TransformObservation

import pocketrl
from pocketenvs import SimulatorEnv
from pocketrl import DQN, UsageError

pytestmark = pytest.mark.usefixtures("eager")
ZERO = np.zeros(1, np.float32)


def test_evaluate_scores_the_environment_that_was_trained_in(tiny):
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.theta_threshold_radians = 0
    agent = tiny.small_for("dqn", "CartPole-v1")
    agent.train(env, steps=5)
    assert agent.evaluate(episodes=3).mean == copy.deepcopy(agent).evaluate(episodes=3).mean == 1
    assert agent.evaluate("CartPole-v1", episodes=3).mean > 5
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert twin.reset(seed=1)[0].tolist() == twin.unwrapped.state.astype("f4").tolist()


@pytest.fixture
def rig(tiny):
    """The id of an environment that can be open only once, with a list of how it was used."""
    log = []

    class Rig(tiny.Counter):
        def __init__(self, length=3):
            super().__init__(length)
            if log[-1:] == ["open"]:
                raise OSError("the port is busy")
            log.append("open")

        def close(self):
            log.append("close")

    gymnasium.register("Rig-v0", Rig)
    yield log
    del gymnasium.registry["Rig-v0"]


def test_a_rig_is_open_once_at_a_time_and_closed_in_the_end(rig):
    with DQN.for_env("Rig-v0") as agent:
        agent.train(steps=6, every=3, callback=lambda now: now.agent.evaluate(episodes=1))
        assert agent.evaluate(episodes=1).mean == 3
        assert rig == ["open", "close", "open"]
        assert agent.evaluate(episodes=1, env_args={"length": 4}).mean == 4
        agent.train(steps=1)
        agent.train(steps=1, env_args={"length": 5})
    assert rig == ["open", "close"] * 5


@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_a_mask_inside_the_observation_is_obeyed(tiny, name):
    space = spaces.Dict(observation=tiny.ONE, action_mask=spaces.Box(0, 1, (3,), np.int8))
    shown = [{"observation": ZERO, "action_mask": np.int8(np.arange(3) == legal)} for legal in range(3)]
    env = tiny.Bandit(space, spaces.Discrete(3), shown, lambda legal, action: float(action == legal))
    agent = tiny.small_for(name, env)
    assert agent.train(steps=40).returns.min() == agent.evaluate(episodes=9).mean == 1
    assert [agent.act(obs) for obs in shown] == [agent.policy(obs) for obs in shown] == [0, 1, 2]


@pytest.mark.parametrize(
    ("counts", "mask"),
    [
        ([3, 3], np.eye(3, dtype=bool)[[2, 0]]),
        ([[3, 2], [2, 2]], ((np.int8([0, 0, 1]), np.int8([1, 0])), ([1, 0], [1, 0]))),
    ],
)
@pytest.mark.parametrize("copies", [0, 2])
def test_masks_by_part_as_an_attribute(tiny, counts, mask, copies):
    def make():
        env = tiny.Bandit(tiny.ONE, spaces.MultiDiscrete(counts), [ZERO], lambda _, a: 10 * a.flat[0] + a.sum())
        env.action_masks = mask
        return env

    agent = tiny.small_for("ppo", SyncVectorEnv([make] * copies) if copies else make())
    assert set(agent.train(steps=8).returns) == {22}
    with pytest.raises(UsageError, match="booleans"):
        agent.policy(ZERO, np.ones((3, 2), bool))


def test_gymnasium_can_sample_with_a_simulators_mask(tiny):
    class Forced(tiny.Delayed):
        def mask(self, state):
            return (state["time"] < 9).reshape(-1, 1) & np.array([False, True])

    env = SimulatorEnv(Forced())
    assert env.action_space.sample(mask=env.reset()[1]["action_mask"]) == 1


def test_loose_but_clear_forms_are_accepted(tiny):
    agent = tiny.small("sac")
    agent.observe(0.5, 0.25, 1, 21.5, truncated=None)
    assert tiny.stored(agent, "next_obs").tolist() == [[21.5]]

    parts = [("b", spaces.Discrete(2)), ("a", tiny.ONE)]
    env = tiny.Bandit(spaces.Dict(parts[::-1]), spaces.Discrete(2), [{"a": ZERO + 0.5, "b": 1}], lambda *_: 0)
    agent = tiny.small("dqn", spaces.Dict(parts))
    agent.train(env, steps=1)
    assert tiny.stored(agent, "obs").tolist() == [[1, 0.5]]

    with pytest.warns(UserWarning, match="CartPole-v1"):
        assert DQN.for_env("CartPole").action_space == spaces.Discrete(2)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_infos_as_a_list(tiny, mode):
    envs = gymnasium.wrappers.vector.DictInfoToList(SyncVectorEnv([tiny.Counter] * 2, autoreset_mode=mode))
    agent = tiny.small_for("dqn", envs)
    assert agent.train(steps=12).returns.tolist() == [3] * 4
    assert agent.evaluate(episodes=2).infos == [{"count": 3}] * 2


def test_time_limits_are_as_given(tiny, monkeypatch):
    monkeypatch.setattr("pocketrl.loops.evaluation.STEP_CAP", 20)
    agent = tiny.small("dqn", tiny.Counter.observation_space)
    result = agent.evaluate(SyncVectorEnv([lambda: TimeLimit(tiny.Counter(None), 25)] * 2), episodes=2)
    assert (result.lengths.tolist(), result.capped) == ([25, 25], 0)
    endless = DQN.for_env(gymnasium.make("MountainCar-v0", max_episode_steps=-1))
    assert endless.evaluate(endless.env_name, 1, max_steps=210).lengths.tolist() == [210]


def test_an_old_environment_is_told_how_to_convert(tiny):
    old = type("Old", (), {"step": None, "reset": None})()
    unseeded = type("Unseeded", (tiny.Counter,), {"reset": lambda self: ZERO})()
    for env in (old, unseeded, TimeLimit(unseeded, 5)):
        with pytest.raises(UsageError, match=r"reset\(self, \*, seed=None, options=None\)"):
            pocketrl.make_agent(env)


def test_a_bad_part_of_a_dict_is_named(tiny):
    space = spaces.Dict(door=spaces.Discrete(2), lidar=spaces.Box(0, 1, (30, 4)))
    scan = np.zeros((30, 4))
    scan[17, 2] = np.inf
    for lidar, words in [(scan, r"obs\['lidar'\]\[17, 2\] is inf"), (scan.T, r"\['lidar'\]: it has shape \(4, 30\)")]:
        env = TransformObservation(tiny.Counter(), lambda _, lidar=lidar: {"door": 0, "lidar": lidar}, space)
        agent = tiny.small_for("dqn", env)
        for call in (agent.train, lambda agent=agent, env=env: agent.policy(env.reset()[0])):
            with pytest.raises(UsageError, match=words):
                call()
    with pytest.raises(UsageError, match=r"'mission'.*holds no numbers"):
        DQN(spaces.Dict(mission=spaces.Text(9)), spaces.Discrete(2))


def test_progress_needs_no_console(tiny, monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    assert tiny.small_for("dqn", tiny.Counter()).train(steps=3, progress=True).steps == 3


@pytest.mark.parametrize(
    ("name", "attribute"), [("CartPole-v1", "gravity"), ("Pendulum-v1", "g"), ("FrozenLake-v1", "nrow")]
)
def test_a_file_names_a_gymnasium_environment_only_while_it_is_the_stock_one(tiny, tmp_path, name, attribute):
    agent = tiny.small_for("ppo", env := gymnasium.make(name))
    agent.train(steps=30)
    for expected in (name, None):
        agent.save(tmp_path / "agent")
        assert pocketrl.load(tmp_path / "agent").env_name == expected
        setattr(env.unwrapped, attribute, 3)


def test_a_mask_attribute_that_reset_makes_is_obeyed(tiny):
    class Late(tiny.Counter):
        def reset(self, **options):
            self.action_masks = [False, True]
            return super().reset(**options)

    for env in (Late(), SyncVectorEnv([Late] * 2)):
        agent = tiny.small_for("dqn", env)
        agent.train(steps=12)
        assert set(tiny.stored(agent, "action")) == {1}


def test_env_args_count_by_their_contents_but_for_what_the_environment_does_to_them(tiny, monkeypatch):
    def make(table, log):
        pay = float(table[1000])
        return tiny.Bandit(tiny.ONE, spaces.Discrete(2), [ZERO], lambda *_: log.append(pay) or pay)

    monkeypatch.setattr(pocketrl.environments, "make", lambda _, args: made.append(1) or make(**args))
    made, args = [], {"table": np.zeros(2000), "log": []}
    agent = tiny.small_for("dqn", "Table-v0", env_args=args)
    assert [agent.train(steps=1).returns[0] for _ in range(2)] == [0, 0] and len(made) == 2
    args["table"][1000] = 5
    assert agent.train("Table-v0", 1, env_args=args).returns[0] == agent.evaluate(episodes=1).mean == 5


def test_resetting_one_of_a_vectors_environments_joins_no_episodes(tiny):
    agent = tiny.small_for("dqn", env := SyncVectorEnv([lambda: tiny.Counter(5)]))
    agent.train(steps=3)
    env.envs[0].reset()
    assert agent.train(steps=5).lengths.tolist() == [5]


def test_evaluating_in_the_training_environment_lets_episodes_end(tiny):
    history = tiny.small_for("dqn", tiny.Counter(15), warmup=99).train(steps=90, evaluate_every=10, evaluate_episodes=1)
    assert len(history.lengths) >= 4 and len(history.evaluations) >= 4

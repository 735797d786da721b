"""Training gives the same weights on any number of cores."""

import os
import sys
import time

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from pocketrl import PPO, Diverged, UsageError
from pocketrl.loops import copies, overlap, programs


@pytest.fixture
def apart(monkeypatch):
    """Every update goes to the background."""
    monkeypatch.setattr(overlap.Race, "way", property(lambda self: True, lambda self, way: None), raising=False)


@pytest.mark.parametrize(("agent", "world"), [("sac", "pendulum"), ("ppo", "cartpole")])
def test_in_a_simulator(tiny, agent, world, monkeypatch):
    monkeypatch.setattr(programs, "SOLO_SECONDS", 0)
    one, many = (tiny.small_for(agent, world, hidden=(96, 96), batch_size=128, n_envs=8) for _ in range(2))
    one.train(steps=1024, threads=1)
    many.train(steps=512, threads=2)
    many.train(steps=512, threads=5)
    assert tiny.differences(one, many) == []


def test_an_environment_that_consults_the_agent_sees_the_finished_update(tiny, apart):
    class Mirror(tiny.Counter):
        def step(self, action):
            obs, _, *rest = super().step(action)
            self.background |= self.agent._lock.pending is not None
            asked = self.agent.updates if self.count % 2 else self.agent.scores(obs)[0]
            return obs, float(asked) % 1.7 if self.count % 3 else float(action), *rest

    agents = []
    for threads in (1, 2):
        env = Mirror(20)
        env.agent, env.background = tiny.small_for("dqn", env, hidden=(128, 128)), False
        env.agent.train(steps=300, every=70, threads=threads)
        assert env.background == (threads > 1)
        agents.append(env.agent)
    assert agents[1].updates == 300 - 16
    assert tiny.differences(*agents) == []


def test_an_interrupted_step_leaves_the_update_whole(tiny, apart):
    class Interrupted(tiny.Counter):
        def step(self, action):
            if self.count == 50:
                raise KeyboardInterrupt
            return super().step(action)

    agents = [tiny.small_for("dqn", Interrupted(99), hidden=(128, 128)) for _ in range(2)]
    for threads, agent in enumerate(agents, 1):
        with pytest.raises(KeyboardInterrupt):
            agent.train(steps=100, threads=threads)
    assert tiny.differences(*agents) == []


def test_divergence_in_the_background_is_raised(tiny, apart):
    agent = tiny.small_for("dqn", tiny.Counter(), lr=1e30, layer_norm=False)
    with pytest.raises(Diverged):
        agent.train(steps=500, threads=2)


@pytest.mark.parametrize("quicker", [False, True])
def test_the_quicker_way_is_soon_taken_and_followed_when_it_changes(quicker):
    race = overlap.Race()
    for best in (quicker, not quicker):
        ways = []
        for _ in range(1000):
            ways.append(race.way)
            race.count(0.01 if race.way == best else 0.012)
        assert ways[200:].count(best) > 0.98 * 800


@pytest.mark.parametrize("threads", [0, -2, 1.5, "all"])
def test_a_bad_number_of_threads(tiny, threads):
    with pytest.raises(UsageError, match="threads"):
        tiny.small_for("dqn", "cartpole").train(steps=1, threads=threads)


class Broken(LookupError):
    def __init__(self, part, code):
        super().__init__(f"the {part} broke")
        self.code = code


class Slow(gymnasium.Env):
    """A random walk with a mask and a list among its observations. With `fault`, it misbehaves in that way."""

    metadata = {"render_modes": [], "independent": True}  # noqa: RUF012
    observation_space = spaces.Dict(x=spaces.Box(-9, 9, (2,)), trail=spaces.Sequence(spaces.Discrete(3)))
    action_space = spaces.Discrete(3)

    def __init__(self, fault=None):
        self.fault, self.home = fault, os.getpid()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.trail = self.np_random.normal(size=2), ()
        return self.seen()

    def seen(self):
        mask = np.arange(3) != len(self.trail) % 3
        return {"x": self.x.astype(np.float32), "trail": self.trail[-3:]}, {"action_mask": mask}

    def step(self, action):
        assert action != len(self.trail) % 3
        time.sleep(2e-4)
        if os.getpid() != self.home and self.fault not in (None, "unseeded") and os.path.exists(self.fault):
            raise Broken("rig", 7)
        self.x, self.trail = self.x + self.np_random.normal(action - 1, 0.1, 2), (*self.trail, int(action))
        reward = np.random.random() if self.fault == "unseeded" else self.x[0]
        obs, info = self.seen()
        return obs, reward, abs(self.x[0]) > 2, len(self.trail) == 9, info


@pytest.fixture
def slow(monkeypatch):
    """Makes an agent with five copies of `Slow`, which are sent by value, as those of a script would be."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    monkeypatch.setitem(gymnasium.registry, "Slow-v0", gymnasium.envs.registration.EnvSpec("Slow-v0", Slow))
    monkeypatch.setattr(copies, "LEAST_SECONDS", 0.02)
    monkeypatch.setattr(copies, "CROWDED", 9)
    options = {"n_envs": 5, "hidden": (8,), "max_items": 3, "rollout_steps": 16, "epochs": 1}
    return lambda **args: PPO.for_env("Slow-v0", env_args=args, **options)


def settle(agent, threads):
    """Train until the copies have moved, or stay for good."""
    agent.train(seconds=60, every=50, threads=threads, callback=lambda _: agent._attachment._env._log is None)
    return agent._attachment._env


def test_slow_copies_move_to_other_processes_and_nothing_else_changes(tiny, slow):
    with slow() as many, slow() as one:
        env = settle(many, 3)
        processes = [follower.remote._process for follower in env.followers]
        assert (env.moved, len(processes)) == (True, 2)
        many.train(steps=300)
        one.train(steps=many.steps, threads=1)
        assert not one._attachment._env.followers
        assert set(tiny.differences(one, many)) <= {"overshoot"}
    assert all(process.poll() is not None for process in processes)


def test_copies_that_cannot_be_played_again_stay(slow):
    with slow(fault="unseeded") as agent:
        assert not settle(agent, 2).followers


def test_an_error_in_another_process_is_raised_and_training_can_go_on(slow, tmp_path):
    with slow(fault=str(tmp_path / "broken")) as agent:
        assert settle(agent, 2).moved
        (tmp_path / "broken").touch()
        with pytest.raises(Broken, match="the rig broke") as caught:
            agent.train(steps=100)
        (tmp_path / "broken").unlink()
        assert (caught.value.code, agent.train(steps=100).steps >= 96) == (7, True)
        env = agent._attachment._env
        assert env.moved  # so whatever they had kept is still there

        env.followers[0].remote._process.kill()
        with pytest.raises(RuntimeError, match="ended with code"):
            agent.train(steps=100)
        with pytest.warns(UserWarning, match="processes are lost"):
            assert agent.train(steps=100, threads=1).steps >= 96


def test_a_copys_observation_of_the_wrong_shape_is_named(slow, monkeypatch):
    monkeypatch.setattr(Slow, "seen", lambda self: ({"x": np.zeros(2 + (self.x[0] > 0)), "trail": ()}, {}))
    monkeypatch.setattr(Slow, "reset", lambda self, seed, options: setattr(self, "x", [seed % 2]) or self.seen())
    with pytest.raises(UsageError, match=r"At step 1: .* whose shape is \(2,\)"):
        slow(disable_env_checker=True).train(steps=10)


def test_batches_may_be_empty_and_illegal_actions_have_no_probability(tiny):
    agent = tiny.small("ppo")
    assert (agent.batch_scores([]).shape, agent.values([]).shape) == ((0, 2), (0,))
    assert agent.batch_scores([[0], [0]], [[0, 0], [0, 1]]).tolist() == [[0, 0], [0, 1]]


def test_only_stock_or_declared_environments_count_as_independent(tiny):
    stock = gymnasium.make("Acrobot-v1")
    wrapped = gymnasium.wrappers.TransformReward(stock, abs)
    assert [copies.is_independent(env) for env in (stock, Slow(), wrapped, tiny.Counter())] == [
        True,
        True,
        False,
        False,
    ]


def test_stock_copies_return_once_their_processes_lose_time(tiny, monkeypatch):
    for name, value in {"LEAST_SECONDS": 0.01, "LEAST_SHARE": 1e-9, "CROWDED": 9, "SLOWER": 1e9}.items():
        monkeypatch.setattr(copies, name, value)
    with tiny.small_for("ppo", "Pendulum-v1", n_envs=3) as many, tiny.small_for("ppo", "Pendulum-v1", n_envs=3) as one:
        env = settle(many, 2)
        assert env.moved
        monkeypatch.setattr(copies, "SLOWER", 0)
        monkeypatch.setattr(copies, "LOST_SECONDS", 0.001)
        many.train(steps=1500)
        one.train(steps=many.steps, threads=1)
        assert not env.moved and set(tiny.differences(one, many)) <= {"overshoot"}

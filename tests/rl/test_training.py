"""`train` and `evaluate`: episodes, stopping, reporting, and environments that misbehave."""

import csv
import itertools
import signal
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import pocketrl
from pocketenvs import CartPole, Runner
from pocketrl import DQN, Diverged, UsageError


def idle(tiny, env, **settings):
    """A DQN that only gathers."""
    return tiny.small_for("dqn", env, warmup=10**6, n_step=1, **settings)


def moves(tiny, agent):
    return list(zip(*(tiny.stored(agent, name)[:, 0].tolist() for name in ("obs", "next_obs")), strict=True))


def linked_moves(tiny, agent):
    """For each link: where its row ended, and where the row that it leads to began."""
    links = tiny.stored(agent, "link")
    ends, starts = (
        tiny.stored(agent, "next_obs")[links > 0, 0],
        agent.learner.experience["obs"].numpy()[links[links > 0], 0],
    )
    return ends.tolist(), starts.tolist()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_every_autoreset_mode_gives_the_same_transitions(tiny, backend, mode):
    makers = [lambda: tiny.Counter(2), lambda: tiny.Counter(3, "truncated")]
    envs = SyncVectorEnv(makers, autoreset_mode=mode, copy=False)
    agent = idle(tiny, envs)
    history = agent.train(envs, steps=24)
    seen = {(*move, done) for move, done in zip(moves(tiny, agent), tiny.stored(agent, "terminated"), strict=True)}
    assert seen == {(0, 1, False), (1, 2, True), (1, 2, False), (2, 3, False)}
    ends, starts = linked_moves(tiny, agent)
    assert ends == starts
    assert len(ends) >= 12
    assert agent.steps == len(moves(tiny, agent))
    assert history.returns.tolist() == history.lengths.tolist()
    assert set(history.lengths) == {2, 3}
    assert sorted(agent.evaluate(envs, episodes=6).returns) == [2, 2, 2, 3, 3, 3]


def test_an_array_that_the_environment_reuses_is_copied(tiny, eager):
    shared = np.zeros(1, np.float32)

    def overwrite(obs):
        shared[:] = obs
        return shared

    env = gymnasium.wrappers.TransformObservation(tiny.Counter(), overwrite, None)
    agent = idle(tiny, env)
    agent.train(env, steps=4)
    assert moves(tiny, agent) == [(0, 1), (1, 2), (2, 3), (0, 1)]


@pytest.mark.parametrize("meddle", [lambda agent, env: agent.evaluate(env, 1), lambda agent, env: env.step(0), None])
def test_training_goes_on_in_an_episode_unless_someone_has_stepped_it(tiny, eager, meddle):
    env = tiny.Counter(5)
    agent = idle(tiny, env)
    agent.train(env, steps=2)
    if meddle:
        meddle(agent, env)
    agent.train(env, steps=2)
    assert moves(tiny, agent)[2:] == ([(0, 1), (1, 2)] if meddle else [(2, 3), (3, 4)])
    assert tiny.stored(agent, "link").tolist() == [2, 0 if meddle else 3, 4, 0]


def test_a_callback_may_evaluate_on_the_training_environment(tiny, eager):
    env = tiny.Counter(5)
    agent = idle(tiny, env)
    agent.train(env, steps=4, every=2, callback=lambda progress: progress.agent.evaluate(env, 1) and None)
    assert moves(tiny, agent) == [(0, 1), (1, 2)] * 2


def test_a_runner_that_was_moved_between_calls_is_not_spliced(tiny, eager):
    runner = Runner(CartPole())
    agent = idle(tiny, runner, n_envs=1)
    agent.train(runner, steps=2)
    runner.reset()
    agent.train(runner, steps=2)
    assert tiny.stored(agent, "link").tolist() == [2, 0, 4, 0]


def test_a_changed_attribute_of_a_simulator_takes_effect(tiny):
    world = tiny.Still()
    agent = idle(tiny, world)
    agent.train(world, steps=5)
    world.pay = 2.0
    assert agent.train(world, steps=5).returns.tolist() == [10]


def test_evaluation_ends_at_a_step_cap_and_says_so(tiny):
    result = idle(tiny, tiny.Counter()).evaluate(tiny.Counter(length=None), episodes=1)
    assert (result.capped, result.lengths.tolist(), result.infos) == (1, [10_000], [{"count": 10_000}])
    assert "step cap" in repr(result)


def test_evaluation_of_a_simulator_gives_each_episode_and_its_info(tiny):
    agent = tiny.small_for("dqn", "snake")
    result = agent.evaluate(episodes=131)
    assert len(result.returns) == len(result.infos) == 131
    assert {info["score"] - total for info, total in zip(result.infos, result.returns, strict=True)} <= {0, 1}
    assert (result.mean, result.std) == (result.returns.mean(), result.returns.std())


def test_reports_evaluation_and_slicing_leave_the_weights_alone(tiny, name, world, capsys):
    plain, watched = (tiny.small_for(name, world, n_envs=3) for _ in range(2))
    plain.train(steps=1000)
    watched.train(steps=301, every=100, progress=True, callback=lambda now: now.agent.evaluate(episodes=1) and None)
    watched.train(seconds=1e-6)
    watched.train(steps=1000 - watched.steps)
    assert tiny.differences(plain, watched) == []
    assert "steps" in capsys.readouterr().err


def test_pieces_equal_one_run_in_a_gymnasium_environment(tiny):
    whole, pieces = (tiny.small_for("ppo", "CartPole-v1", n_envs=1) for _ in range(2))
    whole.train(gymnasium.make("CartPole-v1"), steps=200)
    env = gymnasium.make("CartPole-v1")
    for _ in range(8):
        pieces.train(env, steps=25)
    assert tiny.differences(whole, pieces) == []


def test_seeds_may_be_numpy_integers_and_share_no_environment(tiny, eager):
    starts = []
    for seed in (np.int64(0), np.uint8(1), 0):
        agent = idle(tiny, "CartPole-v1", seed=seed, n_envs=3)
        agent.train(steps=3)
        starts.append(set(tiny.stored(agent, "obs")[:, 0]))
    assert len(starts[0] | starts[1]) == 6
    assert starts[0] == starts[2]


@pytest.mark.parametrize("name", ["ppo", "reinforce"])
def test_an_odd_rollout_of_one_step_episodes_gives_a_finite_update(tiny, backend, name):
    env = tiny.Counter(1)
    agent = tiny.small_for(name, env, rollout_steps=33, **({"batch_size": 32} if name == "ppo" else {}))
    agent.train(env, steps=33)
    assert agent.updates == (4 if name == "ppo" else 1)
    assert all(np.isfinite(value).all() for value in tiny.state(agent).values())


def test_rollout_steps_count_per_environment_in_use(tiny, eager):
    agent = tiny.small_for("reinforce", tiny.Counter(), rollout_steps=4, n_envs=8)
    agent.train(tiny.Counter(), steps=8)
    assert agent.updates == 2
    agent.train(SyncVectorEnv([tiny.Counter] * 3, autoreset_mode="SameStep"), steps=12)
    assert agent.updates == 3


def test_schedules_follow_the_agents_own_steps(tiny):
    agent = tiny.small_for(
        "dqn", tiny.Still(), explore_steps=100, epsilon_end=0.2, lr=0.01, lr_halflife=50, train_every=2
    )
    assert agent.progress().epsilon == 1
    agent.train(tiny.Still(), steps=50)
    assert (agent.progress().epsilon, agent.learner.algorithm.optimizer.lr.item()) == pytest.approx((0.6, 0.005))
    assert agent.updates == (50 - 16) // 2
    agent.train(tiny.Still(), steps=1000)
    assert (agent.progress().epsilon, agent.learner.algorithm.optimizer.lr.item()) == pytest.approx((0.2, 0.001))
    agent.explore_again()
    assert agent.progress().epsilon == 1


def test_each_way_of_stopping(tiny):
    world = tiny.Still()
    agent = idle(tiny, world)
    assert (agent.train(world, target_return=5, every=10).stopped, agent.steps) == ("target", 100)
    assert (agent.train(world, steps=50, target_return=6).stopped, agent.steps) == ("steps", 150)
    history = agent.train(world, steps=10**9, every=100, callback=lambda progress: progress.steps >= 300)
    assert (history.stopped, history.steps, history.ends[-1]) == ("callback", 150, 300)
    assert agent.train(world, seconds=0.01).stopped == "seconds"


def test_metrics_go_to_csv_and_tensorboard(tiny, tmp_path):
    world, table = tiny.Still(), tmp_path / "logs" / "metrics.csv"
    agent = idle(tiny, world)
    agent.train(world, steps=20, every=10, csv=table, tensorboard=tmp_path / "board")
    agent.train(world, steps=10, every=10, csv=table)
    with table.open(newline="") as file:
        rows = [(row["steps"], row["mean_return"], row["loss"]) for row in csv.DictReader(file)]
    assert rows == [(steps, "5.0", "") for steps in ("10", "20", "30")]
    assert b"mean_return" in next((tmp_path / "board").iterdir()).read_bytes()
    table.write_text("name,age\n")
    with pytest.raises(UsageError, match="something other"):
        agent.train(world, steps=10, csv=table)
    assert table.read_text() == "name,age\n"


class Faulty(gymnasium.Wrapper):
    """At its eighth step, passes the answer through `fault`."""

    def __init__(self, env, fault):
        super().__init__(env)
        self.fault, self.numbers = fault, itertools.count(1)

    def step(self, action):
        answer = self.env.step(action)
        return self.fault(*answer) if next(self.numbers) == 8 else answer


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda obs, reward, *rest: (obs, np.nan, *rest), "reward is NaN or infinite: nan"),
        (lambda obs, reward, *rest: (obs, None, *rest), "one number, not None"),
        (lambda obs, *rest: (obs * np.inf, *rest), r"observation has a NaN or an infinity: obs\[0\] is inf"),
        (lambda obs, *rest: (np.zeros(2), *rest), r"shape \(2,\) where \(1,\)"),
        (lambda obs, reward, *rest: (obs, reward, False, {}), "terminated, truncated, info"),
        (lambda *answer: (*answer[:4], None), "info a dict"),
        (lambda obs, reward, done, *rest: (obs, done, -3.5, *rest), "true or false, not -3.5"),
        (lambda *answer: (*answer[:4], {"action_mask": np.zeros(2, bool)}), "no legal action"),
    ],
)
def test_a_bad_answer_names_its_step_and_changes_nothing(tiny, backend, fault, words):
    agent, clean = idle(tiny, tiny.Counter()), idle(tiny, tiny.Counter())
    clean.train(tiny.Counter(), steps=7)
    with pytest.raises(UsageError, match=f"At step 8: .*{words}"):
        agent.train(Faulty(tiny.Counter(), fault), steps=20)
    assert tiny.differences(agent, clean) == []


def test_a_simulators_nan_names_its_step(tiny, backend):
    agent = idle(tiny, tiny.Still())
    agent.train(tiny.Still(), steps=3)
    with pytest.raises(UsageError, match="At step 4: the reward"):
        agent.train(tiny.Still(pay=np.inf), steps=3)
    assert agent.steps == 3


@pytest.mark.parametrize(("error", "stopped"), [(ZeroDivisionError, "error"), (KeyboardInterrupt, "interrupt")])
def test_an_environment_that_raises_keeps_its_traceback_and_our_progress(tiny, eager, tmp_path, error, stopped):
    def explode(*answer):
        raise error

    env = Faulty(tiny.Counter(), explode)
    agent = idle(tiny, env)
    with pytest.raises(error) as caught:
        agent.train(env, steps=20, checkpoint=tmp_path / "agent")
    assert caught.traceback[-1].name == "explode"
    assert (agent.history.stopped, len(agent.history.returns)) == (stopped, 2)
    assert pocketrl.load(tmp_path / "agent").steps == 7
    agent.train(env, steps=3)
    assert moves(tiny, agent)[6:] == [(0, 1), (0, 1), (1, 2), (2, 3)]


def test_ctrl_c_in_a_compiled_loop_resumes_exactly(tiny, tmp_path):
    agent, whole = (tiny.small_for("dqn", "cartpole", n_envs=3) for _ in range(2))
    interrupt = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        agent.train(steps=10**9, checkpoint=tmp_path / "agent", callback=lambda p: p.steps < 1500 and interrupt.start())
    resumed = pocketrl.load(tmp_path / "agent")
    resumed.train(steps=30)
    whole.train(steps=resumed.steps)
    assert agent.history.stopped == "interrupt"
    assert tiny.differences(resumed, whole) == []


def test_divergence_stops_the_run_and_spares_the_file(tiny, name, world, tmp_path):
    agent, path = tiny.small_for(name, world, n_envs=3), tmp_path / "agent"
    agent.train(steps=100, checkpoint=path)
    good = path.read_bytes()
    agent.configure(lr=1e30)
    with pytest.raises(Diverged, match=r"At step \d+: training diverged"):
        agent.train(steps=900, checkpoint=path)
    assert path.read_bytes() == good


@pytest.mark.parametrize("age", [2**24 - 50, 2**32 - 50])
@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_counters_stay_exact_at_great_age(tiny, name, age):
    agent = tiny.small_for(name, tiny.Delayed(), **({"buffer_size": 64} if name == "dqn" else {}))
    agent.train(tiny.Delayed(), steps=96)
    for count in (
        agent.learner.algorithm.steps,
        agent.learner.algorithm.updates,
        agent.learner.experience.count if name == "dqn" else agent.learner.experience.first,
    ):
        count.assign(count + age)
    updates = agent.updates
    agent.train(tiny.Delayed(), steps=127)
    assert (agent.steps, agent.updates - updates) == (age + 223, 127 if name == "dqn" else 12)
    ends, starts = linked_moves(tiny, agent)
    assert ends == starts != []


def test_environments_by_name(tmp_path, monkeypatch):
    (tmp_path / "my_pole.py").write_text("from pocketenvs import CartPole\n\nclass Pole(CartPole): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    agent = pocketrl.make_agent("my_pole:Pole", env_args={"length": 1.0})
    assert (type(agent), agent.env_name, agent.env_args) == (DQN, "my_pole:Pole", {"length": 1.0})
    for wrong, words in [
        ("my_pole:Pol", "'Pole'"),
        ("no_pole:Pole", "no module"),
        ("snak", "'snake'"),
        (gymnasium.Env(), "no obs"),
    ]:
        with pytest.raises(UsageError, match=words):
            pocketrl.make_agent(wrong)


def test_an_agent_is_chosen_to_fit(tiny):
    wide = tiny.Bandit(tiny.ONE, spaces.MultiDiscrete([2, 2]), [], None)
    chosen = [pocketrl.make_agent(env).name for env in ("cartpole", "CartPole-v1", "Pendulum-v1", wide)]
    assert chosen == ["reinforce", "dqn", "sac", "ppo"]
    with pytest.raises(UsageError, match="Did you mean 'ppo'"):
        pocketrl.make_agent("cartpole", "poo")


def test_only_an_environment_that_its_name_can_remake_is_remembered():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=7)
    agent = DQN.for_env(env)
    assert (agent.env_name, agent.env_args) == ("FrozenLake-v1", {"is_slippery": False, "max_episode_steps": 7})
    assert DQN.for_env(gymnasium.wrappers.TransformReward(env, abs)).env_name is None


def test_each_environments_own_info_is_taken_from_a_vectors(tiny, eager):
    makers = [lambda: tiny.Counter(2), lambda: tiny.Counter(3)]
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(SyncVectorEnv(makers))
    infos = idle(tiny, envs).evaluate(envs, episodes=2).infos
    assert [(info["count"], info["episode"]["l"]) for info in infos] == [(2, 2), (3, 3)]

"""A game that owns its loop."""

import copy
import gc
import itertools
import multiprocessing
import runpy
import weakref
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from pocketrl import UsageError
from pocketrl.loops import game

ZERO = np.zeros(1, np.float32)
LINE = spaces.Box(0, 1000, (1,))


def play(agent, steps, start=0):
    for step in range(start, start + steps):
        action = agent.act([step % 7])
        agent.observe([step % 7], action, float(np.sum(action)), [step % 7 + 1], terminated=step % 7 == 6)


def test_act_and_observe_learn(tiny, name):
    agent = tiny.small(name, LINE, lr=1e-2, gamma=0.5)
    agent.compile()
    play(agent, 1400)
    assert (agent.steps, agent.episodes) == (1400, 200)
    assert all(agent.policy([place]) > 0.5 for place in range(7))


def test_five_characters_never_chain_their_returns(tiny, backend):
    agent = tiny.small("dqn", LINE, spaces.Discrete(1), warmup=1000, gamma=1.0, n_step=5, normalize=False)
    lives = [agent.episode() for _ in range(5)]
    for frame, (number, life) in itertools.product(range(10), enumerate(lives)):
        if number <= frame <= 2 * number:  # character n is born at frame n, and decides n + 1 times
            life.act([number])
            life.reward(10**number / 2)
            life.reward(10**number / 2)
        elif frame == 2 * number + 1:
            life.end() if number % 2 else life.truncate([number])
    assert agent.learner.recent_returns.tolist()[:5] == [1, 20, 300, 4000, 50_000]
    agent.configure(batch_size=500)
    batch = agent.learner.algorithm.next_batch()
    found = set(zip(batch.obs.numpy()[:, 0], batch.reward.tolist(), batch.discount.tolist(), strict=True))
    assert found == {(n, count * 10**n, 1 - n % 2) for n in range(5) for count in range(1, n + 2)}


def test_a_jump_in_observations_cuts_the_trace(tiny, backend):
    agent = tiny.small("dqn", LINE, n_step=1)
    for place in (0, 1, 7, 8):
        agent.observe([place], 0, 1, [place + 1])
    assert tiny.stored(agent, "link").tolist() == [2, 0, 4, 0]


def test_a_game_may_update_one_array_in_place(tiny, eager):
    agent, place = tiny.small("dqn", LINE), np.zeros(1)
    for _ in range(3):
        action = agent.act(place)
        place += 1
        agent.observe(place, action, 0, place)
    assert tiny.stored(agent, "obs").tolist() == [[0], [1], [2]]
    assert tiny.stored(agent, "next_obs").tolist() == [[1], [2], [3]]


def test_n_step_returns_stop_before_an_exploring_move(tiny, eager):
    agent = tiny.small("dqn", LINE, n_step=3)
    agent.network.layers[-1].bias.assign([100, 0])
    for place, action in enumerate([1, 0, 1, 0]):
        agent.observe([place], action, 1, [place + 1])
    assert tiny.stored(agent, "link").tolist() == [2, 0, 4, 0]


@pytest.mark.parametrize("prioritized", [False, True])
def test_exploring_again_leaves_nothing_of_the_old_world_to_replay(tiny, eager, prioritized):
    agent = tiny.small("dqn", LINE, prioritized=prioritized, auto_update=False, normalize=False)
    play(agent, 20)
    agent.explore_again()
    agent.observe([500], 0, 1, [501])
    assert agent.update() == 0
    assert set(agent.learner.algorithm.next_batch().obs.numpy()[:, 0]) == {500}


def test_an_overflowing_network_gives_an_error_rather_than_a_nan_action(tiny):
    agent = tiny.small("ppo", LINE, spaces.Box(-1, 1, (1,)), normalize=False, activation="relu", keep_best=False)
    agent.network.layers[0].weight.assign(100)
    with pytest.raises(UsageError, match="overflows"):
        agent.policy([3e38])


def test_an_episode_can_end_before_it_decides_and_not_after_it_ends(tiny, eager):
    agent = tiny.small("dqn")
    life = agent.episode()
    life.reward(1)
    life.end()
    assert agent.steps == 0
    for call in (lambda: life.act(ZERO), lambda: life.reward(1), life.end):
        with pytest.raises(UsageError, match="has ended"):
            call()


def test_a_life_survives_a_bad_observation(tiny, eager):
    agent = tiny.small("dqn")
    life = agent.episode()
    life.act(ZERO)
    life.reward(3)
    for call in (lambda: life.act([np.nan]), lambda: life.reward(np.inf), lambda: life.act(ZERO, mask=[0, 0])):
        with pytest.raises(UsageError, match="At step 1"):
            call()
    life.end()
    assert tiny.stored(agent, "reward").tolist() == [3]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"reward": np.nan}, "finite, not nan"),
        ({"reward": [1, 2]}, "one number"),
        ({"obs": 4}, "outside its space.*10 to 13: obs is 4"),
        ({"obs": 10.5}, "whole numbers"),
        ({"obs": (10, {})}, r"obs, info = env.reset\(\)"),
        ({"next_obs": np.inf}, "next observation has a NaN"),
        ({"next_obs": [10]}, r"shape \(1,\)"),
        ({"action": 2}, r"outside Discrete\(3, start=-1\): 2"),
        ({"action": 0.5}, "doesn't fit"),
        ({"terminated": -3.5}, "true or false"),
        ({"mask": [1, 1, 1]}, "pass next_mask"),
        ({"mask": [1, 0, 1], "next_mask": [1, 1, 1]}, "forbids"),
        ({"next_mask": [0, 0, 0], "truncated": True}, "no legal action"),
    ],
    ids=str,
)
def test_bad_input_names_its_step_and_changes_nothing(tiny, backend, change, words):
    agent = tiny.small("dqn", spaces.Discrete(4, start=10), spaces.Discrete(3, start=-1), buffer_size=8)
    good = {"obs": 10, "action": 0, "reward": 1.0, "next_obs": 11}
    agent.observe(**good, terminated=True, mask=[1, 1, 1], next_mask=[0, 0, 0])
    before = tiny.state(agent)
    with pytest.raises(UsageError, match=f"At step 2: .*{words}"):
        agent.observe(**good | change)
    assert tiny.differences(before, agent) == []


def test_updates_put_off_to_a_budget_are_the_same_updates(tiny, name, monkeypatch):
    at_once, in_frames = (tiny.small(name, LINE, auto_update=False) for _ in range(2))
    for agent in (at_once, in_frames):
        play(agent, 32)
    owed = at_once.update()
    assert (owed, in_frames.updates) == ({"ppo": 4, "reinforce": 1, "stream": 32}.get(name, 16), 0)
    clock = itertools.count(step=0.001)
    monkeypatch.setattr(game, "perf_counter", lambda: next(clock))  # each native call takes a millisecond
    assert [in_frames.update(budget_ms=1) for _ in range(owed + 1)] == [1] * owed + [0]
    assert tiny.differences(at_once, in_frames) == []


def test_a_copy_goes_on_alike_and_apart(tiny, name):
    agent = tiny.small(name, LINE)
    play(agent, 45)
    twin, before = copy.deepcopy(agent), tiny.state(agent)
    play(twin, 60, start=45)
    assert tiny.differences(before, agent) == []
    play(agent, 60, start=45)
    assert tiny.differences(agent, twin) == []


def test_configure_turns_dials_without_compiling(tiny):
    agent = tiny.small("dqn", LINE)
    play(agent, 20)
    weights = agent.network.layers[0].weight.numpy()
    program = agent._game.programs["explore"]
    agent.configure(lr=0, epsilon_end=0, explore_steps=0)
    play(agent, 20)
    assert agent._game.programs["explore"] is program
    assert np.array_equal(agent.network.layers[0].weight.numpy(), weights)
    assert len({agent.act(ZERO) for _ in range(50)}) == 1


def test_configure_changes_sizes_and_refuses_the_networks_form(tiny, eager):
    agent = tiny.small("dqn", LINE)
    play(agent, 20)
    agent.configure(batch_size=4)
    assert (len(agent.learner.algorithm.next_batch().reward), len(tiny.stored(agent, "obs"))) == (4, 20)
    with pytest.raises(UsageError, match="hidden can't change"):
        agent.configure(lr=0.5, hidden=(8,))
    assert agent.settings.lr != 0.5


def test_a_rebuilt_agent_has_the_same_policy_and_an_empty_memory(tiny, eager):
    agent = tiny.small("dqn", LINE)
    play(agent, 20)
    small = agent.rebuilt(buffer_size=8, n_step=1)
    assert np.array_equal(small.scores(ZERO), agent.scores(ZERO))
    play(small, 3, start=20)
    assert (small.steps, tiny.stored(small, "link").tolist()) == (23, [0, 3, 0])


def test_looking_inside_agrees_with_scores(tiny, eager):
    agent = tiny.small("dqn", LINE)
    play(agent, 30)
    scores = np.stack([agent.scores([place]) for place in (1, 2)])
    assert agent.batch_scores([[1], [2]]) == pytest.approx(scores, abs=1e-6)
    assert agent.values([[1], [2]]) == pytest.approx(scores.max(axis=1), abs=1e-6)
    assert [layer.shape for layer in agent.activations([1])] == [(1,), (16,), (2,)]


def test_agents_in_threads_learn_as_they_do_alone(tiny):
    def trained(seed):
        agent = tiny.small_for("dqn", "cartpole", seed=seed % 2, n_envs=3)
        agent.train(steps=2000)
        return agent

    with ThreadPoolExecutor(3) as pool:
        first, other, again = pool.map(trained, range(3))
    assert tiny.differences(first, again) == []
    assert tiny.differences(first, other) != []


def test_threads_may_share_one_policy(tiny):
    agent = tiny.small("sac", LINE, normalize=False)
    expected = [agent.policy([place]).item() for place in range(300)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: [agent.policy([place]).item() for place in range(300)], range(8))
    assert all(actions == expected for actions in found)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_an_agent_can_be_sent_to_another_process(tiny, method):
    agent = tiny.small_for("dqn", "cartpole", n_envs=3)
    agent.train(steps=300)
    with multiprocessing.get_context(method).Pool(1) as pool:
        history = pool.apply(methodcaller("train", steps=300), (agent,))
    assert history.returns.tolist() == agent.train(steps=300).returns.tolist()


def test_a_dropped_agent_is_freed(tiny):
    agent = tiny.small_for("dqn", "cartpole", n_envs=3)
    agent.train(steps=100)
    memory = weakref.ref(agent._learner.experience["obs"].data)
    del agent
    gc.collect()
    assert memory() is None


def test_tic_tac_toe_by_self_play_cannot_be_beaten():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tictactoe.py"))
    agent = example["learn"]()

    def winners(board, seat):
        """Of every game that any opponent could play against the agent in `seat`."""
        if board.over:
            yield board.winner
        else:
            ours = board.turn == seat
            for cell in [agent.policy(board.view(), mask=board.free())] if ours else np.flatnonzero(board.free()):
                (after := copy.deepcopy(board)).play(cell)
                yield from winners(after, seat)

    assert all(1 - seat not in winners(example["Board"](), seat) for seat in (0, 1))
    assert example["against_random"](agent, games=200)["won"] > 160


def test_arrays_updated_in_place_survive_other_calls_and_other_characters(tiny, eager):
    agent, places, mask = tiny.small("dqn", LINE), [np.zeros(1), np.full(1, 10.0)], np.array([True, False])
    actions = [agent.act(place, mask) for place in places]
    mask[:] = ~mask
    for place, action in zip(places, actions, strict=True):
        place += 1
        agent.scores(place), agent.policy(place)
        agent.observe(place, action, 0, place, mask=mask, next_mask=mask)
    assert tiny.stored(agent, "obs").tolist() == [[0], [10]]


def test_a_real_time_game_still_reports_whole_episodes(tiny, eager):
    agent = tiny.small("dqn", LINE)
    for place in range(5):
        agent.observe([place + 0.01], 0, 2, [place + 1], terminated=place == 4)
    assert agent.progress().mean_return == 10


def test_a_row_of_a_table_changed_in_place_and_a_move_that_the_agent_did_not_choose(tiny, eager):
    agent, table = tiny.small("dqn", spaces.Box(0, 9, (1,))), np.zeros((2, 1), np.float32)
    agent.act(table[0])
    for ended in (False, True):
        table += 1
        agent.observe(table[0], 0, 0, table[0], terminated=ended)
    assert tiny.stored(agent, "obs").tolist() == [[0], [1]]
    with pytest.raises(UsageError, match="changed in place before the agent saw it"):
        agent.observe(table[0], 0, 0, table[0])

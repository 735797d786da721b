import copy
import math
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketautograd import arange, full, stack, where, zeros
from pocketenvs import Simulator, to_pettingzoo
from pocketrl import CheckpointError, UsageError, make_agent
from pocketrl.files import checkpoint

from .conftest import SMALL, differences, stored

ROOT = Path(__file__).parents[2]


def in_pettingzoo(world):
    pytest.importorskip("pettingzoo")
    return to_pettingzoo(world)


class Count(Simulator):
    """Five moves. Seat s sees 10 s + the moves so far, and move m pays it (1 + m) times 10 ** s."""

    seats, observation_space, action_space = 2, spaces.Box(0, 20, (1,)), spaces.Discrete(2)

    def __init__(self, order=(0, 1, 1, 0, 1), cut=False):
        self.order, self.max_steps = order and np.array([*order, 0]), 5 if cut else None

    def reset(self, rng, n):
        return {"moves": zeros(n, np.int64)}

    def turn(self, state):
        return None if self.order is None else (state["moves"].unsqueeze(1) == arange(6)).astype(np.int64) @ self.order

    def step(self, state, action, rng):
        moves = state["moves"] + 1
        return {"moves": moves}, moves.unsqueeze(1) * np.array([1, 10]), moves == (6 if self.max_steps else 5)

    def observe(self, state, rng):
        return (state["moves"].unsqueeze(1) + np.array([0, 10])).unsqueeze(2)


class Matrix(Simulator):
    """One simultaneous move, paid by a table."""

    seats, observation_space = 2, spaces.Discrete(1)

    def __init__(self, payoffs):
        self.payoffs, self.action_space = np.array(payoffs, np.float32), spaces.Discrete(len(payoffs))

    def reset(self, rng, n):
        return {"x": zeros((n, 2), np.int64)}

    def step(self, state, action, rng):
        chosen = [(action[:, seat : seat + 1] == arange(len(self.payoffs))).astype(np.float32) for seat in (0, 1)]
        rewards = [(own @ self.payoffs * other).sum(axis=1) for own, other in (chosen, chosen[::-1])]
        return state, stack(rewards, axis=1), full(len(action), True)

    def observe(self, state, rng):
        return state["x"]


class Nim(Simulator):
    """Take 1 to 3 of the stones; whoever takes the last wins. From a multiple of 4, the mover loses."""

    seats, observation_space, action_space = 2, spaces.Discrete(16), spaces.Discrete(3, start=1)

    def reset(self, rng, n):
        return {"stones": rng.integers(7, n) + 9, "mover": zeros(n, np.int64)}

    def turn(self, state):
        return state["mover"]

    def step(self, state, action, rng):
        stones = state["stones"] - action
        reward = where(state["mover"].unsqueeze(1) == arange(2), 1.0, -1.0) * (stones == 0).unsqueeze(1)
        return {"stones": stones, "mover": 1 - state["mover"]}, reward, stones == 0

    def observe(self, state, rng):
        return stack([state["stones"]] * 2, axis=1)

    def mask(self, state):
        return (arange(1, 4) <= state["stones"].reshape(-1, 1, 1)) & (state["mover"].reshape(-1, 1, 1) == [[0], [1]])


class Tug(Simulator):
    """Three seats pull for three steps, each by a Box action. Each is paid for pulling harder than the mean."""

    seats, max_steps = 3, 3
    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, rng, n):
        return {"pull": zeros((n, 3, 1))}

    def step(self, state, action, rng):
        return {"pull": action}, (action - action.mean(axis=1, keepdims=True))[..., 0], full(len(action), False)

    def observe(self, state, rng):
        return state["pull"]


def perfect_nim(obs, mask):
    return int(obs) % 4 or 1


def transitions(agent):
    """The observation, the reward and, unless the episode terminated, the next observation of each."""
    columns = (stored(agent, name).ravel().tolist() for name in ("obs", "reward", "next_obs", "terminated"))
    return [(obs, reward, None if over else following) for obs, reward, following, over in zip(*columns, strict=True)]


@pytest.fixture(scope="module")
def nim():
    agent = make_agent(Nim(), hidden=(32,), n_envs=16, lr=3e-3)
    agent.train(steps=120_000)
    return agent


@pytest.mark.parametrize("face", [lambda world: world, in_pettingzoo])
@pytest.mark.parametrize("cut", [False, True])
def test_a_transition_runs_from_a_seats_move_to_its_next(face, cut):
    agent = make_agent(face(Count(cut=cut)), "dqn", hidden=(4,), competitive=False)
    history = agent.train(steps=5)
    first = [(0, 1 + 2 + 3, 3), (3, 4 + 5, 5 if cut else None)]
    second = [(11, 20, 12), (12, 30 + 40, 14), (14, 50, 15 if cut else None)]
    found = transitions(agent)
    assert sorted(found) == first + second
    following = {found[row][0]: found[link - 1][0] for row, link in enumerate(stored(agent, "link")) if link}
    assert following == {0: 3, 11: 12, 12: 14}
    assert sorted(zip(history.returns, history.lengths, strict=True)) == [(15, 2), (150, 3)]


@pytest.mark.parametrize("face", [lambda world: world, in_pettingzoo])
def test_seats_that_move_at_once(face):
    agent = make_agent(face(Count(order=None)), "dqn", hidden=(4,), competitive=False)
    agent.train(steps=10)
    expected = [(10 * s + m, (1 + m) * 10**s, 10 * s + m + 1 if m < 4 else None) for s in (0, 1) for m in range(5)]
    assert sorted(transitions(agent)) == expected


@pytest.mark.parametrize("face", [lambda world: world, in_pettingzoo])
def test_a_rivals_moves_teach_nothing(face):
    agent = make_agent(face(Count()), "dqn", hidden=(4,), competitive=True, pool_share=1.0)
    history = agent.train(steps=300)
    games = int(agent._matches.pool.rated)
    assert abs(len(history.returns) - games) <= 2
    assert set(history.returns) == {15, 150}
    assert agent.steps - history.lengths.sum() in (0, 1, 2)


def test_self_play_finds_the_winning_moves(nim):
    assert [nim.policy(stones, np.arange(1, 4) <= stones) for stones in range(1, 16) if stones % 4] == [1, 2, 3] * 4
    result = nim.evaluate(opponent=perfect_nim, episodes=200)
    assert [info["seat"] for info in result.infos] == [0, 1] * 100
    assert result.outcomes[::2].mean() == pytest.approx(6 / 7, abs=0.1)  # all but 12 stones win for the first mover
    assert result.score == pytest.approx(0.5, abs=0.06)
    assert result.mean == pytest.approx(2 * result.score - 1)


def test_three_wins_in_four_against_random_play_are_191_points():
    agent = pocketrl.DQN(Nim.observation_space, Nim.action_space, competitive=True, pool_share=1.0)
    for game in range(401):
        for life in agent.match():
            life.reward(life.learns * (1 if game % 4 else -1))
            life.end()
    assert agent.progress().rating == agent.rating == pytest.approx(400 * math.log10(3), abs=2)


def test_levels_rise_and_keep_their_ratings_in_a_file(nim, tmp_path):
    easy, medium, hard = nim.levels(3)
    assert 0 < easy.rating < medium.rating < hard.rating == nim.rating
    assert easy.steps < medium.steps < hard.steps
    assert np.array_equal(hard.scores(7), nim.scores(7))
    scores = [level.evaluate(episodes=400, temperature=1).score for level in (easy, medium, hard)]
    assert 0.5 < scores[0] < scores[1] < scores[2]
    easy.save(tmp_path / "easy", policy_only=True)
    loaded = pocketrl.load(tmp_path / "easy")
    assert (loaded.rating, loaded.scores(7).tolist()) == (easy.rating, easy.scores(7).tolist())
    with pytest.raises(UsageError, match="99 levels need 98"):
        nim.levels(99)


def test_a_full_pool_keeps_snapshots_of_every_age(nim):
    steps = np.sort(nim._matches.pool.steps.numpy())
    assert len(set(steps)) == 17
    assert steps[1] < 10_000 < 100_000 < steps[-1]
    assert np.diff(steps).max() < 25_000


def test_a_mixed_equilibrium_is_found_and_kept():
    # Paper pays double against rock, so at the equilibrium, half of all moves are scissors.
    agent = make_agent(Matrix([[0, -2, 1], [2, 0, -1], [-1, 1, 0]]), n_envs=32, hidden=(32,))
    agent.train(steps=200_000)
    for _ in range(5):
        agent.train(steps=20_000)
        assert agent.scores(0) == pytest.approx([0.25, 0.25, 0.5], abs=0.11)
        assert agent.scores(0)[2] > 0.42


def test_seats_that_cooperate_get_no_pool_and_are_evaluated_together():
    agent = make_agent(Matrix([[0, 0, 0], [0, 1, 0], [0, 0, 0]]), n_envs=8, hidden=(8,), lr=0.01)
    agent.train(steps=20_000)
    assert (agent.cooperates, agent.rating, agent.episodes) == (True, None, agent.steps)
    assert agent.evaluate().mean == 1
    assert agent.evaluate(opponent="random").mean == pytest.approx(1 / 3, abs=0.15)
    with pytest.raises(UsageError, match="no rating"):
        agent.levels()


@pytest.mark.parametrize(
    ("world", "name", "settings"),
    [(Nim, "dqn", {"frames": 2, "n_envs": 40}), (Nim, "ppo", {"recurrent": True, "n_envs": 4}), (Tug, "sac", {})],
)
def test_a_saved_run_resumes_exactly_with_its_pool(world, name, settings, tmp_path):
    whole = make_agent(world(), name, **{**SMALL[name], "hidden": (8,), **settings})
    parts = copy.deepcopy(whole)
    whole.train(steps=6000, every=6000)
    parts.train(steps=3000, every=77)
    parts.save(tmp_path / "half")
    parts = pocketrl.load(tmp_path / "half")
    parts.train(world(), steps=3000)
    assert int(whole._matches.pool.count) > 1
    assert differences(whole, parts) == []


@pytest.mark.parametrize(("name", "value"), [("count", 99), ("count", 2), ("points", 1e9), ("rating", [1, 2])])
def test_a_forged_pool_is_refused(nim, tmp_path, name, value):
    header, arrays = nim._snapshot(False)
    old = arrays[f"pool.{name}"]
    forged = np.array(value, old.dtype) + np.zeros_like(old)
    checkpoint.write(tmp_path / "forged", type(nim._snapshot(True))(header, arrays | {f"pool.{name}": forged}))
    with pytest.raises(CheckpointError, match="malformed"):
        pocketrl.load(tmp_path / "forged")


def test_an_agent_made_from_spaces_takes_the_defaults_of_self_play_but_keeps_what_was_chosen():
    agent = pocketrl.PPO(Nim.observation_space, Nim.action_space, epochs=10)
    agent.configure(gae_lambda=0.95)
    agent = copy.deepcopy(agent)
    agent.match()
    assert (agent.settings.clip, agent.settings.epochs, agent.settings.gae_lambda) == (0.05, 10, 0.95)


def test_matches_that_are_open_at_once_are_scored_apart():
    agent = pocketrl.DQN(Nim.observation_space, Nim.action_space, competitive=True, pool_share=1.0)
    won, lost, drawn = (sorted(agent.match(3), key=lambda life: not life.learns) for _ in range(3))
    for lives, reward in ((lost, -1), (won, 2), (drawn, 0)):
        assert [life.learns for life in lives] == [True, False, False]
        assert [life.act(1, mask=[1, 0, 0]) for life in lives] == [1, 1, 1]
        lives[0].reward(reward)
    for life in (*won, *drawn, *lost[:2]):
        life.end()
    pool = agent._matches.pool
    assert (pool.games.data[0], pool.points.data[0], agent.steps) == (2, 1.5, 3)


def test_games_that_repeat_are_reported_and_an_opening_varies_them():
    agent, other = (make_agent("connect4", seed=seed) for seed in (0, 1))
    assert "only 2 different games" in repr(agent.evaluate(opponent=other, episodes=20))
    varied = agent.evaluate(opponent=other, episodes=20, opening=1)
    assert (varied.repeated, len(set(varied.lengths)) > 2) == (None, True)


def test_a_game_that_is_lost_before_the_first_move_counts():
    class LastStone(Nim):
        def reset(self, rng, n):
            return {"stones": full(n, 1, np.int64), "mover": zeros(n, np.int64)}

    result = make_agent(LastStone()).evaluate(episodes=10)
    assert (result.returns.tolist(), result.score) == ([1, -1] * 5, 0.5)


def played(pay, seats, games):
    """An agent that never learns, after matches whose lengths and returns are drawn by `pay`."""
    agent = pocketrl.DQN(Nim.observation_space, Nim.action_space, hidden=(2,), auto_update=False, pool_share=0.5)
    rng = np.random.default_rng(0)
    for _ in range(games):
        length, returns = pay(rng)
        for life, reward in zip(agent.match(seats), returns, strict=True):
            for _ in range(length):
                life.act(0)
            life.reward(reward)
            life.end()
    return agent


@pytest.mark.parametrize(
    ("seats", "pay"),
    [
        (3, lambda rng: (1, rng.permutation([1, -1, -1]))),
        (4, lambda rng: (1, rng.choice([1, -1]) * np.array([1, 1, 1, -1]))),
        (3, lambda rng: (1, rng.choice([1, -1]) * np.array([0, 1, -1]))),
        (2, lambda rng: (length := rng.integers(1, 9), rng.permutation([1, -1]) - 5 * length)),
    ],
    ids=["one winner", "three against one", "a bystander", "a cost for each step"],
)
def test_opponents_are_noticed_and_equals_are_rated_alike(seats, pay):
    agent = played(pay, seats, 700)
    assert not agent.cooperates
    assert agent.rating == pytest.approx(0, abs=70)


@pytest.mark.parametrize(
    "pay", [lambda rng: (1, rng.normal(size=3)), lambda rng: (length := rng.integers(1, 4), [0.1 * length] * 3)]
)
def test_seats_whose_returns_are_unrelated_or_shared_cooperate(pay):
    agent = played(pay, 3, 300)
    assert (agent.cooperates, agent.rating) == (True, None)


def test_mistakes_are_named(nim):
    with pytest.raises(UsageError, match=r"opponent in seat . played 0"):
        make_agent("connect4").evaluate(opponent=lambda obs, mask: 0, opening=3)
    with pytest.raises(UsageError, match="An opponent is an agent"):
        nim.evaluate(opponent="minimax")
    with pytest.raises(UsageError, match="has one player"):
        make_agent("cartpole").evaluate(opponent="random")
    with pytest.raises(UsageError, match="for another game"):
        nim.evaluate(opponent=make_agent("connect4"))
    with pytest.raises(UsageError, match="turn must return a seat from 0 to 1"):
        make_agent(Count(order=(0, 2, 1, 1, 1))).train(steps=10)
    uneven = in_pettingzoo(Nim())
    uneven.action_spaces["player_1"] = spaces.Discrete(9)
    with pytest.raises(UsageError, match=r"actions of player_0 are Discrete.3.*player_1 Discrete.9"):
        make_agent(uneven)
    with pytest.raises(UsageError, match="an action for each of the board's 42"):
        make_agent("connect4", places="cells")


def test_pettingzoos_tic_tac_toe_trains_as_it_is_and_goes_on_after_an_evaluation():
    agent = make_agent(pytest.importorskip("pettingzoo").make("aec", "classic/tictactoe-v3"), "dqn", explore_steps=2000)
    history = agent.train(steps=6000, evaluate_every=2000, evaluate_episodes=10)
    assert set(history.returns) == {-1, 0, 1}
    assert history.lengths.min() == 2  # an illegal move would end a game sooner
    assert agent.evaluate("classic/tictactoe-v3").score > 0.75


@pytest.mark.slow
def test_the_arena_learns_to_beat_a_bot_that_it_has_never_met():
    arena = runpy.run_path(str(ROOT / "examples" / "arena.py"))
    agent = arena["new_agent"]()
    assert arena["score_against_bot"](agent, 20) < 0.2
    arena["self_play"](agent, 120_000, random.Random(0))
    assert arena["score_against_bot"](agent, 50) > 0.4


def test_spelling_out_a_default_keeps_the_defaults_of_self_play():
    usual = make_agent(Count()).settings
    assert (usual.hidden, usual.batch_size) == ((128, 128), 256)
    agent = make_agent(Count(), network=None, recurrent=False)
    agent._suit_self_play()
    assert agent.settings == usual
    assert make_agent(Count(), recurrent=True).settings.batch_size == 512


def test_a_huge_network_for_places_is_refused():
    with pytest.raises(UsageError, match="parameters, and the limit is"):
        make_agent("connect4", hidden=(100_000, 100_000))


def test_in_a_competitive_game_the_rating_picks_the_best_and_a_target_return_is_refused(monkeypatch):
    agent = make_agent(Matrix([[0, -1], [1, 0]]), hidden=(8,), n_envs=16)
    monkeypatch.setattr(agent._matches, "rating", lambda: -abs(agent.steps - 2000))
    history = agent.train(steps=4000, evaluate_every=1000)
    assert history.best.steps // 1000 == 2 and history.evaluations[-1][1] >= history.best.evaluation.mean
    with pytest.raises(UsageError, match="target_return can't tell when to stop"):
        agent.train(target_return=5)

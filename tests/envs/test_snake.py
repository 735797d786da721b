import numpy as np
import pytest

from pocketautograd import zeros
from pocketenvs import Runner, SimulatorEnv, SimulatorVectorEnv, Snake

STRAIGHT, LEFT, RIGHT = range(3)
WAYS = [(-1, 0), (0, 1), (1, 0), (0, -1)]


def laid_out(size, tail_to_head, food, view="classic"):
    env = SimulatorEnv(Snake(size, view))
    env.reset(seed=0)
    body = np.zeros((size, size), int)
    body[tuple(zip(*tail_to_head, strict=True))] = range(1, len(tail_to_head) + 1)
    (neck_row, neck_column), (row, column) = tail_to_head[-2:]
    heading = WAYS.index((row - neck_row, column - neck_column))
    values = {"body": body.ravel(), "head": row * size + column, "heading": heading, "length": len(tail_to_head)}
    for name, value in (values | {"food": food[0] * size + food[1]}).items():
        env.runner.state[name].assign(value)
    env.runner.refresh()
    return env


def test_the_classic_features():
    env = laid_out(5, [(2, 1), (1, 1), (1, 2), (1, 3), (0, 3), (0, 2)], food=(4, 4))
    danger, heading, food = [0, 1, 1], [0, 0, 0, 1], [0, 1, 1, 0]
    assert env.runner.obs.tolist() == [danger + heading + food]


def test_the_board_is_turned_so_that_the_snake_heads_up():
    planes = laid_out(4, [(2, 0), (1, 0), (1, 1), (1, 2)], food=(0, 3), view="board").runner.obs.numpy()[0]
    head, food, body, time = planes.transpose(2, 0, 1)
    assert (np.argwhere(head).tolist(), np.argwhere(food).tolist()) == ([[1, 1]], [[0, 0]])
    assert (16 * time).tolist() == [[0, 0, 0, 0], [0, 4, 0, 0], [0, 3, 0, 0], [0, 2, 1, 0]]
    assert np.array_equal(body, time > 0)


def test_eating_grows_and_a_wall_kills(backend):
    env = laid_out(5, [(2, 1), (2, 2), (2, 3)], food=(2, 4))
    assert env.step(STRAIGHT)[1:] == (1, False, False, {"score": 1})
    assert env.runner.state["body"].numpy().reshape(5, 5)[2].tolist() == [0, 1, 2, 3, 4]
    assert env.step(STRAIGHT)[1:] == (-1, True, False, {"score": 1})


def test_biting_itself_kills(backend):
    env = laid_out(5, [(1, 0), (1, 1), (1, 2), (2, 2), (2, 1)], food=(4, 4))
    assert env.step(RIGHT)[1:3] == (-1, True)


def test_a_snake_of_four_circles_a_block_until_hunger_truncates_it(backend):
    env = laid_out(5, [(1, 1), (1, 2), (2, 2), (2, 1)], food=(4, 4))
    steps = [env.step(RIGHT) for _ in range(50)]
    assert not any(obs[RIGHT] or reward or terminated for obs, reward, terminated, *_ in steps)
    assert [truncated for *_, truncated, _ in steps] == [False] * 49 + [True]


@pytest.mark.parametrize("view", ["classic", "room"])
def test_filling_the_board_wins_and_food_lands_only_on_free_cells(view, backend):
    tour = [8, 12, 13, 9, 10, 14, 15, 11, 7, 3, 2, 6, 5, 1, 0, 4]
    env = laid_out(4, [(0, 0), (1, 0), (2, 0)], food=(3, 3), view=view)
    state, terminated = env.runner.state, False
    while not terminated:
        assert state["body"].numpy()[0, state["food"].item()] == 0
        head = state["head"].item()
        way = [-4, 1, 4, -1].index(tour[(tour.index(head) + 1) % 16] - head)
        obs, reward, terminated, truncated, info = env.step(
            {0: STRAIGHT, 3: LEFT, 1: RIGHT}[(way - state["heading"].item()) % 4]
        )
        assert not truncated
    assert (reward, info["score"], state["food"].item()) == (1, 13, -1)
    assert env.observation_space.contains(obs)


def room_by_search(body, head, heading, food):
    """The nine room features, by a plain search."""
    size, features = len(body), []
    for turn in (0, 3, 1):
        down, right = WAYS[(heading + turn) % 4]
        cell = head[0] + down, head[1] + right
        closer = abs(cell[0] - food[0]) + abs(cell[1] - food[1]) < abs(head[0] - food[0]) + abs(head[1] - food[1])
        after = body if cell == food else np.maximum(body - 1, 0)
        free = {(r, c) for r in range(size) for c in range(size) if after[r, c] == 0}
        if cell not in free:
            features.append((0, 0, closer))
            continue
        seen, frontier, touched = {cell}, [cell], set()
        for row, column in frontier:
            around = {(row + dr, column + dc) for dr, dc in WAYS}
            touched |= around
            frontier += around & free - seen
            seen |= around & free
        features.append(((len(seen) - 1) / max(len(free) - 1, 1), tuple(np.argwhere(after == 1)[0]) in touched, closer))
    return np.transpose(features).ravel()


def most_room(obs):
    """Take the move that leaves most room, a reachable tail counting as unlimited; break ties towards the food."""
    danger, room, tail, closer = obs[:, 0:3], obs[:, 11:14], obs[:, 14:17], obs[:, 17:20]
    return np.argmax(np.where(tail, 2, room) + 0.001 * closer - 5 * danger, axis=1)


def test_the_room_features_equal_a_plain_search():
    envs = SimulatorVectorEnv(Snake(6, "room"), 16, "SameStep")
    obs, dead_ends = envs.reset(seed=0)[0], 0
    for step in range(300):
        obs = envs.step(most_room(obs))[0]
        state = envs.runner.snapshot(step % 16)
        head, food = divmod(int(state["head"]), 6), divmod(int(state["food"]), 6)
        expected = room_by_search(state["body"].reshape(6, 6), head, int(state["heading"]), food)
        np.testing.assert_allclose(obs[step % 16, 11:], expected, atol=1e-6)
        dead_ends += np.any((expected[:3] > 0) & (expected[3:6] == 0))
    assert dead_ends > 10


def test_the_room_reaches_across_the_widest_board(backend):
    env = SimulatorEnv(Snake(62, "room"))
    assert env.reset(seed=0)[0][11:17].tolist() == [1] * 6


def test_a_fixed_rule_plays_well_from_the_room_view_alone():
    envs = SimulatorVectorEnv(Snake(view="room"), 16)
    obs, scores = envs.reset(seed=0)[0], {}
    while len(scores) < 16:
        obs, _, terminated, truncated, info = envs.step(most_room(obs))
        scores = {copy: info["score"][copy] for copy in np.flatnonzero(terminated | truncated)} | scores
    assert np.mean(list(scores.values())) > 70


def test_food_lands_on_every_free_cell_alike():
    runner = Runner(Snake(4), 6000)
    first = np.bincount(runner.state["food"].numpy(), minlength=16) / 6000
    np.testing.assert_allclose(first, (runner.state["body"].numpy()[0] == 0) / 13, rtol=0.2)
    runner.state["food"].assign(11)
    runner.step(zeros(6000, np.int64))
    second = np.bincount(runner.state["food"].numpy(), minlength=16) / 6000
    np.testing.assert_allclose(second, (runner.state["body"].numpy()[0] == 0) / 12, rtol=0.2)

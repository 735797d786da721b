"""Stored experience, against returns worked out by hand."""

import numpy as np
import pytest
from gymnasium import spaces

from pocketautograd import Generator, Setting, Tensor, jit
from pocketrl.experience.priorities import ALPHA, BETA, FLOOR, Priorities
from pocketrl.experience.replay import Replay
from pocketrl.experience.rollout import Rollout
from pocketrl.experience.table import Packing, transition_columns
from pocketrl.experience.transitions import Streams, Transitions
from pocketrl.spaces.actions import actions_of
from pocketrl.spaces.observations import Observations

OBSERVATIONS, ACTIONS = Observations(spaces.Box(0, 99, (1,))), actions_of(spaces.Discrete(2))
PACKING = Packing(OBSERVATIONS, 1)


def add(memory, streams, places, rewards, terminated=False, truncated=False, valid=None):
    """Each stream moves from its place to the next number."""
    obs, n = Tensor(np.float32(places)[:, None]), len(places)
    flags = [Tensor(np.broadcast_to(flag, n)) for flag in (terminated, truncated)]
    rest = Tensor(np.zeros(n, np.float32)), None if valid is None else Tensor(valid)
    step = Transitions(obs, None, Tensor([0] * n), Tensor(np.float32(rewards)), obs + 1, None, *flags, *rest)
    memory.store(step, streams)
    streams.cut(flags[0] | flags[1])


def sampled(memory, n_step):
    """By starting place: the summed reward, the discount and the place reached, with γ = 0.5."""
    rng, gamma = Generator(0), Setting(0.5)
    memory.batch_size = 200
    obs, _, reward, discount, next_obs, *_ = jit(lambda: memory.sample(rng, gamma, n_step))()
    rows = zip(obs.numpy()[:, 0], reward.tolist(), discount.tolist(), next_obs.numpy()[:, 0], strict=True)
    return {int(place): tuple(rest) for place, *rest in rows}


def test_n_step_returns_stop_at_either_ending_and_keep_streams_apart(backend):
    memory, streams = Replay(100, transition_columns(ACTIONS, "next_mask"), PACKING), Streams(2, OBSERVATIONS, 1, 0)
    add(memory, streams, [0, 10], [1, 100])
    add(memory, streams, [1, 11], [2, 200], terminated=[True, False], truncated=[False, True])
    add(memory, streams, [5, 15], [4, 400], valid=[True, False])
    add(memory, streams, [6, 20], [8, 800])
    assert sampled(memory, 3) == {
        0: (1 + 2 / 2, 0, 2),
        1: (2, 0, 2),
        10: (100 + 200 / 2, 0.25, 12),
        11: (200, 0.5, 12),
        5: (4 + 8 / 2, 0.25, 7),
        6: (8, 0.5, 7),
        20: (800, 0.5, 21),
    }


def test_a_stream_whose_last_row_was_overwritten_links_to_nothing():
    memory, slow, fast = (
        Replay(3, transition_columns(ACTIONS, "next_mask"), PACKING),
        Streams(1, OBSERVATIONS, 1, 0),
        Streams(1, OBSERVATIONS, 1, 0),
    )
    add(memory, slow, [50], [1000])
    for place in range(4):
        add(memory, fast, [place], [1])
    add(memory, slow, [51], [1000])
    assert sampled(memory, 3) == {2: (1.5, 0.25, 4), 3: (1, 0.5, 4), 51: (1000, 0.5, 52)}


@pytest.mark.parametrize(
    ("gae_lambda", "targets"),
    [(1.0, [2, 16.5, 2, 13, 6, 44]), (0.0, [1.5, 15.5, 2, 13, 6, 44]), (0.5, [1.75, 16, 2, 13, 6, 44])],
)
def test_lambda_returns_bootstrap_from_the_true_last_observation(backend, gae_lambda, targets):
    memory, streams = Rollout(6, transition_columns(ACTIONS, "mask"), PACKING), Streams(2, OBSERVATIONS, 1, 0)
    add(memory, streams, [0, 10], [1, 10])
    add(memory, streams, [1, 11], [2, 7], terminated=[True, False], truncated=[False, True])
    add(memory, streams, [3, 7], [4, 40])
    add(memory, streams, [4, 8], [999, 999])  # the rollout is full
    gamma = Setting(0.5)
    jit(
        lambda: memory.estimate(lambda rows, name: memory[name][rows][:, 0], gamma, gae_lambda)
    )()  # a place is worth its own number
    assert memory["target"].tolist()[1:] == targets
    assert memory["advantage"].tolist()[1:] == (np.array(targets) - [0, 10, 1, 11, 3, 7]).tolist()


def test_the_sum_tree_draws_in_proportion_and_weighs_against_it(backend):
    priorities, rng = Priorities(6), Generator(0)
    errors = np.float32([1, -4, 0, 9])
    priorities.admit(Tensor([0, 1, 2, 3, 5]))
    priorities.revise(Tensor([1, 2, 3, 5]), Tensor(errors))
    rows, weights = (result.numpy() for result in jit(lambda: priorities.sample(rng, 5000))())
    expected = np.zeros(6)
    expected[[1, 2, 3, 5]] = (np.abs(errors) + FLOOR) ** ALPHA
    assert np.bincount(rows) / 5000 == pytest.approx(expected / expected.sum(), abs=1e-3)
    assert weights == pytest.approx((expected[3] / expected[rows]) ** BETA, rel=1e-4)


@pytest.mark.parametrize(("steps", "newest_tenth"), [(900, 0.1), (100_000, 0.651), (10**9, 0.1)])
def test_recent_transitions_are_replayed_more_often_unless_all_are_recent(steps, newest_tenth):
    """With windows w from 0.018 to 1, the share is (ln(0.1 / 0.018) + 0.9) / ln(1 / 0.018)."""
    memory = Replay(100_000, transition_columns(ACTIONS, "next_mask"), PACKING)
    memory.batch_size, held = 20_000, min(steps, memory.capacity)
    memory.count.assign(steps)
    ages = (steps - memory.recent_rows(Generator(0)).numpy()) % memory.capacity
    assert (ages < held / 10).mean() == pytest.approx(newest_tenth, abs=0.01)
    assert 0.97 * held < ages.max() < held

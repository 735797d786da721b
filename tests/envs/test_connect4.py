import numpy as np
import pytest

from pocketautograd import Generator, Tensor
from pocketenvs import ConnectFour, SimulatorEnv, to_pettingzoo


@pytest.mark.filterwarnings("ignore:Observation numpy array is all zeros")
def test_its_face_passes_pettingzoos_own_test():
    checks = pytest.importorskip("pettingzoo.test")
    checks.api_test(to_pettingzoo(ConnectFour()), 100)


def test_seats_that_move_at_once_pass_it_too():
    class Both(ConnectFour):
        def turn(self, state):
            return None

        def step(self, state, action, rng):
            moves = state["moves"] + 1
            return state | {"moves": moves}, action.astype(np.float32), moves == 9

    pytest.importorskip("pettingzoo.test").parallel_api_test(to_pettingzoo(Both()), 50)


def test_each_seat_sees_its_own_stones_first_and_the_winning_line_is_drawn():
    pytest.importorskip("pettingzoo")
    env = to_pettingzoo(ConnectFour(), "rgb_array")
    env.reset(seed=0)
    for column in (0, 1, 0, 1, 0, 1):
        env.step(column)
    assert np.argwhere(env.observe("player_1")[..., 0]).tolist() == [[3, 1], [4, 1], [5, 1]]
    assert np.array_equal(env.observe("player_0"), env.observe("player_1")[..., ::-1])
    before = env.render()
    env.step(0)
    assert (env.rewards, all(env.terminations.values())) == ({"player_0": 1, "player_1": -1}, True)
    assert not np.array_equal(before[394], env.render()[394])


def test_a_full_column_loses():
    world, rng = ConnectFour(), Generator(0)
    state = world.reset(rng, 1)
    for _ in range(7):
        legal, (state, reward, terminated) = world.mask(state), world.step(state, Tensor([2]), rng)
    assert (legal.numpy()[0, 0, 2], reward.numpy().tolist(), bool(terminated)) == (False, [[-1, 1]], True)
    with pytest.raises(ValueError, match="to_pettingzoo"):
        SimulatorEnv(world)

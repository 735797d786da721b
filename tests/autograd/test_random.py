import numpy as np
import pytest

from pocketautograd import Generator, Tensor, jit

N = 20_000


def shares(draws, count):
    return np.bincount(draws.numpy(), minlength=count) / draws.size


def test_bits_are_splitmix64s():
    rng = Generator()
    rng.state.assign(0x9E3779B97F4A7C15)  # the reference generator's state after its first increment from seed 0
    assert rng.bits(2).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_draws_have_their_distributions(backend):
    rng = Generator(0)

    @jit
    def draw(logits, mask):
        return rng.uniform(N, -1.0, 3.0), rng.normal(N), rng.integers(3, N), rng.categorical(logits), rng.choice(mask)

    logits, mask = np.log(np.tile(np.float32([1, 2, 7]), (N, 1))), np.tile([True, False, True], (N, 1))
    uniform, normal, integers, categories, choices = draw(logits, mask)
    assert np.quantile(uniform.numpy(), [0, 0.25, 1]) == pytest.approx([-1, 0, 3], abs=0.05)
    assert np.quantile(normal.numpy(), [0.1587, 0.5, 0.9772]) == pytest.approx([-1, 0, 2], abs=0.06)
    assert shares(integers, 3) == pytest.approx([1 / 3] * 3, abs=0.015)
    assert shares(categories, 3) == pytest.approx([0.1, 0.2, 0.7], abs=0.015)
    assert shares(choices, 3) == pytest.approx([0.5, 0, 0.5], abs=0.015)
    assert not (choices == Tensor(1)).any()


def test_every_permutation_turns_up(backend):
    rng = Generator(0)
    shuffle = jit(lambda: rng.permutation(3))
    drawn = {tuple(shuffle().tolist()) for _ in range(60)}
    assert [sorted(order) for order in drawn] == [[0, 1, 2]] * 6


def test_seeds_and_streams_share_no_numbers():
    draws = [Generator(seed, stream).bits(100).tolist() for seed in (0, 1) for stream in (0, 1)]
    assert len({number for numbers in draws for number in numbers}) == 400
    assert Generator(np.int64(1), 1).bits(100).tolist() == draws[-1]

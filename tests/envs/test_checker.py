import itertools
import random

import numpy as np
import pytest
from gymnasium import spaces

from pocketautograd import Generator, Tensor, zeros
from pocketenvs import WORLDS, SimulatorError, Snake, check_randomness, check_simulator


@pytest.mark.parametrize("world", [*WORLDS.values(), lambda: Snake(view="room")])
def test_the_bundled_worlds_pass(world):
    assert check_simulator(world(), steps=25) is None


def test_a_masked_world_passes(counter):
    assert check_simulator(counter) is None


def with_step_result(base, change):
    class Faulty(base):
        def step(self, state, action, rng):
            return change(*super().step(state, action, rng))

    return Faulty()


def noise_sources():
    ticks, private, generator = itertools.count(), np.random.default_rng(), Generator(0)
    return [
        (lambda: np.random.rand(), "np.random"),
        (lambda: float(np.random.rand() < 1e-9), "np.random"),
        (lambda: float(random.random() < 1e-9), "random module"),
        (lambda: private.random(), "two results"),
        (lambda: np.random.default_rng().random(), "two results"),
        (lambda: next(ticks), "two results"),
        (generator.uniform, "two results"),
    ]


@pytest.mark.parametrize(("noise", "message"), noise_sources())
def test_hidden_randomness_is_caught(counter_class, noise, message):
    world = with_step_result(counter_class, lambda state, reward, ended: (state, reward + noise(), ended))
    with pytest.raises(SimulatorError, match=f"Faulty.step .*{message}"):
        check_randomness(world)


def test_a_rare_draw_from_the_simulators_own_generator_is_caught(counter_class):
    world = with_step_result(
        counter_class, lambda state, reward, end: (state, reward, end | (world.dice.random() < 1e-9))
    )
    world.dice = np.random.default_rng(0)
    with pytest.raises(SimulatorError, match=r"self\.dice"):
        check_randomness(world)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s, r, t: (s, r), r"must return \(state, reward, terminated\)"),
        (lambda s, r, t: (s, r[:, None], t), r"reward with shape \(5, 1\)"),
        (lambda s, r, t: (s, 1.0, t), "as a Tensor, not as float"),
        (lambda s, r, t: (s, r, r), "terminated as bool"),
        (lambda s, r, t: ({}, r, t), r"reset returned \['total'\]"),
        (lambda s, r, t: ({"total": s["total"] * 0.5}, r, t), "'total' as float32 .* int64"),
        (lambda s, r, t: ({"total": s["total"] * 9}, r, t), "not in Box"),
        (lambda s, r, t: (s, r * float("inf"), t), "must be finite"),
        (lambda s, r, t: (s, r, zeros(t.shape, bool)), "no legal action"),
        (lambda s, r, t: (s, r if t.any() else -r, t), "runs eagerly, but not compiled"),
        (lambda s, r, t: (s, Tensor(r.numpy()), t), "runs eagerly, but not compiled"),
        (lambda s, r, t: (s, np.cbrt(r), t), r"np\.cbrt can't be compiled.* At test_checker\.py, line \d+"),
    ],
)
def test_a_broken_contract_is_named(counter_class, change, message, monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "1")
    with pytest.raises(SimulatorError, match=message):
        check_simulator(with_step_result(counter_class, change))


def test_state_kept_in_python_is_caught(counter_class, monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "1")
    calls = itertools.count()
    world = with_step_result(counter_class, lambda state, reward, ended: (state, reward + next(calls) // 10, ended))
    with pytest.raises(SimulatorError, match="'calls' was advanced"):
        check_simulator(world)


def test_an_unsupported_space_is_named(counter):
    counter.observation_space = spaces.Text(5)
    with pytest.raises(SimulatorError, match=r"observation_space must be .* not Text"):
        check_simulator(counter)

"""Each agent reaches answers that are known in advance."""

import numpy as np
import pytest
from gymnasium import spaces

from pocketautograd import nn
from pocketenvs import GridWorld, SimulatorEnv
from pocketrl import DQN, REINFORCE

ZERO = np.zeros(1, np.float32)


def test_value_tends_to_ten_when_time_limits_bootstrap(tiny, name):
    box = spaces.Box(-1, 1, (1,)) if name == "sac" else None
    agent = tiny.small(
        name, gamma=0.9, lr=1 if name == "stream" else 5e-3, **({"n_step": 3} if name in ("dqn", "sac") else {})
    )
    if name == "sac":
        agent.configure(target_entropy=-5, tau=0.1)  # with no use for entropy, the soft value is the plain one
    agent.train(tiny.Still(box), steps=40_000 if name == "reinforce" else 8000)
    assert agent.values([ZERO])[0] == pytest.approx(10, abs=0.4)


def test_the_gymnasium_loop_bootstraps_too(tiny):
    agent = tiny.small("dqn", gamma=0.9, lr=5e-3)
    agent.train(SimulatorEnv(tiny.Still()), steps=3000)
    assert agent.scores(ZERO) == pytest.approx([10, 10], abs=0.3)


@pytest.mark.parametrize(
    "options",
    [{}, {"double": False, "n_step": 1}, {"dueling": True, "layer_norm": True}, {"prioritized": True}],
    ids=str,
)
def test_dqn_learns_the_exact_values_of_a_delayed_reward(tiny, options):
    agent = tiny.small_for("dqn", tiny.Delayed(), gamma=0.5, lr=3e-3, epsilon_end=0.3, **options)
    agent.train(tiny.Delayed(), steps=4000)
    assert agent.scores(ZERO) == pytest.approx([0, 0.25], abs=0.03)


@pytest.mark.parametrize("name", ["dqn", "ppo", "reinforce"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0.0), (1e5, 1000.0)])
def test_the_scale_of_rewards_and_observations_does_not_matter(tiny, name, scale, offset):
    world = tiny.Delayed(scale, offset)
    agent = tiny.small_for(name, world, lr=3e-3)
    agent.train(world, steps=6000)
    assert agent.progress().mean_return > 0.8 * scale
    assert agent.policy([offset]) == 1


def test_dqn_values_a_rare_prize_by_its_mean(tiny):
    rng = np.random.default_rng(0)
    env = tiny.Bandit(tiny.ONE, spaces.Discrete(2), [ZERO], lambda _, a: 20.0 * (rng.random() < 0.1) if a else 1.0)
    agent = tiny.small("dqn", epsilon_end=0.5)
    agent.train(env, steps=6000)
    assert agent.scores(ZERO) == pytest.approx([1, 2], abs=0.4)


@pytest.mark.parametrize("name", ["sac", "ppo", "reinforce"])
def test_box_actions_find_the_best_point_in_their_own_units(tiny, name):
    space = spaces.Box(np.array([10, -0.1]), np.array([20, 0.1]), dtype=np.float64)
    best = np.array([[12, 0.05], [17, -0.1]])
    env = tiny.Bandit(spaces.Discrete(2), space, [0, 1], lambda i, a: -np.abs((a - best[i]) / [10, 0.2]).sum())
    agent = tiny.small_for(name, env, lr=5e-3)
    agent.train(env, steps=3000 if name == "sac" else 10_000)
    for shown in (0, 1):
        assert agent.policy(shown).dtype == np.float64
        assert np.abs((agent.policy(shown) - best[shown]) / [10, 0.2]).max() < 0.06


def test_a_flat_reward_does_not_drag_a_clipped_policy(tiny):
    """Learning from clipped actions as if they were samples would pull the mean inward, from 0.9 to 0.7 or so."""
    agent = tiny.small("reinforce", action_space=spaces.Box(-1, 1, (1,)), keep_best=False, normalize=False)
    agent.network.layers[-1].bias.assign(0.9)
    obs = agent.learner.stream.obs.broadcast_to(20_000, 1)
    action = agent.learner.choose(obs, None, None)[0]
    assert 0.3 < float((action == 1).mean()) < 0.6
    agent.learner.algorithm.distribution(obs, None).log_prob(action).mean().backward()
    assert abs(agent.network.layers[-1].bias.grad.item()) < 0.03
    assert abs(agent.learner.algorithm.log_std.grad.item()) < 0.03


def test_a_custom_network_is_used_for_every_role(tiny):
    made = []

    def linear(inputs, outputs, seed):
        made.append((inputs, outputs, seed))
        return nn.Linear(inputs, outputs, seed=seed)

    agent = tiny.small_for("ppo", tiny.Delayed(), network=linear, lr=1e-2)
    agent.train(tiny.Delayed(), steps=3000)
    assert [sizes[:2] for sizes in made] == [(1, 2), (1, 1)]
    assert made[0][2] != made[1][2]
    assert agent.policy(ZERO) == 1


def test_compiled_updates_equal_eager_ones(tiny, name, world, monkeypatch):
    states = []
    for jit in "01":
        monkeypatch.setenv("POCKETRL_JIT", jit)
        agent = tiny.small_for(name, world, n_envs=2)
        agent.train(steps=70 if name in ("ppo", "reinforce") else 30)
        assert agent.updates
        states.append(tiny.state(agent))
    for key, value in states[0].items():
        np.testing.assert_allclose(states[1][key], value, rtol=2e-3, atol=2e-4, err_msg=key)


def test_gridworld_finds_the_shortest_path_and_then_a_moved_goal():
    world = GridWorld()
    agent = DQN.for_env(world)
    steps = agent.train(world).steps
    assert agent.evaluate(world, 1).lengths[0] == world.shortest_path()
    world.move_goal(0, 7)
    agent.train(world, steps=2 * steps)
    assert agent.evaluate(world, 1).infos[0]["success"]


def test_the_cartpole_preset_solves_gymnasiums_own():
    agent = REINFORCE.for_env("cartpole")
    agent.train()
    assert agent.evaluate("CartPole-v1", episodes=10).mean >= 475

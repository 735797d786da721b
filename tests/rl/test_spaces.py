"""Observations, actions and masks of every kind."""

import math

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketautograd import Generator, Tensor
from pocketrl import DQN, PPO, SAC, UsageError
from pocketrl.networks.distributions import Categorical, ClippedGaussian
from pocketrl.spaces.actions import actions_of
from pocketrl.spaces.observations import Observations

ZERO = np.zeros(1, np.float32)
NESTED = spaces.Dict(a=spaces.Tuple((spaces.Discrete(2, start=-1), spaces.Box(0, 9, (2, 1)))), b=spaces.MultiBinary(2))
STRIDED = np.array([[1000.0, 0, 1000.0], [1000.0, 0, 1001.0]])[:, ::2]
PAIRS = {
    "Discrete with a start": (spaces.Discrete(4, start=10, dtype=np.int8), [13, 10]),
    "MultiDiscrete": (spaces.MultiDiscrete([2, 3], start=[5, 0]), [np.array([5, 2]), np.array([5, 1])]),
    "nested": (NESTED, [{"a": (-1, [[1], [2]]), "b": [0, 1]}, {"a": (-1, [[1], [3]]), "b": [0, 1]}]),
    "image": (spaces.Box(0, 255, (2, 2, 1), np.uint8), list(np.uint8([200, 255]).repeat(4).reshape(2, 2, 2, 1))),
    "strided float64 near 1,000": (spaces.Box(0, 2000, (2,), np.float64), list(STRIDED)),
}


@pytest.mark.parametrize("kind", PAIRS)
def test_each_kind_of_observation_is_learned_from_and_saved(tiny, kind, tmp_path):
    space, pair = PAIRS[kind]
    env = tiny.Bandit(space, spaces.Discrete(3, start=-1), pair, lambda shown, action: action == 2 * shown - 1)
    agent = tiny.small_for("dqn", env, lr=3e-3)
    agent.train(env, steps=1000)
    agent.save(tmp_path / "agent")
    loaded = pocketrl.load(tmp_path / "agent")
    assert (loaded.observation_space, loaded.action_space) == (space, env.action_space)
    assert [loaded.policy(obs) for obs in pair] == [-1, 1]


def test_nested_observations_are_packed_in_order_and_encoded():
    observations, row = Observations(NESTED), np.zeros(5, np.float32)
    observations.writer(row)({"b": [0, 1], "a": (0, [[7], [8]])})
    assert row.tolist() == [0, 7, 8, 0, 1]
    assert observations.encoded(Tensor(row[None]), None).tolist() == [[0, 1, 7, 8, 0, 1]]


def test_images_are_stored_as_bytes_and_the_default_replay_is_capped():
    space = spaces.Box(0, 255, (84, 84), np.uint8)
    twice = DQN(space, spaces.Discrete(2), hidden=(4,), share_frames=False).learner.experience["obs"]
    assert twice.dtype == np.uint8 and 200e6 < 2 * twice.size <= 256 * 2**20
    (once,) = DQN(space, spaces.Discrete(2), hidden=(4,), frames=4).learner.experience.rings
    assert once.dtype == np.uint8 and once.shape[1] == 84 * 84 and 1e9 < once.size <= 1.02 * 2**30


@pytest.mark.parametrize(
    ("space", "best"),
    [(spaces.MultiDiscrete([2, 4], np.int32, start=[0, -2]), [1, -1]), (spaces.MultiBinary(3), [1, 0, 1])],
    ids=["MultiDiscrete", "MultiBinary"],
)
def test_several_choices_at_once(tiny, space, best):
    env = tiny.Bandit(tiny.ONE, space, [ZERO], lambda _, action: (action == best).sum())
    agent = tiny.small_for("ppo", env, lr=1e-2)
    agent.train(env, steps=1000)
    assert agent.policy(ZERO).tolist() == best
    assert agent.policy(ZERO).dtype == space.dtype
    assert agent.scores(ZERO).sum() == pytest.approx(len(best))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: DQN(spaces.Text(4), spaces.Discrete(2)), "Text observations"),
        (lambda: DQN(spaces.Sequence(spaces.Sequence(spaces.Discrete(2))), spaces.Discrete(2)), "Sequence"),
        (lambda: PPO(spaces.Discrete(2), spaces.Tuple([spaces.Text(2)])), "Text actions"),
        (lambda: SAC(spaces.Discrete(2), spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)])), "use PPO"),
        (lambda: DQN(spaces.Discrete(2), spaces.Discrete(2), recurrent=True), "of PPO and REINFORCE"),
        (lambda: DQN(spaces.Discrete(2), spaces.Box(0, 1)), "use SAC, PPO or REINFORCE"),
        (lambda: SAC(spaces.Discrete(2), spaces.Discrete(2)), "use DQN, PPO or REINFORCE"),
        (lambda: SAC(spaces.Discrete(2), spaces.Box(0, np.inf)), "unbounded.*use PPO"),
        (lambda: DQN(spaces.Discrete(2), spaces.MultiDiscrete([2, 2])), "single_action_space"),
        (lambda: DQN(4, spaces.Discrete(2)), "Gymnasium space"),
    ],
)
def test_what_cannot_work_is_refused_at_construction(make, words):
    with pytest.raises(UsageError, match=words):
        make()


def test_batched_spaces_are_named_as_the_mistake():
    envs = gymnasium.make_vec("CartPole-v1", 3)
    with pytest.raises(UsageError, match="single_observation_space"):
        PPO(envs.observation_space, envs.action_space).train(envs, steps=10)


def test_another_environments_spaces_are_refused():
    with pytest.raises(UsageError, match="The agent observes"):
        DQN.for_env("cartpole").evaluate("snake")
    with pytest.raises(UsageError, match="The agent acts"):
        DQN(spaces.Box(-1, 1, (4,)), spaces.Discrete(2, start=1)).train("cartpole", steps=1)


def test_box_actions_stay_inside_awkward_bounds():
    space = spaces.Box(np.array([0.1, 3, -np.inf, 2]), np.array([0.3, 3, 5, np.inf]), dtype=np.float64)
    actions = actions_of(space)
    for raw in actions.decode(Tensor(np.float32([[-9] * 4, [9] * 4]))).numpy():
        assert space.contains(actions.reader(raw)())


def test_equal_logits_under_a_mask():
    logits = Tensor(np.zeros((1, 3), np.float32), requires_grad=True)
    mask = Tensor([[True, False, True]])
    policy = Categorical(logits.masked(mask))
    assert policy.entropy().item() == pytest.approx(math.log(2))
    (policy.entropy() + policy.log_prob(Tensor([0]))).sum().backward()
    assert logits.grad.numpy()[0] == pytest.approx([0.5, 0, -0.5])
    draws = Categorical(logits.masked(mask).broadcast_to(2000, 3)).sample(Generator(0))
    assert set(draws.tolist()) == {0, 2}


def test_a_clipped_gaussian_gives_a_bound_the_mass_of_its_tail():
    policy = ClippedGaussian(Tensor([[0.5]] * 3), Tensor([math.log(0.5)]), actions_of(spaces.Box(-1, 1, (1,))))
    found = np.exp(policy.log_prob(Tensor([[1.0], [-1.0], [0.0]])).numpy())
    tails = [math.erfc(z / math.sqrt(2)) / 2 for z in (1, 3)]
    assert found == pytest.approx([*tails, math.exp(-0.5) / (0.5 * math.sqrt(2 * math.pi))], abs=2e-4)


class Forbidding(gymnasium.Env):
    """Action 1 is never legal, and the last state has no legal action at all."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, self.info()

    def step(self, action):
        assert action != 1
        self.place += 1
        return self.place, float(action == 2), self.place == 2, False, self.info()

    def legal(self):
        return np.int8([1, 0, 1]) * (self.place < 2)

    def info(self):
        return {"action_mask": self.legal()}


class ForbiddingByMethod(Forbidding):
    def info(self):
        return {}

    def action_masks(self):
        return self.legal().astype(bool).tolist()


@pytest.mark.parametrize("kind", [Forbidding, ForbiddingByMethod])
@pytest.mark.parametrize("mode", [None, "NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_an_environments_masks_are_obeyed(tiny, eager, name, kind, mode):
    env = gymnasium.vector.SyncVectorEnv([kind] * 2, autoreset_mode=mode) if mode else gymnasium.Wrapper(kind())
    agent = tiny.small_for(name, env, **({"warmup": 36} if name == "dqn" else {"rollout_steps": 16}))
    agent.network.layers[-1].bias.assign([0, 100, 0])
    agent.train(env, steps=40)
    assert agent.updates
    assert agent.evaluate(env, episodes=3).lengths.tolist() == [2, 2, 2]


def test_an_illegal_action_with_the_top_value_stays_out_of_the_target(tiny, backend):
    agent = tiny.small("dqn", action_space=spaces.Discrete(3), gamma=0.5, auto_update=False, normalize=False, n_step=1)
    agent.network.layers[-1].weight.assign(0)
    agent.network.layers[-1].bias.assign([2, 100, 4])
    legal = [True, False, True]
    agent.observe(ZERO, 0, 1, ZERO, mask=legal, next_mask=legal)
    agent.configure(lr=0)
    algorithm = agent.learner.algorithm
    assert algorithm.update(algorithm.next_batch()).item() == 0.5 * (1 + 0.5 * 4 - 2) ** 2
    assert (agent.policy(ZERO), agent.policy(ZERO, mask=legal)) == (1, 2)
    assert agent.scores(ZERO, mask=legal).tolist() == [2, -math.inf, 4]
    assert {agent.act(ZERO, mask=legal) for _ in range(50)} == {0, 2}


def test_multidiscrete_masks_are_flat_or_one_per_part(tiny, eager):
    agent = tiny.small("ppo", action_space=spaces.MultiDiscrete([2, 3]))
    assert agent.act(ZERO, mask=[0, 1, 0, 0, 1]).tolist() == [1, 2]
    assert agent.policy(ZERO, mask=(np.int8([1, 0]), np.int8([0, 1, 0]))).tolist() == [0, 1]
    with pytest.raises(UsageError, match="no legal action"):
        agent.act(ZERO, mask=[1, 1, 0, 0, 0])
    with pytest.raises(UsageError, match="forbids"):
        agent.observe(ZERO, [0, 0], 0, ZERO, terminated=True, mask=[1, 1, 0, 1, 1])


@pytest.mark.parametrize("mask", [[0, 2], [0, 1, 2], [[1, 1, 1]], "101", [0.5, 1, 1]])
def test_a_mask_that_is_not_one_flag_per_action_is_refused(tiny, eager, mask):
    with pytest.raises(UsageError, match="3 booleans"):
        tiny.small("dqn", action_space=spaces.Discrete(3)).act(ZERO, mask=mask)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("actions", [spaces.Box(0, 2, (2, 1)), spaces.MultiDiscrete([[2, 3]])], ids=str)
def test_nested_observations_and_shaped_actions_in_a_vector_environment(tiny, eager, mode, actions):
    shown = [{"a": (0, np.float32([[7], [8]])), "b": np.int8([0, 1])}]
    envs = gymnasium.vector.SyncVectorEnv(
        [lambda: tiny.Bandit(NESTED, actions, shown, lambda *_: 1.0)] * 2, autoreset_mode=mode
    )
    agent = tiny.small_for("ppo", envs)
    agent.train(envs, steps=4)
    assert tiny.stored(agent, "next_obs").tolist() == [[0, 7, 8, 0, 1]] * 4
    assert actions.contains(agent.policy(shown[0]))


def test_a_simulators_mask_is_obeyed_up_to_an_empty_one_at_the_end(tiny, backend):
    class Forced(tiny.Delayed):
        def mask(self, state):
            return (state["time"] < 3).reshape(-1, 1) & np.array([True, False])

    agent = tiny.small_for("dqn", Forced(), n_envs=2)
    agent.train(Forced(), steps=30)
    assert not tiny.stored(agent, "action").any()
    assert agent.evaluate(Forced(), episodes=2).mean == 0


def test_nesting_beyond_pythons_recursion_limit_is_refused_too():
    space = spaces.Discrete(2)
    for _ in range(2000):
        space = spaces.Tuple([space])
    with pytest.raises(UsageError, match="nested"):
        DQN(space, spaces.Discrete(2))

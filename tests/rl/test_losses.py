"""Each loss against values worked out by hand. The networks are linear, and their weights are set here."""

import math

import numpy as np
import pytest
from gymnasium import spaces

from pocketautograd import Generator, Tensor, nn
from pocketrl import DQN, PPO, REINFORCE, SAC
from pocketrl.algorithms import ReplayBatch, RolloutBatch
from pocketrl.networks.noise import PinkNoise

pytestmark = pytest.mark.usefixtures("eager")
LINE = spaces.Box(-9, 9, (1,))


def algorithm_of(kind, action_space, **settings):
    def linear(inputs, outputs, seed):
        return nn.Linear(inputs, outputs, seed=seed)

    return kind(LINE, action_space, network=linear, normalize=False, **settings).learner.algorithm


def fill(layer, weight, bias):
    layer.weight.assign(np.reshape(weight, layer.weight.shape))
    layer.bias.assign(bias)


def column(*values):
    return Tensor(np.float32(values)[:, None])


def floats(*values):
    return Tensor(np.float32(values))


def rollout(kind, **settings):
    """A policy of [3/4, 1/4], a critic of 2 × obs, and rows whose ratios are 1.5, 0.5, 1.5 and 0.5."""
    algorithm = algorithm_of(kind, spaces.Discrete(2), **settings)
    fill(algorithm.network, [0, 0], [math.log(3), 0])
    fill(algorithm.critic, [2], [0])
    taken = floats(1 / 2, 1 / 2, 1 / 2, 1 / 2).log()
    batch = RolloutBatch(
        column(0, 1, 2, 3), None, Tensor([0, 1, 0, 1]), taken, floats(2, 4, -1, -3), floats(1, 2, 4, 4)
    )
    return algorithm, batch


ENTROPY = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
ERROR = (1 + 0 + 0 + 4) / 4


def test_ppo():
    algorithm, batch = rollout(PPO, clip=0.2, entropy=0.1, value_weight=0.3, explore_steps=0)
    surrogate = (1.2 * 2 + 0.5 * 4 + 1.5 * -1 + 0.8 * -3) / 4  # clipped only where that is the lower
    assert algorithm.loss(batch).item() == pytest.approx(-surrogate + 0.3 * ERROR - 0.1 * ENTROPY, abs=1e-6)


def test_reinforce_with_the_early_entropy_bonus():
    algorithm, batch = rollout(REINFORCE, entropy=0.1, value_weight=0.3, explore_steps=100)
    algorithm.steps.assign(75)
    gain = ((2 - 1) * math.log(0.75) + (4 - 3) * math.log(0.25)) / 4
    assert algorithm.loss(batch).item() == pytest.approx(-gain + 0.3 * ERROR - 0.1 * (1 + 24 / 4) * ENTROPY, abs=1e-6)


def test_a_rollout_gets_standardised_lambda_returns():
    agent = PPO(LINE, spaces.Discrete(2), rollout_steps=3, gamma=0.5, gae_lambda=0.5, lr=0, epochs=2, auto_update=False)
    algorithm = agent.learner.algorithm
    fill(algorithm.critic.layers[-1], np.zeros(64), [4])
    for place, reward in enumerate([1, 2, 3]):
        agent.observe([place], 0, reward, [place + 1], terminated=place == 2)
    algorithm.improve()
    targets = np.array([1 + 0.5 * (4 + 3.75) / 2, 2 + 0.5 * (4 + 3) / 2, 3])
    for name in ("target", "advantage"):
        assert algorithm.experience[name].numpy()[1:] == pytest.approx((targets - targets.mean()) / targets.std(), 1e-4)
    assert algorithm.experience["log_prob"].numpy()[1:] == pytest.approx(math.log(0.5), abs=0.02)


def replayed(**settings):
    """Q is [x, 1 - x] online and [3, 5] in the target, so the two disagree on the best action at x = 2."""
    algorithm = algorithm_of(DQN, spaces.Discrete(2), batch_size=2, **settings)
    fill(algorithm.network, [1, -1], [0, 1])
    fill(algorithm.target, [0, 0], [3, 5])
    rows, weight = Tensor([1, 2]), floats(1, 0.25) if settings.get("prioritized") else 1.0
    return algorithm, ReplayBatch(
        column(1, 3), Tensor([0, 1]), floats(1, 300), floats(0.5, 0), column(2, 2), None, weight, rows
    )


@pytest.mark.parametrize(("double", "first_error"), [(True, 1 + 0.5 * 3 - 1), (False, 1 + 0.5 * 5 - 1)])
def test_dqn(double, first_error):
    algorithm, batch = replayed(double=double)
    beyond_huber = 100 * (302 - 100 / 2)
    assert algorithm.update(batch).item() == pytest.approx((first_error**2 / 2 + beyond_huber) / 2)


def test_dqn_leans_only_on_legal_next_actions():
    algorithm, batch = replayed()
    batch = batch._replace(next_mask=Tensor([[False, True], [True, True]]))
    assert algorithm.update(batch).item() == pytest.approx(((0.5 * 5) ** 2 / 2 + 25_200) / 2)


def test_prioritized_dqn_weighs_its_errors_and_revises_their_priorities():
    algorithm, batch = replayed(prioritized=True, buffer_size=3)
    assert algorithm.update(batch).item() == pytest.approx((1.5**2 / 2 + 0.25 * 25_200) / 2)
    assert algorithm.experience.priorities.leaves()[1:3] == pytest.approx([1.501**0.6, 302.001**0.6], 1e-5)


def test_prioritized_batches_carry_their_weights():
    agent = DQN(LINE, spaces.Discrete(2), prioritized=True, n_step=1)
    for place in (0, 1):
        agent.observe([place], 0, 0, [place])
    algorithm = agent.learner.algorithm
    algorithm.experience.priorities.revise(Tensor([1, 2]), floats(1, 1000))
    batch = algorithm.next_batch()
    weights = dict(zip(batch.rows.tolist(), batch.weight.tolist(), strict=True))
    assert weights == pytest.approx({1: 1, 2: (1.001 / 1000.001) ** 0.3}, 1e-4)


def test_dueling_values():
    algorithm = algorithm_of(DQN, spaces.Discrete(2), dueling=True)
    fill(algorithm.network, [0, 0, 0], [10, 1, 5])
    assert algorithm.q(algorithm.network, column(0)).tolist() == [[8, 12]]


def test_the_target_is_copied_on_schedule():
    algorithm, batch = replayed(target_every=2, lr=0)
    for bias in ([3, 5], [0, 1]):
        algorithm.update(batch)
        algorithm.updates += 1
        assert algorithm.target.bias.tolist() == bias


@pytest.mark.parametrize(("max_grad_norm", "share"), [(0, 1), (2.5, 0.5), (10, 1)])
def test_gradients_are_clipped(max_grad_norm, share):
    algorithm, _ = replayed(max_grad_norm=max_grad_norm)
    algorithm.gradient_step((algorithm.network.bias * floats(3, 4)).sum(), algorithm.optimizer)
    assert algorithm.optimizer.means[1].tolist() == pytest.approx([0.1 * 3 * share, 0.1 * 4 * share], 1e-5)


def soft(**settings):
    """The actor is tanh N(0.3, 0.5²). Each pair of critics crosses at x = 0. Returns its next two draws as well."""
    algorithm = algorithm_of(SAC, spaces.Box(-1, 1, (1,)), **settings)
    fill(algorithm.network, [0, 0], [0.3, math.log(0.5)])
    for pair, bias in ((algorithm.critics, 0), (algorithm.targets, 7)):
        fill(pair[0], [1, 2], [bias])
        fill(pair[1], [-1, 2], [bias])
    algorithm.log_temperature.assign(math.log(0.2))
    algorithm.rng.seed(5)
    noise = Generator(5).normal(2).numpy().astype(float)
    action = np.tanh(0.3 + 0.5 * noise)
    log_prob = -(noise**2) / 2 - math.log(0.5 * math.sqrt(2 * math.pi)) - np.log(1 - action**2)
    batch = ReplayBatch(column(1, -2), column(0.5, 0), floats(1, 2), floats(0.9, 0.5), column(3, -4), None, 1.0, None)
    return algorithm, batch, action, log_prob


def test_sac_critics():
    algorithm, batch, action, log_prob = soft()
    target = np.array([1, 2]) + np.array([0.9, 0.5]) * (np.array([-3, -4]) + 2 * action + 7 - 0.2 * log_prob)
    errors = np.array([[1 + 1, -2], [-1 + 1, 2]]) - target
    assert algorithm.critic_loss(batch).item() == pytest.approx((errors**2).mean(), 1e-5)


def test_sac_actor_and_temperature():
    algorithm, batch, action, log_prob = soft(target_entropy=-3)
    loss, shortfall = algorithm.actor_loss(batch.obs), log_prob.mean() - 3
    lower = np.array([-1, -2]) + 2 * action
    assert loss.item() == pytest.approx((0.2 * log_prob - lower).mean() - math.log(0.2) * shortfall, 1e-5)
    loss.backward()
    assert algorithm.log_temperature.grad.item() == pytest.approx(-shortfall, 1e-5)
    slope = 0.2 * 2 * action - 2 * (1 - action**2)  # of that loss, by the Gaussian's mean
    assert algorithm.network.bias.grad.numpy()[0] == pytest.approx(slope.mean(), 1e-4)


def test_sac_targets_move_by_tau():
    algorithm, batch, *_ = soft(tau=0.25, lr=0)
    algorithm.update(batch)
    assert [target.bias.item() for target in algorithm.targets] == [7 * 0.75] * 2


def test_crossq_normalises_present_and_next_pairs_in_one_batch():
    options = {"hidden": (1,), "batch_norm": True, "normalize": False}
    algorithm, (_, batch, action, log_prob) = SAC(LINE, spaces.Box(-1, 1, (1,)), **options).learner.algorithm, soft()
    fill(algorithm.network.layers[-1], [0, 0], [0.3, math.log(0.5)])
    for critic, scale in zip(algorithm.critics, (1, -2), strict=True):
        fill(critic.state, [1], [0])
        fill(critic.layers[0], [scale], [0])
        critic.action.weight.assign(2)
    algorithm.log_temperature.assign(math.log(0.2))
    algorithm.rng.seed(5)
    x = np.array([1, -2, 3, -4]) + 2 * np.array([0.5, 0, *action])
    values = np.outer([1, -2], np.maximum((x - x.mean()) / math.sqrt(x.var() + 1e-3), 0))
    errors = values[:, :2] - ([1, 2] + np.array([0.9, 0.5]) * (values[:, 2:].min(axis=0) - 0.2 * log_prob))
    assert algorithm.critic_loss(batch).item() == pytest.approx((errors**2).mean(), 1e-5)
    algorithm.actor_loss(batch.obs)  # leaves the running statistics alone
    norm = algorithm.critics[0].norms[0]
    assert [norm.mean.item(), norm.variance.item()] == pytest.approx([0.01 * x.mean(), 0.99 + 0.01 * x.var()], 1e-4)


def test_a_delayed_actor_learns_at_every_third_update():
    (algorithm, batch, *_), moved = soft(actor_every=3), []
    for update in range(4):
        algorithm.updates.assign(update)
        before = algorithm.network.bias.tolist()
        algorithm.update(batch)
        moved.append(algorithm.network.bias.tolist() != before)
    assert moved == [True, False, False, True]


def test_pink_noise_is_standard_normal_and_correlated_only_in_time():
    now, soon, late = (PinkNoise(0)(Tensor(time), (2000, 2)).numpy() for time in (0, 1, 500))
    assert (now.mean(), now.std()) == pytest.approx((0, 1), abs=0.05)
    pairs = [(soon[:, 0], 6 / 7), (late[:, 0], 0), (now[:, 1], 0), (np.roll(now[:, 0], 1), 0)]
    for other, correlation in pairs:
        assert np.corrcoef(now[:, 0], other)[0, 1] == pytest.approx(correlation, abs=0.06)

"""`policy` is what was trained: the live network, or a short average of its weights."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketautograd import Generator, Tensor, jit, nn, optim, zeros
from pocketenvs import Pendulum
from pocketrl import DQN, SAC, UsageError
from pocketrl.networks.average import WeightAverage

ZERO = np.zeros(1, np.float32)


def test_jitter_is_averaged_away_and_the_scaling_is_the_latest():
    weight, scale = zeros(()), zeros(())
    average = WeightAverage({"weight": weight}, {"scale": scale})
    for update in range(1000):
        weight.assign(5 + (-1) ** update)
        scale.assign(1e12 if update < 999 else 2)
        average.follow(Tensor(update), 1)
    assert {name: x.item() for name, x in average.state_dict().items()} == {
        "weight": pytest.approx(5, abs=0.05),
        "scale": 2,
    }


def test_it_follows_a_harder_world_and_nothing_is_dropped(tiny):
    prizes = [[5.0, 0, 0]]
    env = tiny.Bandit(tiny.ONE, spaces.Discrete(3), [ZERO], lambda _, action: prizes[0][action])
    agent = tiny.small_for("dqn", env, epsilon_end=0.2, lr=1e-2, buffer_size=500)
    agent.train(env, steps=6000)
    prizes[0] = [-2.0, -1, -2]
    agent.train(env, steps=1000)
    assert agent.policy(ZERO) == 1
    agent.configure(lr=0, buffer_size=20_000)
    prizes[0] = [-9.0] * 3
    agent.train(env, steps=12_000)
    assert (len(tiny.stored(agent, "reward")), agent.progress().epsilon) == (12_000, pytest.approx(0.2))


def test_updates_that_were_put_off_reach_it_and_are_bounded(tiny):
    agent = tiny.small("dqn", auto_update=False, lr=1e-2)
    for step in range(30_000):
        agent.observe([step % 2], step % 4 // 2, step % 2 == step % 4 // 2, ZERO, terminated=True)
    agent.configure(auto_update=True)
    agent.observe(ZERO, 0, 1, ZERO, terminated=True)
    assert (agent.updates, agent.update()) == (4, 9996)
    assert [agent.policy([x]) for x in (0, 1)] == [0, 1]


def by_an_optimiser(network):
    optimizer = optim.SGD([network.layers[-1].bias], lr=1)
    jit(lambda: (optimizer.zero_grad(), (-50 * network.layers[-1].bias[1]).backward(), optimizer.step()))()


@pytest.mark.parametrize(
    "edit",
    [
        by_an_optimiser,
        lambda network: network.layers[-1].bias.data.__setitem__(1, 50),
        lambda network: network.load_state_dict(network.state_dict() | {"layers.1.bias": np.float32([0, 50])}),
    ],
)
@pytest.mark.parametrize("reader", ["policy", "file", "export"])
def test_weights_set_by_hand_are_used(tiny, tmp_path, edit, reader):
    agent = tiny.small_for("dqn", tiny.Still())
    network = agent.network
    agent.train(steps=300)
    edit(network)
    if reader == "file":
        agent.save(tmp_path / "agent", policy_only=True)
        agent = pocketrl.load(tmp_path / "agent")
    if reader == "export":
        assert f"{network.layers[-1].bias.numpy()[1]!s}f" in agent.export(tmp_path / "brain.c").paths[0].read_text()
    assert agent.scores(ZERO) == pytest.approx(network(Tensor(agent.activations(ZERO)[:1][0][None])).numpy()[0], 1e-5)


def test_looking_at_the_network_changes_no_weights(tiny):
    plain, watched = (tiny.small_for("dqn", "cartpole") for _ in range(2))
    plain.train(steps=600)
    watched.train(
        steps=600, every=50, callback=lambda now: [now.agent.network, now.agent.policy([0] * 4, temperature=1)]
    )
    assert tiny.differences(plain, watched) == []


def test_a_layer_frozen_between_calls_stays_and_a_replaced_one_is_refused(tiny, tmp_path):
    agent = tiny.small_for("dqn", "cartpole")
    first, last = agent.network.layers
    agent.train(steps=100)
    first.requires_grad_(False)
    before = first.weight.tolist(), last.weight.tolist()
    agent.train(steps=100)
    assert first.weight.tolist() == before[0] and last.weight.tolist() != before[1]
    agent.network.layers[-1] = nn.Linear(16, 2)
    for call in (lambda: agent.policy([0] * 4), lambda: agent.train(steps=10), lambda: agent.save(tmp_path / "agent")):
        with pytest.raises(UsageError, match="load_state_dict"):
            call()


class Noisy(nn.Linear):
    def __init__(self, inputs, outputs, seed):
        super().__init__(inputs, outputs, seed=seed)
        self.rng = Generator(seed)

    def forward(self, x):
        y = super().forward(x)
        return y + self.rng.normal(y.shape) if self.training else y


def test_the_policy_is_in_eval_mode_and_training_in_the_networks_own(tiny, backend):
    agent = tiny.small("dqn", network=Noisy, explore_steps=0, epsilon_end=0)
    assert agent.scores(ZERO).tolist() == agent.scores(ZERO).tolist() == agent.network.bias.tolist()
    assert len({agent.act(ZERO) for _ in range(30)}) == 2
    agent.network.eval()
    assert {agent.act(ZERO) for _ in range(30)} == {agent.policy(ZERO)}


@pytest.mark.parametrize("agent_name", ["ppo", "sac"])
def test_values_come_from_a_trained_critic_in_eval_mode(tiny, eager, agent_name, tmp_path):
    agent = tiny.small(agent_name, network=Noisy)
    before = tiny.state(agent)
    assert agent.values([ZERO]) == agent.values([ZERO]) and tiny.differences(before, agent) == []
    agent.save(tmp_path / "policy", policy_only=True)
    with pytest.raises(pocketrl.UsageError, match="no critic"):
        pocketrl.load(tmp_path / "policy", network=Noisy).values([ZERO])


@pytest.mark.slow
def test_a_policy_only_actor_is_not_led_by_its_new_critics(tmp_path):
    drops = []
    for seed in range(5):  # which of them dip for a moment depends on the processor's rounding
        agent = SAC.for_env("pendulum", hidden=(32, 32), seed=seed)
        agent.train(steps=10_000)
        agent.save(tmp_path / "policy", policy_only=True)
        start, loaded = agent.evaluate().mean, pocketrl.load(tmp_path / "policy")
        history = loaded.train(Pendulum(), steps=7500, evaluate_every=1500, evaluate_episodes=100)
        assert start > -200
        drops.append(start - min(mean for _, mean in history.evaluations))
    assert np.median(drops) < 50
    assert loaded.policy([1, 0, 1]) != agent.policy([1, 0, 1])
    assert loaded.state()["statistics.mean"].tolist() == agent.state()["statistics.mean"].tolist()


class Aliased(gymnasium.Env):
    """Sutton and Barto's short corridor: all cells look alike, and the second reverses the actions."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.cell = max(self.cell + (1 if action != (self.cell == 1) else -1), 0)
        return 0, -1.0, self.cell == 3, False, {}


def test_a_policy_that_must_be_random_is_scored_at_temperature_one(tiny):
    env = gymnasium.wrappers.TimeLimit(Aliased(), 100)
    agent = tiny.small_for("ppo", env, rollout_steps=256, batch_size=128)
    agent.train(steps=5000)
    assert agent.evaluate(episodes=5).mean == -100
    assert agent.evaluate(episodes=1000, temperature=1).mean == pytest.approx(-12, abs=1)


@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_temperature_sharpens_the_learned_distribution_and_keeps_the_mask(tiny, name):
    agent = tiny.small(name, action_space=spaces.Discrete(3))
    agent.network.layers[-1].weight.assign(0)
    agent.network.layers[-1].bias.assign(np.log([1, 9, 2]))
    for temperature, share in [(0, 1), (0.5, 4 / 5), (1, 2 / 3), (1e35, 1 / 2)]:
        drawn = np.bincount([agent.policy(ZERO, [1, 0, 1], temperature) for _ in range(3000)]) / 3000
        assert drawn.tolist() == [pytest.approx(1 - share, abs=0.03), 0, pytest.approx(share, abs=0.03)]


def test_periodic_evaluation_reports_its_choice_and_leaves_the_agent_alone(tiny):
    def spoil(now):
        if now.steps == 3000:
            now.agent.network.layers[-1].bias.assign([100, 0])
            now.agent.configure(lr=0)

    agent = DQN.for_env(tiny.Delayed(), hidden=(16,), warmup=100, explore_steps=500)
    twin = copy.deepcopy(agent)
    history = agent.train(steps=4500, evaluate_every=1000, callback=spoil)
    twin.train(steps=4500, callback=spoil)
    assert history.evaluations[-3:] == [(3000, 1), (4000, 0), (4500, 0)]
    assert (history.best.steps, history.best.agent.evaluate().mean, agent.evaluate().mean) == (3000, 1, 0)
    assert "best at step 3,000 with 1" in repr(history) and tiny.differences(agent, twin) == []


class Scaled(nn.Module):
    def __init__(self, inputs, outputs, seed):
        self.body, self.gain = nn.MLP(inputs, [4, outputs], seed=seed), 1.0

    def forward(self, x):
        return self.body(x) * self.gain


def test_changes_by_hand_reach_targets_copies_and_files(tiny, tmp_path, backend):
    agent = tiny.small_for("dqn", tiny.Counter(), network=Scaled)
    agent.train(steps=20)
    agent.network.eval().body.layers[0].requires_grad_(False)
    agent.network.gain, scaling = -2.0, agent.state()["scaling.scale"].item()
    agent.train(steps=20)
    assert agent.learner.algorithm.target.gain == -2 and agent.state()["scaling.scale"].item() == scaling
    agent.save(tmp_path / "agent")
    for twin in (copy.deepcopy(agent), agent.rebuilt(), pocketrl.load(tmp_path / "agent", Scaled)):
        assert twin.scores([1]).tolist() == agent.scores([1]).tolist()
        assert not twin.network.training and not twin.network.parameters()[0].requires_grad
    agent.network.body.activation = Tensor.tanh
    assert copy.deepcopy(agent).scores([1]).tolist() == agent.scores([1]).tolist()
    with pytest.warns(UserWarning, match="network.body.activation was set by hand"):
        agent.save(tmp_path / "agent")


def test_values_take_lists_batches_and_masks(tiny, eager):
    agent = tiny.small("dqn", spaces.Tuple([spaces.Discrete(3)] * 2))
    scores = np.array([agent.scores(obs) for obs in [(0, 1), (2, 2)]])
    for batch in ([(0, 1), (2, 2)], ((0, 1), (2, 2)), [[0, 1], [2, 2]], (np.array([0, 2]), np.array([1, 2]))):
        assert agent.batch_scores(batch) == pytest.approx(scores, abs=1e-6)
    assert agent.values(batch, [[1, 0], [0, 1]]) == pytest.approx(scores.diagonal(), abs=1e-6)
    with pytest.raises(UsageError, match="has 2 parts"):
        agent.values([np.zeros(3), np.zeros(3)])

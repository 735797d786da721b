"""Learning from a recording, and training on from there."""

import math

import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketautograd import Tensor, nn
from pocketrl import DQN, PPO, SAC, CheckpointError, Recording, UsageError
from pocketrl.algorithms import DemonstrationBatch, Gaussian, OffPolicy
from pocketrl.files import checkpoint
from pocketrl.loops import imitation

LINE, TWO, LEVER = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2), spaces.Box(-1, 1, (1,))


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(imitation, "ROUND", 50)


def recorded(episodes, observation_space=LINE, action_space=TWO, ending="terminated"):
    """From a list of (observation, action, reward) for each episode. An episode's last observation is seen twice."""
    recording = Recording(observation_space, action_space)
    for steps in episodes:
        for place, (obs, action, reward) in enumerate(steps, 1):
            following = steps[min(place, len(steps) - 1)][0]
            recording.add(obs, action, reward, following, **{ending: place == len(steps)})
    return recording


def holding(agent, recording):
    """The agent's algorithm, with the recording in its table and nothing learned."""
    algorithm = agent.learner.algorithm
    algorithm.demonstrations = imitation._demonstrations(agent.learner, recording)
    return algorithm, algorithm.demonstrations


def linear(kind, action_space, bias, **settings):
    agent = kind(LINE, action_space, network=lambda n, m, seed: nn.Linear(n, m, seed=seed), normalize=False, **settings)
    agent.network.weight.assign(0)
    agent.network.bias.assign(bias)
    return agent


@pytest.mark.parametrize("name", ["dqn", "sac", "ppo", "stream"])
def test_each_kind_of_agent_copies_a_rule_and_resumes_exactly(name, tiny, tmp_path):
    continuous = name == "sac"
    world, no, yes = (tiny.Still(LEVER), [-0.5], [0.5]) if continuous else (tiny.Delayed(), 0, 1)
    episodes = [
        [(x, yes if x > 0 else no, 1)] for x in np.linspace(-2, 2, 40)[np.random.default_rng(0).permutation(40)]
    ]
    agent = tiny.small_for(name, world)
    result = agent.imitate(recorded(episodes, world.observation_space, world.action_space))
    assert (result.steps, result.episodes, result.stopped, agent.steps) == (40, 40, "held-out", 0)
    assert np.ravel(agent.batch_policy([[-1.0], [1.0]])) == pytest.approx(np.ravel([no, yes]), abs=0.15)
    if continuous:
        with pytest.raises(UsageError, match="no values until it trains"):
            agent.values([[1.0]])
    else:
        assert agent.values([[1.0]]) == pytest.approx(1, abs=0.15)
    agent.train(world, steps=48)
    agent.save(tmp_path / "agent")
    twin = pocketrl.load(tmp_path / "agent")
    for each in (agent, twin):
        each.train(world, steps=48)
    assert agent.updates
    assert not tiny.differences(agent, twin)


@pytest.mark.parametrize("memory", [{"frames": 3}, {"recurrent": True, "sequence_steps": 6}])
def test_a_cue_is_remembered(memory, tiny):
    agent = tiny.small("ppo", LINE, **memory)
    cues = [0, 1, 1, 0] * 5
    assert agent.imitate(recorded([[(2.0 * cue - 1, 0, 0), (0.0, 0, 0), (0.0, cue, 1)] for cue in cues])).error == 0
    for cue in (0, 1):
        life = agent.episode(learn=False)
        assert [life.act([x]) for x in (2 * cue - 1, 0, 0)] == [0, 0, cue]


def test_images_lists_masks_and_mixed_actions(tiny):
    seen = spaces.Dict(view=spaces.Box(0, 255, (5, 5), np.uint8), foes=spaces.Sequence(LEVER))
    hands = spaces.Dict(fire=spaces.Discrete(3), turn=spaces.Box(0, 10, (1,)))
    recording, agent = Recording(seen, hands), tiny.small("reinforce", seen, hands, max_items=2, channels=(4,))
    cases = [({"view": np.full((5, 5), 200 * a), "foes": [[0.5]] * b}, a, b) for a in (0, 1) for b in (0, 1)]
    for obs, a, b in cases * 3:
        recording.add(obs, {"fire": a, "turn": [2 + 5 * b]}, 0, None, terminated=True, mask=[1, 1, 0])
    agent.imitate(recording)
    for obs, a, b in cases:
        action = agent.policy(obs, mask=[1, 1, 0])
        assert (action["fire"], action["turn"][0]) == (a, pytest.approx(2 + 5 * b, abs=0.3))


def test_the_held_out_error_is_of_episodes_not_yet_learned(tiny):
    recording = recorded([[(0.0, 0, 0)]] * 8 + [[(1.0, 1, 0)]] * 2)
    result = tiny.small("reinforce", LINE).imitate(recording)
    assert (result.held_out_error, result.error) == (1, 0)
    assert result.updates == 2 * 50 * (1 + imitation.PATIENCE)


def test_an_algorithm_of_ones_own(tiny):
    class Algorithm(OffPolicy):
        accepts = ("Box",)

        def build(self):
            self.network = self.make_network(self.inputs, 1)

        def distribution(self, obs, mask):
            return Gaussian(self.network(obs), 0.1)

    agent = type("Own", (pocketrl.Agent,), {"algorithm": Algorithm})(LINE, LEVER, hidden=(8,))
    result = agent.imitate(recorded([[(1.0, [0.25], 0)]], LINE, LEVER))
    assert (agent.policy([1.0]), result.held_out_error) == (pytest.approx([0.25], abs=0.01), None)


@pytest.mark.usefixtures("eager")
class TestByHand:
    @pytest.mark.parametrize(("lengths", "kept"), [([10], 8), ([5] * 5, 20), ([6, 4], 6), ([99, 1], 80), ([3], 3)])
    def test_which_steps_are_held_out(self, lengths, kept):
        _, shown = holding(DQN(LINE, TWO), recorded([[(float(x), 0, 0) for x in range(n)] for n in lengths]))
        assert imitation._first_held_out(shown) == kept

    def test_frames_stop_at_an_episodes_start_and_recordings_add_up(self):
        agent = DQN(LINE, TWO, frames=3)
        holding(agent, recorded([[(1.0, 0, 0), (2.0, 0, 0), (3.0, 0, 0)]]))
        _, shown = holding(agent, recorded([[(7.0, 0, 0), (8.0, 0, 0)]]))
        rows = Tensor([1, 2, 3, 4, 5])
        assert shown.observations("obs", rows).tolist() == [[1, 1, 1], [1, 1, 2], [1, 2, 3], [7, 7, 7], [7, 7, 8]]
        assert shown.observations("next_obs", rows).tolist() == [[1, 1, 2], [1, 2, 3], [2, 3, 3], [7, 7, 8], [7, 8, 8]]

    @pytest.mark.parametrize(("ending", "returns"), [("terminated", [4, 4]), ("truncated", [4 / 0.75, 8])])
    def test_returns(self, ending, returns):
        _, shown = holding(DQN(LINE, TWO), recorded([[(0.0, 0, 2), (1.0, 0, 4)]] * 2, ending=ending))
        assert shown.returns(shown["reward"].data, 0.5)[1:] == pytest.approx(returns * 2)

    def test_the_margin_loss(self):
        algorithm = linear(DQN, spaces.Discrete(3), [1, 1.5, 9]).learner.algorithm
        legal = Tensor(np.array([[1, 1, 0], [1, 1, 0], [1, 1, 1]], bool))
        batch = DemonstrationBatch(Tensor(np.zeros((3, 1), np.float32)), legal, Tensor([0, 1, 2]), 10.0)
        margin_loss = ((1.5 + 1 - 1) + (1 + 1 - 1.5) + 0) / 3
        assert algorithm.imitation_loss(batch).item() == pytest.approx(margin_loss)
        error = 0.5 * (2**2 + 0 + 1**2) / 3 / 10
        assert algorithm.pretraining_loss(batch, Tensor([3, 1.5, 8])).item() == pytest.approx(margin_loss + error)

    @pytest.mark.parametrize(("steps", "weight"), [(0, 2), (200, 0.5), (10**6, 0)])
    def test_the_anchor_pulls_by_its_fading_weight(self, steps, weight):
        agent = linear(PPO, TWO, [math.log(3), 0], imitation_weight=2, imitation_halflife=100, max_grad_norm=0)
        algorithm, _ = holding(agent, recorded([[(0.0, 1, 0)]]))
        algorithm.steps.assign(steps)
        algorithm.gradient_step(0 * algorithm.network.bias.sum(), algorithm.optimizer)
        assert algorithm.network.bias.grad.tolist() == pytest.approx([0.75 * weight, -0.75 * weight], abs=1e-5)

    def test_sacs_anchor_is_on_the_actor_and_grows_with_the_returns(self):
        algorithm, shown = holding(linear(SAC, LEVER, [0, 0]), recorded([[(0.0, [0.5], 0)]], LINE, LEVER))
        shown.typical_return.assign(3)
        algorithm.gradient_step(0 * algorithm.critics[0].bias.sum(), algorithm.critic_optimizer)
        assert algorithm.network.bias.grad is None
        algorithm.gradient_step(0 * algorithm.network.bias.sum(), algorithm.actor_optimizer)
        assert algorithm.network.bias.grad.tolist() == pytest.approx([3 * 2 * -0.5, 0])

    def test_sac_from_a_policy_only_file_is_pulled_toward_it(self, tiny, tmp_path):
        agent = tiny.small("sac", LINE, hidden=(), normalize=False, keep_best=False)
        agent.network.layers[0].bias.assign([math.atanh(0.25), 0])
        agent.save(tmp_path / "policy", policy_only=True)
        agent = pocketrl.load(tmp_path / "policy")
        agent.network.layers[0].bias.assign([math.atanh(0.75), 0])
        agent.learner.algorithm.updates.assign(10_000)
        held, free = agent.rebuilt(), agent.rebuilt(imitation_weight=0)
        losses = [x.learner.algorithm.actor_loss(Tensor([[0.0]])).item() for x in (held, free)]
        assert losses[0] - losses[1] == pytest.approx(0.5 * (0.75 - 0.25) ** 2, abs=1e-5)

    @pytest.mark.parametrize("prioritized", [False, True])
    def test_half_of_each_batch_is_demonstrated_until_the_world_changes(self, prioritized, tiny):
        settings = {"buffer_size": 4, "batch_size": 1000, "warmup": 99, "n_step": 2, "gamma": 0.5}
        agent = tiny.small("dqn", LINE, normalize=False, prioritized=prioritized, **settings)
        algorithm, _ = holding(agent, recorded([[(5.0, 1, 2), (6.0, 1, 4)]]))
        for _ in range(9):
            agent.observe([0], 0, 0, None, terminated=True)
        batch = algorithm.next_batch()
        found = np.column_stack([batch.obs.data, batch.action.data, batch.reward.data])
        kinds, counts = np.unique(found, axis=0, return_counts=True)
        assert (kinds.tolist(), counts) == ([[0, 0, 0], [5, 1, 4], [6, 1, 4]], pytest.approx([500, 250, 250], abs=50))
        algorithm.update(batch)
        algorithm.experience.loaded()  # which refuses a priority on row 0
        agent.explore_again()
        agent.observe([0], 0, 0, None, terminated=True)
        assert not algorithm.next_batch().obs.data.any()
        assert algorithm.imitation_weight(algorithm.demonstrations).item() == 0

    def test_what_cannot_be_imitated_changes_nothing(self, tiny):
        agent = tiny.small("dqn", LINE)
        before = tiny.state(agent)
        for recording, complaint in [
            ("play.safetensors", "Recording.load"),
            (Recording(LINE, TWO), "no steps"),
            (recorded([[(0, 0, 0)]], spaces.Discrete(4)), "observations are Discrete"),
            (recorded([[(0.0, 0, 0)]], LINE, spaces.Discrete(3)), "actions are Discrete"),
        ]:
            with pytest.raises(UsageError, match=complaint):
                agent.imitate(recording)
        assert not tiny.differences(agent, before)

    def test_no_time_still_gives_a_result_and_ends_the_early_exploring(self, tiny):
        agent = tiny.small("dqn", LINE, epsilon_end=0.25)
        assert agent.imitate(recorded([[(0.0, 0, 0)]]), seconds=0).stopped == "seconds"
        assert agent.progress().epsilon == 0.25

    @pytest.mark.parametrize(
        ("name", "value", "complaint"),
        [("action", 2, "outside its space"), ("terminated", False, "don't agree"), ("reward", np.nan, "NaN")],
    )
    def test_forged_demonstrations(self, name, value, complaint, tiny, tmp_path, monkeypatch):
        holding(agent := tiny.small("dqn", LINE), recorded([[(0.0, 0, 0)]]))[1][name].data[1] = value
        with monkeypatch.context() as patch:
            patch.setattr(checkpoint, "_not_finite", lambda arrays: None)
            agent.save(tmp_path / "agent")
        with pytest.raises(CheckpointError, match=complaint):
            pocketrl.load(tmp_path / "agent")

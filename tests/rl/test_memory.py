"""Frames and the GRU: what each character remembers, and what is stored."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import pocketrl
from pocketautograd import Generator, Tensor, no_grad, stack, where, zeros
from pocketenvs import Simulator, SimulatorEnv
from pocketrl import DQN, PPO, UsageError

MEMORIES = [("dqn", {"frames": 4, "share_frames": True}), ("ppo", {"recurrent": True, "sequence_steps": 8})]


class Cue(Simulator):
    """Shows a sign at the first step alone, and pays for naming it at the fourth."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, rng, n):
        return {"cue": rng.integers(2, n), "time": zeros(n, np.int64)}

    def step(self, state, action, rng):
        last = state["time"] == 3
        return {**state, "time": state["time"] + 1}, (last & (action == state["cue"])).astype(np.float32), last

    def observe(self, state, rng):
        return stack([where(state["time"] == 0, 2.0 * state["cue"] - 1, 0), state["time"] / 4], axis=1)


def history(cue):
    return [np.float32([(2 * cue - 1) * (time == 0), time / 4]) for time in range(4)]


@pytest.mark.parametrize(("agent_name", "memory"), MEMORIES)
def test_each_character_recalls_its_own_cue_and_a_file_resumes_exactly(tiny, agent_name, memory, tmp_path):
    agent = tiny.small_for(agent_name, Cue(), n_envs=3, lr=5e-3, explore_steps=500, **memory)
    agent.train(steps=4001)
    assert agent.evaluate().mean == 1
    lives = [agent.episode(learn=False) for _ in range(2)]
    for seen in zip(history(0), history(1), strict=True):
        scores = [life.scores(obs) for life, obs in zip(lives, seen, strict=True)]
        answers = [life.act(obs) for life, obs in zip(lives, seen, strict=True)]
    assert answers == np.argmax(scores, axis=1).tolist() == [0, 1]

    agent.save(tmp_path / "agent")
    loaded = pocketrl.load(tmp_path / "agent")
    agent.train(steps=300)
    loaded.train(Cue(), steps=300)
    assert tiny.differences(agent, loaded) == []


@pytest.mark.parametrize(("agent_name", "memory"), MEMORIES)
def test_characters_that_take_turns_in_a_game_learn_to_recall(tiny, agent_name, memory):
    agent, rng = tiny.small_for(agent_name, Cue(), lr=5e-3, explore_steps=500, **memory), np.random.default_rng(0)
    for cues in rng.integers(2, size=(400, 3)):
        lives = [agent.episode() for _ in cues]
        for time in range(4):
            answers = [life.act(history(cue)[time]) for life, cue in zip(lives, cues, strict=True)]
        for life, answer, cue in zip(lives, answers, cues, strict=True):
            life.reward(float(answer == cue))
            life.end()
    assert agent.evaluate(SimulatorEnv(Cue()), episodes=20).mean == 1


@pytest.mark.parametrize("call", ["policy", "scores", "batch_policy", "values"])
def test_one_observation_is_refused_by_an_agent_with_memory(tiny, call):
    with pytest.raises(UsageError, match=r"episode\(learn=False\)"):
        getattr(tiny.small("dqn", frames=2), call)([[0.0]] if call in ("batch_policy", "values") else [0.0])


def test_observe_refuses_to_mix_two_characters_in_one_memory(tiny, eager):
    agent = tiny.small("dqn", frames=2)
    agent.observe([0.1], 0, 0, [0.2])
    agent.observe([0.7], 0, 0, [0.8])
    with pytest.raises(UsageError, match="several characters"):
        agent.observe([0.2], 0, 0, [0.3])


@pytest.mark.parametrize("mode", list(gymnasium.vector.AutoresetMode))
def test_frames_never_reach_into_another_episode(tiny, eager, mode):
    env = gymnasium.vector.SyncVectorEnv([lambda: tiny.Counter(3), lambda: tiny.Counter(2)], autoreset_mode=mode)
    agent = DQN(env.single_observation_space, env.single_action_space, frames=3, hidden=(2,))
    agent.train(env, steps=16)
    stored = {tuple(row) for row in np.hstack([tiny.stored(agent, "obs"), tiny.stored(agent, "next_obs")]).tolist()}
    assert stored == {(0, 0, 0, 0, 0, 1), (0, 0, 1, 0, 1, 2), (0, 1, 2, 1, 2, 3)}


@settings(max_examples=4)
@given(st.integers(1, 3), st.integers(8, 30), st.booleans(), st.integers(0, 99))
def test_shared_frames_give_back_the_transitions_that_were_stored(frames, capacity, prioritized, seed):
    options = {"frames": frames, "buffer_size": capacity, "prioritized": prioritized, "n_step": 1, "hidden": (2,)}
    agent = DQN(spaces.Box(0, 255, (2,), np.uint8), spaces.Discrete(2), share_frames=True, warmup=10**6, **options)
    rng, truth, lives = np.random.default_rng(seed), {}, {}
    for number in range(1, 150):
        obs, who = rng.integers(3, size=2).astype(np.uint8), rng.integers(3)
        life, seen = lives.get(who) or (agent.episode(), None)
        following = [*seen[1:], obs] if seen else [obs] * frames
        life.reward(number)
        truth[number], lives[who] = (seen, following), (life, following)
        if seen and rng.random() < 0.3:
            life.truncate(obs)
            del lives[who]
        else:
            life.act(obs)
    batch = agent.learner.experience.sample(Generator(0), Tensor(0.5), 1)
    assert len(set(batch.reward.tolist())) > capacity // 4
    for obs, number, next_obs in zip(batch.obs.tolist(), batch.reward.tolist(), batch.next_obs.tolist(), strict=True):
        assert [obs, next_obs] == [np.ravel(side).tolist() for side in truth[number]]


def test_a_minibatch_of_sequences_replays_the_states_that_the_agent_acted_in(eager):
    options = {"rollout_steps": 11, "n_envs": 3, "batch_size": 12, "sequence_steps": 6, "normalize": False}
    agent = PPO.for_env(Cue(), recurrent=True, frames=2, hidden=(5,), lr=0, **options)
    algorithm, checked = agent.learner.algorithm, []
    algorithm.network.layers[-1].weight.data[...] *= 300

    def update(batch):
        with no_grad():
            again = algorithm.distribution(batch.obs, batch.mask).log_prob(batch.action)
        np.testing.assert_allclose(again.numpy(), batch.log_prob.numpy(), atol=1e-5)
        checked.extend(batch.restart.numpy().ravel())
        return zeros(())

    algorithm.update = update
    agent.train(steps=66)
    assert 0.25 < np.mean(checked) < 0.5

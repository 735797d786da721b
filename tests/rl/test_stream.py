"""StreamAC: its step by hand, its queue, and starting from another agent."""

import numpy as np
import pytest
from gymnasium import spaces

from pocketautograd import nn
from pocketrl import DQN, PPO, StreamAC, UsageError

PLANE = spaces.Box(-9, 9, (2,))
STEPS = [([1, 2], 0, 3.0, [0, 1], False), ([0, 1], 1, -0.2, [2, 2], True), ([1, 1], 1, 0.1, [0.1, 0], False)]


def linear(**settings):
    def network(inputs, outputs, seed):
        return nn.Linear(inputs, outputs, bias=False, seed=seed)

    return StreamAC(PLANE, spaces.Discrete(2), network=network, normalize=False, keep_best=False, **settings)


def weights(agent):
    return [agent.state()[f"{name}.weight"].numpy().astype(np.float64) for name in ("network", "critic")]


def test_each_step_is_the_papers(backend):
    agent = linear(gamma=0.9, trace_decay=0.7, entropy=0.2, lr=0.5)
    (actor, critic), traces = weights(agent), [0, 0]
    for obs, action, reward, next_obs, terminated in STEPS:
        agent.observe(obs, action, reward, next_obs, terminated=terminated)
        x, chances = np.float64(obs), np.exp(obs @ actor) / np.exp(obs @ actor).sum()
        error = reward + 0.9 * (not terminated) * (next_obs @ critic).item() - (x @ critic).item()
        entropy_slope = -chances * (np.log(chances) - chances @ np.log(chances))
        gradients = np.outer(x, np.eye(2)[action] - chances + 0.2 * np.sign(error) * entropy_slope), x[:, None]
        traces = [0.9 * 0.7 * trace + gradient for trace, gradient in zip(traces, gradients, strict=True)]
        for weight, trace, bound in zip((actor, critic), traces, (3, 2), strict=True):
            weight += 0.5 * error * trace / max(bound * max(abs(error), 1) * abs(trace).sum(), 1)
        traces = [0, 0] if terminated else traces
        for ours, expected in zip(weights(agent), (actor, critic), strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-4)


def test_a_trace_never_joins_two_characters(eager):
    agents = [linear(trace_decay=decay) for decay in (0.9, 0)]
    for agent in agents:
        lives = agent.episode(), agent.episode()
        for time in range(8):
            lives[time % 2].act([time % 2, time / 8])
            lives[time % 2].reward(1.0)
    assert agents[0].updates == 6
    np.testing.assert_array_equal(weights(agents[0])[1], weights(agents[1])[1])


def test_a_full_queue_drops_what_comes_until_it_is_empty(eager):
    agent = linear(auto_update=False, queue_size=2)
    for obs, action, reward, next_obs, _ in STEPS:
        agent.observe(obs, action, reward, next_obs)
    assert (agent.steps, agent.update(), agent.update()) == (3, 2, 0)


def test_it_learns_cartpole():
    scores = []
    for seed in range(3):
        agent = StreamAC.for_env("cartpole", seed=seed)
        agent.train()
        scores.append(agent.evaluate(episodes=20).mean)
    assert np.median(scores) >= 475


def test_it_starts_from_a_teacher_and_stays_as_good():
    teacher = PPO.for_env("cartpole", frames=2, gamma=0.98)
    teacher.train()
    student = StreamAC.from_agent(teacher, hidden=(16, 16))
    assert (student.steps, student.env_name, student.settings.frames, student.settings.gamma) == (
        0,
        "cartpole",
        2,
        0.98,
    )
    history = student.train(steps=20_000, evaluate_every=5000)
    assert min(score for _, score in history.evaluations) > 0.9 * teacher.evaluate().mean > 400


def test_a_teacher_that_it_cannot_follow():
    with pytest.raises(UsageError, match="no GRU"):
        StreamAC.from_agent(PPO.for_env("cartpole", recurrent=True))
    with pytest.raises(UsageError, match="leave frames out"):
        StreamAC.from_agent(DQN.for_env("cartpole"), frames=2)

"""Images, sets, memory and mixed actions: exports act and learn as Python does."""

from itertools import pairwise

import numpy as np
import pytest
from gymnasium import spaces
from onnx.reference import ReferenceEvaluator

from pocketrl import DQN, PPO, SAC

PICTURE = spaces.Box(0, 255, (2, 15, 16), np.uint8)
ARENA = spaces.Dict(bullets=spaces.Sequence(spaces.Box(-1, 1, (2,))), me=spaces.Box(-1, 1, (2,)))
ENEMY = spaces.Dict(fire=spaces.Discrete(3), move=spaces.Box(-1, 1, (2,)))
REPLAY = {"buffer_size": 12, "batch_size": 4, "warmup": 4, "train_every": 3, "frames": 2}
ROLLOUT = {"rollout_steps": 8, "batch_size": 8, "epochs": 2, "sequence_steps": 4, "recurrent": True, "max_items": 3}
CASES = {
    "picture": (DQN, PICTURE, spaces.Discrete(3), {**REPLAY, "channels": (2,), "explore_steps": 20}),
    "frames": (SAC, spaces.Box(-1, 1, (12,)), spaces.Box(-1, 1, (2,)), REPLAY),
    "recurrent": (PPO, ARENA, ENEMY, ROLLOUT),
}


def observations(space, n, seed):
    """Each one, and its numbers as the header lays them out."""
    rng = np.random.default_rng(seed)
    for _ in range(n):
        if space is ARENA:
            me, bullets = np.float32(rng.uniform(-1, 1, 2)), np.float32(rng.uniform(-1, 1, (rng.integers(4), 2)))
            row = np.hstack([len(bullets), bullets.ravel(), np.zeros(6 - bullets.size), me])
            yield {"bullets": tuple(bullets), "me": me}, np.float32(row)
        else:
            obs = rng.uniform(space.low, space.high).astype(space.dtype)
            yield obs, np.float32(obs.ravel())


def numbers(action):
    return np.hstack([action["fire"], action["move"]]) if isinstance(action, dict) else np.ravel(action)


def live(agent, seen):
    """Episodes of five steps. Yields what each step was given."""
    for time, ((obs, row), (next_obs, next_row)) in enumerate(pairwise(seen)):
        reward, ended = float(row[-1]), time % 5 == 4
        agent.observe(obs, action := agent.act(obs), reward, next_obs, terminated=ended)
        yield row, numbers(action), reward, next_row, int(ended)


@pytest.mark.parametrize("case", CASES)
def test_c_and_onnx_carry_the_same_memory(case, build, tmp_path, monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "0")
    kind, space, action_space, settings = CASES[case]
    agent = kind(space, action_space, hidden=(6,), lr=0.02, **settings)
    list(live(agent, list(observations(space, 18, 0))))
    brain = build(agent.export(tmp_path / "brain.c", learner=True))
    model = ReferenceEvaluator(str(agent.export(tmp_path / "brain.onnx").paths[0]))
    out = np.zeros(agent.learner.actions.shape or 1, np.int32 if kind is DQN else np.float32)

    life, memory = agent.episode(learn=False), np.zeros((1, agent.learner.memory.width), np.float32)
    for obs, row in observations(space, 6, 1):
        action, remembered = model.run(["action", "next_memory"], {"obs": row[None], "memory": memory.copy()})
        assert brain.policy(memory, row, None, out) == 0
        np.testing.assert_allclose([out, action.ravel()], [numbers(life.act(obs))] * 2, atol=1e-4)
        np.testing.assert_allclose(remembered, memory, atol=1e-5)
    assert memory.any()

    twin, state = agent.rebuilt(), brain.new_state()
    for row, action, reward, next_row, ended in live(twin, list(observations(space, 24, 2))):
        assert brain.act(state, row, None, out) == 0
        np.testing.assert_allclose(out, action, atol=2e-3)
        assert brain.observe(state, row, None, out, reward, next_row, None, ended, 0) == 0
        while brain.due(state):
            assert brain.update(state) == 0
    assert brain.read(state, "updates") == twin.updates > agent.updates + 2

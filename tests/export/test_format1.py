"""States that 0.2.0's C learners stored, which every later release must open. outputs.json has what that C did."""

import ctypes
import json
from pathlib import Path

import numpy as np
import pytest

import pocketrl

KEPT = Path(__file__).with_name("format1")
OUTPUTS = json.loads((KEPT / "outputs.json").read_text())


@pytest.mark.parametrize("name", ["dqn", "reinforce", "ppo", "sac", "stream"])
def test_a_kept_state_is_imported_whole(name, monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "0")
    data, expected = (KEPT / f"{name}.bin").read_bytes(), OUTPUTS[name]
    agent = pocketrl.load(KEPT / f"{name}.safetensors").imported(data)
    assert (agent.steps, agent.updates) == (expected["steps"], expected["updates"])
    state, life = agent.state(), agent.episode(learn=False)
    assert [key for key in expected["arrays"] if state[key].numpy().tobytes() not in data] == []
    for obs, mask, best in zip(OUTPUTS["obs"], OUTPUTS["masks"], expected["best"], strict=True):
        np.testing.assert_allclose(np.ravel(life.act(obs, None if name == "sac" else mask)), best, atol=1e-4)


def test_a_kept_state_is_restored_by_a_new_export(build, tmp_path):
    brain = build(pocketrl.load(KEPT / "stream.safetensors").export(tmp_path / "brain.c", learner=True))
    state, data, action = brain.new_state(), np.fromfile(KEPT / "stream.bin", np.uint8), np.zeros(1, np.int32)
    assert brain.restore(state, data, ctypes.c_size_t(len(data))) == 0
    assert brain.read(state, "updates") == OUTPUTS["stream"]["updates"]
    for obs, mask, best in zip(OUTPUTS["obs"], OUTPUTS["masks"], OUTPUTS["stream"]["best"], strict=True):
        assert (brain.best(state, np.float32(obs), np.uint8(mask), action), action.tolist()) == (0, best)

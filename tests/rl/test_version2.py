"""Files in format version 2. `outputs.json` has what each agent made of some observations when it was saved."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import pocketrl

KEPT = Path(__file__).parent / "version2"
OUTPUTS = json.loads((KEPT / "outputs.json").read_text())


@pytest.mark.parametrize("name", OUTPUTS)
def test_it_opens_whole_acts_as_it_did_and_trains_on(eager, name):
    agent = pocketrl.load(file := KEPT / f"{name}.safetensors")
    arrays = agent._snapshot("policy" in name).arrays
    assert [key for key, x in safetensors.numpy.load_file(file).items() if not np.array_equal(x, arrays[key])] == []
    life, updates = agent.episode(learn=False), agent.updates
    for obs, outputs, action in OUTPUTS[name]:
        assert life.activations(obs)[-1] == pytest.approx(outputs, rel=1e-4, abs=1e-4)
        assert np.ravel(life.act(obs)) == pytest.approx(action, abs=1e-4)
    agent.train(steps=40)
    assert agent.updates > updates


def test_the_pool_and_the_recording_open():
    assert pocketrl.load(KEPT / "dqn-self-play.safetensors")._matches.pool.count == 2
    recording = pocketrl.Recording.load(KEPT / "recording.safetensors")
    assert (len(recording), recording.returns.sum()) == (30, sum(range(30)))

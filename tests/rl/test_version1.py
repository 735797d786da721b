"""Files that 0.1.0 saved. `outputs.json` has what that release made of some observations."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import pocketrl
from pocketautograd import Generator, nn

OLD = Path(__file__).parent / "version1"
OUTPUTS = json.loads((OLD / "outputs.json").read_text())


class Noisy(nn.Linear):
    """Version 1 didn't save a network's generator."""

    def __init__(self, inputs, outputs, seed):
        super().__init__(inputs, outputs, seed=seed)
        self.rng = Generator(seed)


def opened(name):
    return pocketrl.load(OLD / f"{name}.safetensors", network=Noisy if "network" in name else None)


@pytest.mark.parametrize("name", OUTPUTS)
def test_it_acts_as_it_did_and_trains_on(eager, tmp_path, name):
    agent = opened(name)
    agent.save(tmp_path / "again")
    for each in (agent, pocketrl.load(tmp_path / "again", network=agent.learner.factory)):
        for obs, outputs, action in OUTPUTS[name]:
            assert each.activations(obs)[-1] == pytest.approx(outputs, rel=1e-4, abs=1e-4)
            assert np.ravel(each.policy(obs)) == pytest.approx(action, rel=1e-6, abs=1e-4)
    updates = agent.updates
    for obs, *_ in OUTPUTS[name] * 12:
        agent.observe(obs, agent.act(obs), 1.0, obs)
    assert agent.updates > updates


@pytest.mark.parametrize("name", ["dqn", "ppo", "reinforce", "sac", "dqn-prioritized-float64"])
def test_it_opens_whole(name):
    old, new = safetensors.numpy.load_file(OLD / f"{name}.safetensors"), opened(name)._snapshot(False).arrays
    values = [array.ravel().astype(float).tolist() for array in new.values()]
    superseded = ("keeper.", "return_scaling.", "memory.priorities.tree", "statistics.sq", "returns.sq", "rewards.")
    kept = [key for key in old if key.startswith("keeper.shipped") or not key.startswith(superseded)]
    assert [key for key in kept if old[key].ravel().astype(float).tolist() not in values] == []


@pytest.mark.parametrize("name", ["dqn", "sac"])
def test_its_episodes_go_on(eager, name):
    agent, old = opened(name), safetensors.numpy.load_file(OLD / f"{name}.safetensors")
    agent.train(steps=0)
    assert agent.runner.lengths.tolist() == old["loop.runner.lengths"].tolist() != [0] * agent.runner.n

"""Checks on Windows that the DLL of a CartPole agent acts as the agent does, and goes on learning."""

import ctypes
import sys
from pathlib import Path

import gymnasium
import numpy as np

import pocketrl

agent, library = pocketrl.load(sys.argv[1]), ctypes.CDLL(str(Path(sys.argv[2]).resolve()))
state = np.zeros(agent.export("learner.c", learner=True).state, np.uint8)
action = np.zeros(1, np.int32)


def call(name, *arguments):
    """Call a function of the DLL, which must succeed. Arrays go as pointers."""
    result = library[f"brain_{name}"](*(x.ctypes if isinstance(x, np.ndarray) else x for x in arguments))
    assert result == 0, (name, result)


for obs in np.random.default_rng(0).normal(0, 0.1, (1000, 4)).astype(np.float32):
    call("policy", obs, None, action)
    assert action[0] == agent.policy(obs) or np.ptp(agent.scores(obs)) < 1e-4, obs  # rounding may break a tie

call("init", state, ctypes.c_uint64(0))
env = gymnasium.make("CartPole-v1")
obs, _ = env.reset(seed=0)
for _ in range(2000):
    call("act", state, obs, None, action)
    following, reward, terminated, truncated, _ = env.step(int(action[0]))
    call("observe", state, obs, None, action, ctypes.c_float(reward), following, None, int(terminated), int(truncated))
    while library.brain_due(state.ctypes):
        call("update", state)
    obs = env.reset()[0] if terminated or truncated else following

state.tofile("state.bin")
learned = agent.imported("state.bin")
assert learned.updates > agent.updates, (learned.updates, agent.updates)
score = learned.evaluate(episodes=20).mean
assert score >= 400, score
print(f"The DLL chose 1,000 actions as Python does, and scores {score:.0f} after 2,000 more steps of learning.")

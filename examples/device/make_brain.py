"""Export an untrained learner for the game in game.c: `python make_brain.py dqn build/brain.c`, or `stream`."""

import sys

import numpy as np
from gymnasium.spaces import Box, Discrete

from pocketrl import DQN, StreamAC

SPACES = Box(-np.inf, np.inf, (4,)), Discrete(2)


def export(name, path):
    if name == "stream":
        return StreamAC(*SPACES, hidden=(20, 20)).export(path, learner=True, ram="28KB")
    exploration = {"warmup": 200, "explore_steps": 1000, "epsilon_end": 0.1}
    agent = DQN(*SPACES, hidden=(32, 32), lr=3e-3, n_step=16, train_every=4, target_every=25, **exploration)
    return agent.export(path, learner=True, ram="200KB", batch_size=32)


if __name__ == "__main__":
    print(export(*sys.argv[1:]))

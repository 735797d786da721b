"""Export an untrained DQN learner for the game in game.c: `python make_brain.py build/brain.c`."""

import sys

import numpy as np
from gymnasium.spaces import Box, Discrete

from pocketrl import DQN

agent = DQN(
    Box(-np.inf, np.inf, (4,)),
    Discrete(2),
    seed=0,
    hidden=(32, 32),
    lr=3e-3,
    n_step=16,
    warmup=200,
    train_every=4,
    target_every=25,
    explore_steps=1000,
    epsilon_end=0.1,
)
print(agent.export(sys.argv[1], learner=True, ram=200 * 1024, batch_size=32))

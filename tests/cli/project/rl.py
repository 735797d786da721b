"""A user's own module, whose name is also a folder of ours."""

from pocketautograd import nn

PRIZE = 1.0


def linear(inputs, outputs, seed):
    return nn.Linear(inputs, outputs, seed=seed)

"""Export an untrained SAC learner for the page: `python make_brain.py brain.mjs`. It needs pocketrl[cross]."""

import sys

from pocketrl import SAC

print(SAC.for_env("pendulum").export(sys.argv[1], learner=True))

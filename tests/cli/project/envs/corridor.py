"""A user's own environment, which misbehaves on request."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np
import rl


class Corridor(gymnasium.Env):
    """Five steps, each worth `rl.PRIZE` for going right, and a little noise."""

    observation_space = gymnasium.spaces.Box(0, 5, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, jam_at=None, pause=0, chatty=False):
        self.jam_at, self.pause, self.chatty, self.total = jam_at, pause, chatty, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.chatty:
            print("a new corridor")
        self.place = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.total += 1
        self.place += 1
        if self.total == self.jam_at:
            raise ValueError("the door is jammed")
        if self.pause:
            time.sleep(self.pause)
        reward = rl.PRIZE * action + self.np_random.uniform(0, 0.01)
        return np.full(1, self.place, np.float32), reward, self.place == 5, False, {"right": bool(action), "note": "x"}


class Haunted(Corridor):
    """The nth run to reach its tenth step does what the nth word of the file `fates` says."""

    def step(self, action):
        if self.total == 10 and (fates := Path("fates").read_text().split()):
            Path("fates").write_text(" ".join(fates[1:]))
            if fates[0] == "crash":
                os._exit(7)
            if fates[0] == "hang":
                Path("hanging").write_text(str(os.getpid()))
                time.sleep(600)
            self.jam_at = 11 if fates[0] == "raise" else None
        return super().step(action)

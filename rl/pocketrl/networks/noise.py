"""Exploration noise that is correlated in time."""

import math

import numpy as np

from pocketautograd import Generator, Tensor, loop, zeros

OCTAVES = 7  # the slowest part holds for 128 steps
_STREAM = 3  # of random numbers


class PinkNoise:
    """Standard normal values whose power falls as 1/frequency along time (Eberhard et al., 2023).

    By Voss's method, they sum draws that hold for 2, 4, 8, ... steps. Those are hashed from the time, so no
    environment or character needs a state of its own.
    """

    def __init__(self, seed: int) -> None:
        self._origin = Generator(seed, _STREAM).state  # a tensor, so that every seed runs the same compiled code

    def __call__(self, time: Tensor, shape: tuple[int, ...]) -> Tensor:
        total = zeros(shape)

        def add(index: Tensor) -> None:
            held = Generator(0)
            period = (time + (1 << index)) >> (index + 1)  # staggered, so that one changes at each step
            held.state.assign(self._origin + (period * OCTAVES + index).astype(np.uint64))
            total.assign(total + held.normal(shape))

        loop(OCTAVES, add)
        return total / math.sqrt(OCTAVES)

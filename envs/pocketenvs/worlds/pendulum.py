"""Swing a pendulum up and hold it there, with a motor too weak to lift it."""

import math

import numpy as np
from gymnasium import spaces

from pocketautograd import Generator, Setting, Tensor, stack, zeros
from pocketenvs.arguments import real
from pocketenvs.simulator import Simulator, State

MAX_SPIN = 8.0  # rad/s
MAX_TORQUE = 2.0  # N·m
TICK = 0.05  # s


class Pendulum(Simulator):
    """Gymnasium's Pendulum-v1: the same dynamics and limits, in float64 as there. The rod weighs 1 kg.

    Observation: the cosine and sine of the angle from upright, and the spin (rad/s, within ±8).
    Action: one torque (N·m), clipped to ±2.
    Reward: −(angle² + 0.1 spin² + 0.001 torque²), with the angle within ±π.
    Ending: truncated after 200 steps.

    `length` (m) and `gravity` (m/s²) are tensors: assign them at any time.
    """

    max_steps = 200
    """Ten seconds."""
    render_fps = 20
    """Real time: a step is 0.05 s."""
    interchangeable = True
    """No copy depends on another."""

    def __init__(self, length: float = 1.0, gravity: float = 10.0) -> None:
        self.length = Setting(real("length", length, positive=True))
        """Of the rod, in m."""
        self.gravity = Setting(real("gravity", gravity))
        """In m/s²."""
        high = np.array([1, 1, MAX_SPIN], np.float32)
        self.observation_space = spaces.Box(-high, high, dtype=np.float32)
        """Box (3,): the angle's cosine and sine, and rad/s."""
        self.action_space = spaces.Box(-MAX_TORQUE, MAX_TORQUE, (1,), np.float32)
        """Box (1,): N·m."""

    def reset(self, rng: Generator, n: int) -> State:
        """Any `angle`, a `spin` within ±1 rad/s and no `torque`, each (n,)."""
        start = rng.uniform((2, n), -1.0, 1.0).astype(np.float64)
        return {"angle": start[0] * math.pi, "spin": start[1], "torque": zeros((n,), np.float64)}

    def step(self, state: State, action: Tensor, rng: Generator) -> tuple[State, Tensor, Tensor]:
        """Apply the torques (n, 1) for 0.05 s."""
        angle, spin = state["angle"], state["spin"]
        torque = action[:, 0].astype(np.float64).clip(-MAX_TORQUE, MAX_TORQUE)
        tilt = angle - math.tau * (angle * (1 / math.tau) + 0.5).floor()
        cost = tilt * tilt + 0.1 * spin * spin + 0.001 * torque * torque

        turn = tilt.sin() * (1.5 * self.gravity / self.length) + torque * (3 / (self.length * self.length))
        spin = (spin + TICK * turn).clip(-MAX_SPIN, MAX_SPIN)
        return {"angle": angle + TICK * spin, "spin": spin, "torque": torque}, -cost, zeros(angle.shape, np.bool_)

    def observe(self, state: State, rng: Generator) -> Tensor:
        """(n, 3)."""
        return stack([state["angle"].cos(), state["angle"].sin(), state["spin"]], axis=1)

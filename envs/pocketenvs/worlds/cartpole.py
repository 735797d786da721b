"""Balance a pole on a cart."""

import math

import numpy as np
from gymnasium import spaces

from pocketautograd import Generator, Setting, Tensor, ones, stack, where
from pocketenvs.arguments import real
from pocketenvs.simulator import Simulator, State

CART_MASS, POLE_MASS = 1.0, 0.1  # kg
FORCE = 10.0  # N
TICK = 0.02  # s
TRACK = 2.4  # m each side of the centre
TILT = math.radians(12)
VARIABLES = ("x", "speed", "angle", "spin")


class CartPole(Simulator):
    """Gymnasium's CartPole-v1: the same dynamics and limits, in float64 as there.

    Observation: the cart's position (m) and speed (m/s), the pole's angle (rad) and spin (rad/s).
    Actions: 0 pushes left, 1 right.
    Reward: 1 a step.
    Ending: terminated 2.4 m from the centre or 12° from upright; truncated after 500 steps.

    `length` (m, half the pole, as in Gymnasium) and `gravity` (m/s²) are tensors: assign them at any time.
    """

    max_steps = 500
    """Ten seconds."""
    render_fps = 50
    """Real time: a step is 0.02 s."""
    interchangeable = True
    """No copy depends on another."""

    def __init__(self, length: float = 0.5, gravity: float = 9.8) -> None:
        self.length = Setting(real("length", length, positive=True))
        """Half the pole, in m."""
        self.gravity = Setting(real("gravity", gravity))
        """In m/s²."""
        high = np.array([2 * TRACK, np.inf, 2 * TILT, np.inf], np.float32)
        self.observation_space = spaces.Box(-high, high, dtype=np.float32)
        """Box (4,): m, m/s, rad and rad/s."""
        self.action_space = spaces.Discrete(2)
        """Discrete(2): push left or right, with 10 N."""

    def reset(self, rng: Generator, n: int) -> State:
        """`x`, `speed`, `angle` and `spin`, each (n,) and within ±0.05."""
        start = rng.uniform((len(VARIABLES), n), -0.05, 0.05).astype(np.float64)
        return {name: start[i] for i, name in enumerate(VARIABLES)}

    def step(self, state: State, action: Tensor, rng: Generator) -> tuple[State, Tensor, Tensor]:
        """Push each cart for 0.02 s. `action` is (n,)."""
        x, speed, angle, spin = (state[name] for name in VARIABLES)
        sin, cos = angle.sin(), angle.cos()
        # The frictionless equations of Barto, Sutton and Anderson (1983).
        mass = CART_MASS + POLE_MASS
        lever = self.length * (POLE_MASS / mass)
        push = where(action == 1, 1.0, -1.0).astype(np.float64) * (FORCE / mass) + spin * spin * sin * lever
        turn = (sin * self.gravity - cos * push) / (self.length * (4 / 3) - cos * cos * lever)
        acceleration = push - turn * cos * lever

        x, angle = x + TICK * speed, angle + TICK * spin
        state = {"x": x, "speed": speed + TICK * acceleration, "angle": angle, "spin": spin + TICK * turn}
        return state, ones(x.shape), (x.abs() > TRACK) | (angle.abs() > TILT)

    def observe(self, state: State, rng: Generator) -> Tensor:
        """(n, 4)."""
        return stack([state[name] for name in VARIABLES], axis=1)

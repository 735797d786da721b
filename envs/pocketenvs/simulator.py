"""The base class of a world written in tensor operations."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from gymnasium import Space

from pocketautograd import Generator, Tensor

State = dict[str, Tensor]
"""Everything that changes in a world, as named tensors whose first axis is the copy."""


class Simulator(ABC):
    """The rules of a world, for `n` copies at once. The library owns time limits and resetting.

    The methods are traced and compiled, so they must be functions of their arguments: keep what changes in the state,
    draw random numbers from `rng`, and choose with `where` rather than `if`. `check_simulator` verifies all this.
    """

    observation_space: Space[Any]
    """One copy's observation: a Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."""

    action_space: Space[Any]
    """One copy's action. A Dict's or a Tuple's arrives as a dict or tuple of tensors, as observations are returned."""

    max_steps: int | None = None
    """An episode is truncated after this many steps; None for no limit."""

    seats: int = 1
    """Players in each copy. With several, observations, masks and rewards have a second axis, of seats."""

    render_fps: int = 30
    """Steps a second at which the world looks natural."""

    interchangeable: ClassVar[bool] = False
    """True if no copy depends on its place or on the others. Then a restart computes only those that ended."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.interchangeable = vars(cls).get("interchangeable", False)  # each class speaks for its own methods

    @abstractmethod
    def reset(self, rng: Generator, n: int) -> State:
        """Return the first state of `n` episodes, each tensor shaped (n, ...)."""

    @abstractmethod
    def step(self, state: State, action: Any, rng: Generator) -> tuple[State, Tensor, Tensor]:
        """Apply `action` (n, *action shape). Return the next state, the reward (n,) and terminated (n,) bool."""

    @abstractmethod
    def observe(self, state: State, rng: Generator) -> Any:
        """Return what the agent sees, shaped (n, *observation shape)."""

    def mask(self, state: State) -> Tensor | None:
        """Return the legal actions as (n, actions) bool, with several choices end to end; None if all are legal."""
        return None

    def turn(self, state: State) -> Tensor | None:
        """Return (n,) ints: the seat whose `action` the next step takes. If None, it is (n, seats, ...), of all."""
        return None

    def info(self, state: State) -> dict[str, Tensor]:
        """Return figures for people rather than for the agent, each shaped (n, ...)."""
        return {}

    def truncated(self, state: State) -> Tensor | None:
        """Return (n,) bool, true where an episode is cut short for a reason other than `max_steps`, or None."""
        return None

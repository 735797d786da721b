"""Runs copies of a simulator: holds their state, counts their steps and restarts their episodes."""

from typing import Any, NamedTuple

import numpy as np

from pocketautograd import Generator, Tensor, arange, ones, where, zeros
from pocketautograd.compiler.frontend.reach import TRUSTED
from pocketautograd.tree import Stateful, map_leaves
from pocketenvs.nesting import listed, over
from pocketenvs.simulator import Simulator, State
from pocketenvs.subsets import Subset, choose, for_copies

TRUSTED.update(("gymnasium.spaces", *(f"pocketenvs.{name}" for name in ("nesting", "runner", "simulator", "subsets"))))


class Step(NamedTuple):
    """What one step did to each of `n` copies, before any was restarted.

    With several seats, `obs`, `reward`, `mask` and `returns` have a second axis, of seats.
    """

    obs: Any
    """(n, *shape), nested for a Dict or Tuple: the next observation, the true last one where the episode ended."""
    reward: Tensor
    """(n,) float32."""
    terminated: Tensor
    """(n,) bool."""
    truncated: Tensor
    """(n,) bool."""
    mask: Tensor | None
    """(n, actions) bool: the actions that are legal after `obs`; None if the world has no masks."""
    info: dict[str, Tensor]
    """The world's `info`, each (n, ...)."""
    returns: Tensor
    """(n,) float64: the episode's reward so far, this step included."""
    lengths: Tensor
    """(n,) int64: the episode's steps so far, this one included."""

    @property
    def done(self) -> Tensor:
        """(n,) bool: the episode ended, either way."""
        return self.terminated | self.truncated


class Runner(Stateful):
    """`n` copies of a simulator, each at the start of an episode. The methods are tensor code, to be used in `jit`.

    `obs` and `mask` are values. `state`, `returns`, `lengths`, `live_obs` and `live_mask` are live tensors, which the
    methods assign in place.
    """

    def __init__(self, simulator: Simulator, n: int = 1, seed: int = 0, stream: int = 0) -> None:
        if n < 1:
            raise ValueError(f"A runner needs at least one copy of the world, not {n}.")
        self.simulator = simulator
        """The world."""
        self.n = n
        """The number of copies."""
        self.rng = Generator(seed, stream)
        """The source of all the world's random numbers."""
        self._stream = stream
        first = simulator.reset(self.rng, n)
        self.state: State = {name: _variable(value) for name, value in first.items()}
        """The world's named tensors, each (n, ...)."""
        self.live_obs = map_leaves(_variable, self._observe(first))
        """The tensors behind `obs`."""
        mask = simulator.mask(_copied(first))
        if isinstance(mask, dict | tuple):
            raise TypeError(f"{type(simulator).__name__}.mask must return one tensor, with all the flags end to end.")
        self.live_mask = None if mask is None else _variable(mask)
        """The tensor behind `mask`, or None."""
        self.returns = zeros((n, *seat_axis(simulator)), np.float64)
        """(n,) float64, or (n, seats): each episode's reward so far."""
        self.action_axes = (n,) if simulator.turn(_copied(first)) is not None else self.returns.shape
        """The axes before an action's own: (n,), or (n, seats) if the seats move at once."""
        self.lengths = zeros((n,), np.int64)
        """(n,) int64: each episode's steps so far."""

    @property
    def obs(self) -> Any:
        """What to act on now: (n, *shape), in the space's dtype. A later step doesn't change it."""
        return map_leaves(Tensor.detach, self.live_obs)

    @property
    def mask(self) -> Tensor | None:
        """The actions that are legal now: (n, actions) bool, or None if the world has no masks."""
        return None if self.live_mask is None else self.live_mask.detach()

    @property
    def moving(self) -> Tensor:
        """The seats that act in the next step: (n, seats) bool."""
        turn, seats = self.simulator.turn(self.values()), self.simulator.seats
        return ones((self.n, seats), np.bool_) if turn is None else turn.unsqueeze(1) == arange(seats)

    def values(self) -> State:
        """A copy of the state, which a world may change in place."""
        return _copied(self.state)

    def step(self, action: Any) -> Step:
        """Apply `action` (n, *action shape), then restart the copies that ended."""
        step = self.advance(action)
        self.restart(step.done)
        return step

    def advance(self, action: Any, only: Tensor | None = None) -> Step:
        """Apply `action` and restart nothing. With `only`, (n,) bool, the other copies stay as they are."""
        simulator = self.simulator
        before = self.values()
        state, reward, terminated = simulator.step(self.values(), map_leaves(Tensor.detach, action), self.rng)
        if state.keys() != before.keys():
            raise ValueError(f"step returned the state {sorted(state)}, but reset returned {sorted(before)}.")
        lengths = self.lengths + 1
        truncated = simulator.truncated(_copied(state))
        if truncated is None:
            truncated = zeros((self.n,), np.bool_)
        if simulator.max_steps is not None:
            truncated = truncated | (lengths >= simulator.max_steps)
        if only is not None:
            state = {name: choose(only, state[name], before[name]) for name in state}
            lengths, reward = (
                where(only, lengths, self.lengths),
                choose(only, reward, zeros(reward.shape, reward.dtype)),
            )
            terminated, truncated = terminated & only, truncated & only

        reward = reward.astype(np.float32)
        returns = self.returns + reward.astype(np.float64)
        obs, mask = self._observe(state), simulator.mask(_copied(state))
        if only is not None:
            obs = over(simulator.observation_space, lambda _, new, old: choose(only, new, old), obs, self.live_obs)
        step = Step(obs, reward, terminated, truncated, mask, simulator.info(_copied(state)), returns, lengths)
        for variable, value in self._pair(state, obs, mask, returns, lengths):
            variable.assign(value)
        return step

    def restart(self, which: Tensor) -> None:
        """Start a new episode in the copies where `which`, (n,) bool, is true. Costs nothing if there are none."""

        def begin(some: Subset) -> None:
            state, nothing = self.simulator.reset(self.rng, some.n), zeros((some.n, *seat_axis(self.simulator)))
            obs, mask = self._observe(state), self.simulator.mask(_copied(state))
            for variable, value in self._pair(state, obs, mask, nothing, zeros(some.n)):
                some.scatter(variable, value)

        for_copies(which, begin, apart=self.simulator.interchangeable)

    def reset(self, seed: int | None = None) -> None:
        """Start a new episode in every copy; with a seed, the ones that a new runner would start."""
        if seed is not None:
            self.seed(seed)
        self.restart(ones((self.n,), np.bool_))

    def seed(self, seed: int) -> None:
        """Restart the random numbers, and nothing else."""
        self.rng.seed(seed, self._stream)

    def refresh(self) -> None:
        """Observe again, after the state or the world has been changed from outside."""
        over(
            self.simulator.observation_space,
            lambda _, old, new: old.assign(new),
            self.live_obs,
            self._observe(self.state),
        )
        mask = self.simulator.mask(self.values())
        if self.live_mask is not None and mask is not None:
            self.live_mask.assign(mask)

    def snapshot(self, copy: int = 0) -> dict[str, np.ndarray]:
        """Return the state of one copy as arrays without the batch axis, for drawing."""
        return {name: np.array(value.data[copy]) for name, value in self.state.items()}

    def members(self) -> dict[str, Any]:
        """All that is needed to resume, by name."""
        totals = {"returns": self.returns, "lengths": self.lengths}
        return {"state": self.state, "obs": self.live_obs, **totals, "rng": self.rng.state, "mask": self.live_mask}

    def _observe(self, state: State) -> Any:
        seen = self.simulator.observe(_copied(state), self.rng)
        return over(self.simulator.observation_space, lambda space, x: x.astype(space.dtype), seen)

    def _pair(
        self, state: State, obs: Any, mask: Tensor | None, returns: Tensor, lengths: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """Match each live tensor with its new value."""
        pairs = [(self.state[name], value) for name, value in state.items()]
        pairs += zip(*(listed(self.simulator.observation_space, side) for side in (self.live_obs, obs)), strict=True)
        pairs += [(self.returns, returns), (self.lengths, lengths)]
        if self.live_mask is not None and mask is not None:
            pairs.append((self.live_mask, mask))
        return [(variable, value.astype(variable.dtype)) for variable, value in pairs]


def rules(world: Simulator) -> tuple[Any, ...]:
    """All that a runner takes from `world`. A `Program` that watches the world and this function follows it."""
    return world.reset, world.step, world.observe, world.mask, world.turn, world.info, world.truncated, world.max_steps


def seat_axis(world: Simulator) -> tuple[int, ...]:
    """The axis that follows the copies in observations, masks and rewards: none, for one player."""
    return (world.seats,) if world.seats > 1 else ()


def _copied(state: State) -> State:
    return {name: value.detach() for name, value in state.items()}


def _variable(value: Tensor) -> Tensor:
    """A tensor with memory of its own: a world may well return one tensor under two names."""
    return Tensor(np.array(value.numpy(), order="C"))

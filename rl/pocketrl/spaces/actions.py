"""Actions as tensors. *Raw* actions are the space's own numbers; *coded* ones are what a network works with."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from pocketautograd import Tensor, arange, check, where
from pocketautograd.dtypes import Array
from pocketrl import limits
from pocketrl.errors import UsageError, brief
from pocketrl.validation import LARGEST

_UNBOUNDED = 1e9  # a bound this far out stands for none, unless the other lies far out on the same side


class Actions:
    """What the three kinds of action share. A raw batch is [n, *shape] of `dtype`; a mask is [n, mask_width]."""

    kind: str
    shape: tuple[int, ...]
    dtype: Any
    outputs: int  # that a policy network needs
    mask_width = 0

    def __init__(self, space: Space[Any]) -> None:
        self.space = space

    @property
    def demand(self) -> str:
        """What an agent must accept to take these actions."""
        return self.kind

    def fits(self, space: Space[Any]) -> bool:
        """Whether `space` has the same actions, whatever their dtype."""
        if type(other := actions_of(space)) is not type(self) or space.shape != self.space.shape:
            return False
        numbers = [name for name in ("outputs", "start", "counts", "low", "high") if hasattr(self, name)]
        return all(np.allclose(getattr(self, name), getattr(other, name), 1e-6, 0) for name in numbers)

    def encode(self, raw: Tensor) -> Tensor:
        """Raw actions as coded ones."""
        raise NotImplementedError

    def decode(self, coded: Tensor) -> Tensor:
        """Coded actions as raw ones, inside the space."""
        raise NotImplementedError

    def check(self, raw: Tensor, mask: Tensor | None) -> None:
        """Stop unless every action is in the space, and legal."""
        raise NotImplementedError

    def playable(self, mask: Tensor) -> Tensor:
        """For each row of `mask`, whether it leaves an action."""
        return mask.any(axis=1)

    def reader(self, raw: Array) -> Callable[[], Any]:
        """A function that gives the present contents of `raw` [*shape] or [n, *shape] as an environment takes them."""
        view = raw.reshape(raw.shape[: raw.ndim - len(self.shape)] + (self.space.shape or ()))
        dtype = self.space.dtype
        return view.item if not view.ndim and self.kind == "Discrete" else lambda: view.astype(dtype)

    def write(self, raw: Array, action: Any) -> None:
        """Pack one action into `raw` [*shape]."""
        if type(action) is int and not self.shape and -LARGEST < action < LARGEST:
            raw[...] = action
            return
        given = np.asarray(action)
        numeric = given.dtype.kind in "biuf" and given.shape in (self.space.shape, () if raw.size == 1 else None)
        if not numeric or (given.dtype.kind == "f" and raw.dtype.kind != "f" and not np.all(given % 1 == 0)):
            raise UsageError(f"the action {action!r} doesn't fit {brief(self.space)}")
        raw[...] = given.reshape(self.shape)

    def write_mask(self, row: Array, mask: Any) -> None:
        """Pack one mask into `row` [mask_width], or an array of them into [n, mask_width]."""
        if not self.mask_width:
            raise UsageError(f"masks are for discrete actions, and these are {brief(self.space)}")
        parts = [mask] if getattr(mask, "shape", None) == row.shape else _innermost(mask)
        by_part = isinstance(self, MultiDiscrete) and list(map(len, parts)) == self.counts.tolist()
        given = np.concatenate(parts) if by_part else np.asarray(mask if len(parts) == 1 else ())
        if given.shape != row.shape or (given.dtype.kind != "b" and not _zeros_and_ones(given)):
            raise UsageError(
                f"a mask for {brief(self.space)} is {self.mask_width} booleans, true where legal, not {mask!r}"
            )
        row[...] = given


class Discrete(Actions):
    """One of `n` actions; coded as its index from 0."""

    kind, shape, dtype = "Discrete", (), np.int64

    def __init__(self, space: spaces.Discrete[Any]) -> None:
        super().__init__(space)
        self.start = int(space.start)
        self.outputs = self.mask_width = int(space.n)

    def encode(self, raw: Tensor) -> Tensor:
        return raw - self.start if self.start else raw

    def decode(self, coded: Tensor) -> Tensor:
        return coded + self.start if self.start else coded

    def check(self, raw: Tensor, mask: Tensor | None) -> None:
        index = self.encode(raw)
        check((index >= 0) & (index < self.outputs), f"the action is outside {brief(self.space)}", UsageError)
        if mask is not None:
            check(mask.pick(index), "the action is one that its mask forbids", UsageError)


class MultiDiscrete(Actions):
    """Several choices at once, a MultiBinary's too; coded as indexes from 0. Masks and logits lie end to end."""

    kind, dtype = "MultiDiscrete", np.int64

    def __init__(self, space: spaces.MultiDiscrete | spaces.MultiBinary) -> None:
        super().__init__(space)
        self.shape = (math.prod(space.shape),)
        limits.require(self.shape[0], limits.ACTIONS, "An action has {} parts", "use fewer")
        if isinstance(space, spaces.MultiBinary):
            self.counts, self.start = np.full(self.shape, 2), np.zeros(self.shape, np.int64)
        else:
            self.counts, self.start = space.nvec.ravel().astype(np.int64), space.start.ravel().astype(np.int64)
        self.widest = int(self.counts.max(initial=0))
        limits.require(self.widest * self.shape[0], limits.ACTIONS, "An action needs {} outputs", "use fewer choices")
        self.outputs = self.mask_width = int(self.counts.sum())

    def encode(self, raw: Tensor) -> Tensor:
        return raw - self.start

    def decode(self, coded: Tensor) -> Tensor:
        return coded + self.start

    def split(self, flat: Tensor, padding: float | bool) -> Tensor:
        """[n, outputs] as [n, parts, widest], with `padding` after each part's own entries."""
        if self.outputs == self.widest * self.shape[0]:
            return flat.reshape(len(flat), -1, self.widest)
        real = np.arange(self.widest) < self.counts[:, None]
        return where(real, flat[:, np.cumsum(real).reshape(real.shape) - 1], padding)

    def join(self, padded: Tensor) -> Tensor:
        """The inverse of `split`."""
        return padded.reshape(len(padded), -1)[:, np.flatnonzero(np.arange(self.widest) < self.counts[:, None])]

    def playable(self, mask: Tensor) -> Tensor:
        return self.split(mask, False).any(axis=2).all(axis=1)

    def check(self, raw: Tensor, mask: Tensor | None) -> None:
        index = self.encode(raw)
        check((index >= 0) & (index < self.counts), f"the action is outside {brief(self.space)}", UsageError)
        if mask is not None:
            taken = index.unsqueeze(-1) == arange(self.widest)
            check(self.split(mask, False) | ~taken, "the action is one that its mask forbids", UsageError)


class Box(Actions):
    """Real numbers. A dimension with two bounds is coded from -1 to 1; any other keeps its own scale."""

    kind = "Box"

    def __init__(self, space: spaces.Box) -> None:
        super().__init__(space)
        self.outputs = math.prod(space.shape)
        self.shape, self.dtype = (self.outputs,), np.promote_types(space.dtype, np.float32)
        low, high = (np.clip(bound.ravel().astype(np.float64), -3e38, 3e38) for bound in (space.low, space.high))
        self.low, self.high = low.astype(self.dtype), high.astype(self.dtype)
        near, far = np.abs(np.clip(0, low, high)), np.maximum(np.abs(low), np.abs(high))
        both = (far < _UNBOUNDED) | (far <= 1e3 * near)
        self.bounded = bool(both.all())
        centre = np.where(both, (low + high) / 2, np.clip(0, low, high))
        self.code(centre, np.where(both & (high > low), (high - low) / 2, 1))

    def code(self, centre: Array, radius: Array) -> None:
        """Have the coded action 0 stand for `centre`, and 1 for a `radius` more."""
        self.centre, self.radius = centre.astype(self.dtype), radius.astype(self.dtype)
        self.coded_low, self.coded_high = (np.float32((x - self.centre) / self.radius) for x in (self.low, self.high))

    @property
    def demand(self) -> str:
        return "Box" if self.bounded else "unbounded Box"

    def encode(self, raw: Tensor) -> Tensor:
        inside = ((raw - self.centre) / self.radius).astype(np.float32)
        return where(raw >= self.high, self.coded_high, where(raw <= self.low, self.coded_low, inside))

    def decode(self, coded: Tensor) -> Tensor:
        return (coded * self.radius + self.centre).clip(self.low, self.high)

    def check(self, raw: Tensor, mask: Tensor | None) -> None:
        slack = 1e-4 * self.radius  # for rounding on the way through a game
        inside = raw.isfinite() & (raw >= self.low - slack) & (raw <= self.high + slack)
        check(inside, f"the action is outside {brief(self.space)}", UsageError)


def actions_of(space: Space[Any]) -> Actions:
    """The handling of an action space."""
    actions: Actions
    if isinstance(space, spaces.Discrete):
        actions = Discrete(space)
    elif isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        actions = MultiDiscrete(space)
    elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        actions = Box(space)
    else:
        name = f"Box of {space.dtype}" if isinstance(space, spaces.Box) else type(space).__name__
        raise UsageError(f"{name} actions aren't supported; use Discrete, MultiDiscrete, MultiBinary or a float Box.")
    if not actions.outputs:
        raise UsageError(f"The action space {space} holds no numbers.")
    limits.require(actions.outputs, limits.ACTIONS, "An action needs {} outputs", "use fewer choices")
    return actions


def _zeros_and_ones(array: Array) -> bool:
    return array.dtype.kind in "iuf" and set(array.ravel().tolist()) <= {0, 1}


def _innermost(nested: Any) -> list[Array]:
    """The rows of flags in an array, or in nested tuples and lists."""
    if isinstance(nested, tuple | list | np.ndarray) and np.iterable(nested) and len(nested) and np.iterable(nested[0]):
        return [row for part in nested for row in _innermost(part)]
    return [np.ravel(nested)]

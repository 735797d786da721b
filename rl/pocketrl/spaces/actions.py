"""Actions as tensors. *Raw* actions are the space's own numbers; *coded* ones are what a network works with."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from pocketautograd import Tensor, arange, check, where
from pocketautograd.dtypes import Array
from pocketenvs.nesting import choices, over
from pocketrl import limits
from pocketrl.errors import UsageError, brief
from pocketrl.spaces.leaves import ARRAYS, Leaf, checked_parts, joined, next_leaf
from pocketrl.validation import LARGEST

_UNBOUNDED = 1e9  # a bound this far out stands for none, unless the other lies far out on the same side


class Actions:
    """What every kind of action shares. A raw batch is [n, *shape] of `dtype`; a mask is [n, mask_width].

    The parts of a Dict or Tuple lie end to end, as `leaves` says.
    """

    kind: str
    shape: tuple[int, ...]
    dtype: Any
    outputs: int  # that a policy network needs
    mask_width = 0
    box: Box | None = None  # the quantities among them

    def __init__(self, space: Space[Any]) -> None:
        self.space, self.leaves = space, list[Leaf]()

    @property
    def demand(self) -> str:
        """What an agent must accept to take these actions."""
        return self.kind

    def fits(self, space: Space[Any]) -> bool:
        """Whether `space` has the same actions, whatever their dtype."""
        other = actions_of(space)
        layouts = [(type(side), side.outputs, [(x.path, x.shape) for x in side.leaves]) for side in (self, other)]
        return layouts[0] == layouts[1] and np.allclose(self.numbers(), other.numbers(), 1e-6, 0)

    def numbers(self) -> Array:
        """Its bounds and counts."""
        return np.hstack([getattr(self, name, ()) for name in ("start", "counts", "low", "high")])

    def nested(self, raw: Any) -> Any:
        """Raw actions [..., *shape], a tensor or an array, as the space's own: in its shapes and dtypes, and nested."""
        batch, leaves = raw.shape[: raw.ndim - len(self.shape)], iter(self.leaves)

        def part(space: Space[Any]) -> Any:
            leaf = next(leaves)
            return (
                raw.reshape(*batch, self.leaves[-1].stop)[..., leaf.start : leaf.stop]
                .reshape(batch + leaf.shape)
                .astype(space.dtype)
            )

        return over(self.space, part)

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
        if self.leaves[0].path:
            return lambda: over(self.space, lambda part, x: x.item() if _is_scalar(part, x) else x, self.nested(raw))
        view = raw.reshape(raw.shape[: raw.ndim - len(self.shape)] + (self.space.shape or ()))
        dtype = self.space.dtype
        return view.item if _is_scalar(self.space, view) else lambda: view.astype(dtype)

    def write(self, raw: Array, action: Any) -> None:
        """Pack one action into `raw` [*shape]."""
        if type(action) is int and not self.shape and -LARGEST < action < LARGEST and not self.leaves[0].path:
            raw[...] = action
            return
        for leaf in self.leaves:
            try:
                given = np.asarray(leaf.of(action))
            except LookupError, TypeError:
                given = np.asarray(None)
            numeric = given.dtype.kind in "biuf" and given.shape in (
                leaf.shape,
                () if leaf.stop - leaf.start == 1 else None,
            )
            if not numeric or (given.dtype.kind == "f" != leaf.space.dtype.kind and not np.all(given % 1 == 0)):
                raise UsageError(f"the action {action!r} doesn't fit {brief(self.space)}")
            raw.reshape(-1)[leaf.start : leaf.stop] = given.ravel()

    def write_mask(self, row: Array, mask: Any) -> None:
        """Pack one mask into `row` [mask_width], or an array of them into [n, mask_width]."""
        if not self.mask_width:
            raise UsageError(f"masks are for discrete actions, and these are {brief(self.space)}")
        if self.leaves[0].path and (
            isinstance(mask, Mapping) or (isinstance(mask, tuple) and np.iterable(mask[0]) | (mask[0] is None))
        ):
            mask = self._flat_mask(mask, row.shape[:-1])
        parts = [mask] if getattr(mask, "shape", None) == row.shape else _innermost(mask)
        by_part = len(parts) > 1 and list(map(len, parts)) == [n for x in self.leaves for n in choices(x.space)[1] if n]
        given = np.concatenate(parts) if by_part else np.asarray(mask if len(parts) == 1 else ())
        if given.shape != row.shape or (given.dtype.kind != "b" and not _zeros_and_ones(given)):
            raise UsageError(
                f"a mask for {brief(self.space)} is {self.mask_width} booleans, true where legal, not {mask!r}"
            )
        row[...] = given

    def write_masks(self, rows: Array, masks: Any) -> None:
        """Pack a batch of masks, or a list of them in which None allows every action."""
        if not isinstance(masks, list):
            self.write_mask(rows, masks)
        elif len(masks) != len(rows):
            raise UsageError(f"There are {len(masks)} masks for {len(rows)} observations.")
        else:
            rows[...] = True
            for row, mask in zip(rows, masks, strict=True):
                if mask is not None:
                    self.write_mask(row, mask)

    def _flat_mask(self, mask: Any, batch: tuple[int, ...]) -> Array:
        """A mask that is nested as the actions are, as one row. A part that is None or left out is all legal."""
        rows = []
        for leaf in self.leaves:
            width, part = int(choices(leaf.space)[1].sum()), None
            with suppress(KeyError):
                part = leaf.of(mask)
            given = np.ones((*batch, width)) if part is None else np.concatenate(_innermost(part))
            if given.size != width * math.prod(batch):
                raise UsageError(f"the mask{leaf.name} is {width} booleans or None, not {part!r}")
            rows.append(given.reshape(*batch, width))
        if unknown := isinstance(mask, Mapping) and mask.keys() - {leaf.path[0] for leaf in self.leaves}:
            raise UsageError(f"the mask has a part {min(unknown)!r}, which the actions don't")
        return np.concatenate(rows, axis=-1)


class Discrete(Actions):
    """One of `n` actions; coded as its index from 0."""

    kind, shape, dtype = "Discrete", (), np.int64

    def __init__(self, space: Space[Any], start: int, count: int) -> None:
        super().__init__(space)
        self.start = int(start)
        self.outputs = self.mask_width = int(count)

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

    def __init__(self, space: Space[Any], start: Array, counts: Array) -> None:
        super().__init__(space)
        self.shape, self.start, self.counts = counts.shape, start, counts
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
    """Quantities, rounded where they are `whole`. With two bounds one is coded from -1 to 1, or else unscaled."""

    kind = "Box"

    def __init__(self, space: Space[Any], boxes: list[tuple[Any, Array]]) -> None:
        """Each of `boxes` comes with which of its entries are quantities."""
        super().__init__(space)
        low, high = (np.hstack([getattr(box, end).ravel()[kept] for box, kept in boxes]) for end in ("low", "high"))
        low, high = (np.clip(bound.astype(np.float64), -3e38, 3e38) for bound in (low, high))
        self.whole = np.hstack([np.full(kept.sum(), box.dtype.kind != "f") for box, kept in boxes])
        low, high = (np.where(self.whole, bound.clip(-(2.0**53), 2.0**53), bound) for bound in (low, high))
        self.box, self.outputs, self.shape = self, len(low), low.shape
        wide = any(box.dtype == np.float64 for box, _ in boxes) or (np.abs([low, high])[:, self.whole] > 2**22).any()
        self.dtype = np.dtype(np.float64 if wide else np.float32)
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
        raw = (coded * self.radius + self.centre).clip(self.low, self.high)
        return where(self.whole, (raw + 0.5).floor().clip(None, self.high), raw) if self.whole.any() else raw

    def check(self, raw: Tensor, mask: Tensor | None) -> None:
        slack = 1e-4 * self.radius  # for rounding on the way through a game
        inside = raw.isfinite() & (raw >= self.low - slack) & (raw <= self.high + slack)
        check(inside, f"the action is outside {brief(self.space)}", UsageError)


class Mixed(Actions):
    """Choices and quantities at once. Coded, the choices' indexes come first, as floats; so do their outputs."""

    kind = "Mixed"
    box: Box

    def __init__(self, space: Space[Any], chosen: MultiDiscrete, box: Box, is_choice: Array) -> None:
        super().__init__(space)
        self.choices, self.box, self.shape = chosen, box, is_choice.shape
        self.outputs, self.mask_width = chosen.outputs + box.outputs, chosen.mask_width
        self.dtype = np.dtype(np.float64) if np.abs(chosen.numbers()).max() > 2**22 else box.dtype
        self._choices, self._quantities = np.flatnonzero(is_choice), np.flatnonzero(~is_choice)

    def numbers(self) -> Array:
        return np.hstack([self._choices, self.choices.numbers(), self.box.numbers()])

    def apart(self, coded: Tensor) -> tuple[Tensor, Tensor]:
        """The coded choices, and the coded quantities."""
        return coded[:, : len(self._choices)].astype(np.int64), coded[:, len(self._choices) :]

    def encode(self, raw: Tensor) -> Tensor:
        indexes = self.choices.encode(raw[:, self._choices].astype(np.int64))
        return joined([indexes.astype(np.float32), self.box.encode(raw[:, self._quantities])])

    def decode(self, coded: Tensor) -> Tensor:
        indexes, quantities = self.apart(coded)
        raw = joined([part.astype(self.dtype) for part in (self.choices.decode(indexes), self.box.decode(quantities))])
        return raw[:, np.argsort(np.hstack([self._choices, self._quantities]))]

    def playable(self, mask: Tensor) -> Tensor:
        return self.choices.playable(mask)

    def check(self, raw: Tensor, mask: Tensor | None) -> None:
        chosen = raw[:, self._choices]
        check(
            chosen == chosen.floor().clip(-(2.0**53), 2.0**53), f"the action is outside {brief(self.space)}", UsageError
        )
        self.choices.check(chosen.astype(np.int64), mask)
        self.box.check(raw[:, self._quantities], None)


def actions_of(space: Space[Any]) -> Actions:
    """The handling of an action space."""
    leaves: list[Leaf] = []
    for path, part in checked_parts(space):
        if not isinstance(part, ARRAYS):
            raise UsageError(
                f"{type(part).__name__} actions aren't supported; "
                "use Discrete, MultiDiscrete, MultiBinary, Box, or a Tuple or Dict of them."
            )
        leaves.append(next_leaf(leaves, path, part, part.shape))
        limits.require(leaves[-1].stop, limits.ACTIONS, "An action has {} parts", "use fewer")
    if not leaves or not leaves[-1].stop:
        raise UsageError(f"The action space {space} holds no numbers.")
    starts, counts = map(np.concatenate, zip(*(choices(leaf.space) for leaf in leaves), strict=True))
    chosen, boxes = counts > 0, [leaf.space for leaf in leaves if isinstance(leaf.space, spaces.Box)]
    made: list[Any] = []
    if chosen.all() and len(counts) == 1 and not isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        made.append(Discrete(space, starts[0], counts[0]))
    elif chosen.any():
        made.append(MultiDiscrete(space, starts[chosen], counts[chosen]))
    if not chosen.all():
        made.append(Box(space, [(box, choices(box)[1] == 0) for box in boxes]))
    actions: Actions = made[0] if len(made) == 1 else Mixed(space, made[0], made[1], chosen)
    actions.leaves = leaves
    limits.require(actions.outputs, limits.ACTIONS, "An action needs {} outputs", "use fewer choices")
    return actions


def _is_scalar(space: Space[Any], value: Array) -> bool:
    return not value.ndim and isinstance(space, spaces.Discrete)


def _zeros_and_ones(array: Array) -> bool:
    return array.dtype.kind in "iuf" and set(array.ravel().tolist()) <= {0, 1}


def _innermost(nested: Any) -> list[Array]:
    """The rows of flags in an array, or in nested tuples and lists."""
    if isinstance(nested, tuple | list | np.ndarray) and np.iterable(nested) and len(nested) and np.iterable(nested[0]):
        return [row for part in nested for row in _innermost(part)]
    return [np.ravel(nested)]

"""Copies of weights that follow the trained ones."""

from collections.abc import Mapping
from typing import Any

from pocketautograd import Stateful, Tensor, minimum, when
from pocketautograd.tree import tensors_of

SHARE = 0.03  # the average reaches back over this share of all updates so far,
UPDATES = 5000  # and over no more than this many


def blend(followers: Any, leaders: Any, rate: Tensor | float | None = None) -> None:
    """Move each tensor in `followers` toward its like in `leaders`: by the fraction `rate`, or all the way."""
    for follower, leader in zip(tensors_of(followers).values(), tensors_of(leaders).values(), strict=True):
        old, new = follower.detach(), leader.detach()
        follower.assign(new if rate is None or new.dtype.kind != "f" else old + rate * (new - old))


class WeightAverage(Stateful):
    """A short running average of `weights`, which jitter, with the `scaling` that they were last trained under."""

    def __init__(self, weights: Mapping[str, Tensor], scaling: Mapping[str, Tensor]) -> None:
        self._live = dict(weights), dict(scaling)
        self._averaged = tuple({name: Tensor(x.numpy()) for name, x in part.items()} for part in self._live)
        self.stand_ins = {id(x): self.members()[name] for part in self._live for name, x in part.items()}

    def members(self) -> dict[str, Tensor]:
        return self._averaged[0] | self._averaged[1]

    def follow(self, updates: Tensor, stride: int) -> None:
        """Account for update number `updates`, counted from 0. It does its work once in `stride` updates."""

        def average() -> None:
            blend(self._averaged[0], self._live[0], stride / (minimum(updates * SHARE, UPDATES) + stride))
            blend(self._averaged[1], self._live[1])

        when(updates % stride == 0, average)

    def restart(self) -> None:
        """Equal the live weights."""
        blend(self._averaged, self._live)

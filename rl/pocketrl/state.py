"""An agent's changing state is a tree of named tensors; its numeric settings are tensors too."""

from typing import TYPE_CHECKING

import numpy as np

from pocketautograd import Generator, Setting, Tensor, zeros
from pocketautograd.tree import Stateful
from pocketrl.settings import DIAL, Settings


class Part(Stateful):
    """An object whose state is the tensors, generators, modules, optimisers and parts in its public attributes."""

    def state_dict(self) -> dict[str, Tensor]:
        """The live tensors by dotted name. One that is held twice goes by its first name."""
        found: dict[int, tuple[str, Tensor]] = {}
        for name, member in vars(self).items():
            if not name.startswith("_"):
                for suffix, tensor in _tensors(member).items():
                    found.setdefault(id(tensor), (name + suffix, tensor))
        return dict(found.values())


def _tensors(member: object) -> dict[str, Tensor]:
    if isinstance(member, Stateful):
        return {f".{name}": tensor for name, tensor in member.state_dict().items()}
    if isinstance(member, Generator):
        return {"": member.state}
    return {"": member} if isinstance(member, Tensor) else {}


def counter() -> Tensor:
    """An int64 scalar that starts at 0."""
    return zeros((), np.int64)


def blend(followers: Stateful, leaders: Stateful, rate: Tensor | None = None) -> None:
    """Move each tensor of `followers` toward its like in `leaders`: by the fraction `rate`, or all the way."""
    for follower, leader in zip(followers.state_dict().values(), leaders.state_dict().values(), strict=True):
        old, new = follower.detach(), leader.detach()
        follower.assign(new if rate is None or new.dtype.kind != "f" else old + rate * (new - old))


class Dials:
    """The numeric settings as scalar tensors, which compiled code reads at each call."""

    def __init__(self, settings: Settings) -> None:
        for name, kind in settings.kinds().items():
            if kind == DIAL and not isinstance(value := getattr(settings, name), bool):
                setattr(self, name, Setting(value) if isinstance(value, float) else Tensor(value))

    def turn(self, settings: Settings) -> None:
        """Take the values of `settings`."""
        for name, dial in vars(self).items():
            dial.assign(getattr(settings, name))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Tensor: ...

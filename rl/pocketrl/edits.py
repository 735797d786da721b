"""Notices what users' own code has done to an algorithm's networks."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pocketautograd import Tensor
from pocketautograd.tree import tensors_of
from pocketrl.algorithms.base import Algorithm
from pocketrl.errors import UsageError


class Edits:
    """Calls `adopt` when the policy's `weights` have been set from outside.

    Nothing is checked, and no time is spent, until edits are `expected`: once a user's code can hold the networks.
    """

    def __init__(self, algorithm: Algorithm, weights: Iterable[Tensor], adopt: Callable[[], None]) -> None:
        self._algorithm, self._adopt, self._updates = algorithm, adopt, algorithm.updates.data
        self._live = [x.data.reshape(-1).view(np.uint8).data for x in weights if x.dtype.kind == "f"]
        self._tensors = self._held()
        self.own_code = not type(algorithm).__module__.startswith("pocketrl.")
        self.expected = False

    def expect(self) -> None:
        """Start checking."""
        self.expected, self._noted = True, (self._updates.item(), list(map(bytearray, self._live)))

    def note(self) -> None:
        """Take the weights as training has left them."""
        if self.expected and self._noted[0] != self._updates.item():
            self.expect()

    def follow(self) -> None:
        """Adopt any weights that have been set since `note`."""
        if self.expected and self._noted[1] != self._live:
            if self._noted[0] == self._updates.item():  # or else another thread is training
                self._adopt()
            self.expect()

    def roots(self, learning: bool) -> list[Any]:
        """What holds all the Python state behind acting, or behind learning too."""
        if not self.own_code and not learning:
            return [self._algorithm.network]
        methods = ("distribution", "explore", "scores", "features", *("store", "due", "improve") * learning)
        return [getattr(self._algorithm, name) for name in methods]

    def require_same_layers(self) -> None:
        """Refuse a replaced layer, since the optimiser and the copies hold the old one."""
        now = self._held() if self.expected else self._tensors
        if any(key not in now or (key not in self._tensors and now[key].requires_grad) for key in self._tensors | now):
            raise UsageError(
                "A layer or tensor of the agent has been added, removed or replaced, and would never be trained. "
                "Set the weights with load_state_dict or assign, or make a new agent with network=."
            )

    def _held(self) -> dict[int, Tensor]:
        attributes = {name: x for name, x in vars(self._algorithm).items() if name not in ("experience", "settings")}
        return {id(x): x for x in tensors_of(attributes).values()}

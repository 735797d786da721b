"""Notices what users' own code has done to an algorithm's networks."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pocketautograd import Stateful, Tensor, nn
from pocketautograd.tree import tensors_of, walk
from pocketrl.algorithms.base import TABLES, Algorithm
from pocketrl.errors import UsageError
from pocketrl.fingerprints import fingerprints, is_plain


class Edits:
    """Calls `adopt` when the policy's `weights` have been set from outside.

    Nothing is checked, and no time is spent, until edits are `expected`: once a user's code can hold the networks.
    """

    def __init__(
        self, algorithm: Algorithm, state: Stateful, weights: Iterable[Tensor], adopt: Callable[[], None]
    ) -> None:
        self._algorithm, self._adopt, self._updates = algorithm, adopt, algorithm.updates.data
        self._live = [x.data.reshape(-1).view(np.uint8).data for x in weights if x.dtype.kind == "f"]
        self._tensors = self._held()
        targets = {id(target): target for target, _ in algorithm._targets}  # which follow their originals
        self._owners = {name: x for name, x in walk(state, seen=targets) if isinstance(x, nn.Module | nn.Parameter)}
        self._built, self._touched = self._attributes(), set[str]()
        self._as_built = fingerprints(self._built)
        self.own_code = not type(algorithm).__module__.startswith("pocketrl.")
        self.expected = False

    def expect(self) -> None:
        """Start checking."""
        self.expected, self._noted = True, (self._updates.item(), list(map(bytearray, self._live)))

    def accept(self) -> None:
        """Take the weights as they stand, with nothing to adopt."""
        if self.expected:
            self.expect()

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
            return [self._algorithm.network, self._algorithm.core]
        methods = ("distribution", "explore", "scores", "features", *("store", "due", "improve", "value") * learning)
        return [getattr(self._algorithm, name) for name in methods]

    def changes(self) -> dict[str, Any]:
        """The modules' attributes and the parameters' `requires_grad` that have ever been set by hand, by name."""
        now = self._attributes() if self.expected or self._touched else {}
        self._touched |= {name for name, mark in fingerprints(now).items() if mark != self._as_built.get(name)}
        return {name: value for name, value in now.items() if name in self._touched}

    def storable(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Those of `changes` that a file can hold: plain data, in the place of its like."""

        def fits(name: str, new: Any) -> bool:
            path, _, key = name.rpartition(".")
            owner = self._owners.get(path)
            old = self._built[name] if name in self._built else getattr(type(owner), key, None)
            alike = old is None or new is None or isinstance(old, int | float) == isinstance(new, int | float)
            free = name in self._built or (isinstance(owner, nn.Module) and is_plain(vars(owner).get(key)))
            return free and alike and not key.startswith("__") and is_plain([old, new])

        return {name: value for name, value in changes.items() if fits(name, value)}

    def apply(self, changes: dict[str, Any]) -> None:
        """Make the `changes` of another agent with the same networks."""
        for name, value in changes.items():
            path, _, key = name.rpartition(".")
            was_tuple = isinstance(self._built.get(name), tuple) and isinstance(value, list)
            setattr(self._owners[path], key, tuple(value) if was_tuple else value)
        self._touched |= changes.keys()

    def settle(self) -> None:
        """Give the target networks their originals' attributes. Refuse a replaced layer: the optimiser has the old."""
        if changes := self.changes():
            pairs = [(dict(walk(target)), walk(original)) for target, original in self._algorithm._targets]
            targets = {
                id(x): twins.get(path) for twins, nodes in pairs for path, x in nodes if isinstance(x, nn.Module)
            }
            for name, value in changes.items():
                path, _, key = name.rpartition(".")
                if (target := targets.get(id(self._owners[path]))) is not None:
                    setattr(target, key, value)
        now = self._held() if self.expected else self._tensors
        if any(key not in now or (key not in self._tensors and now[key].requires_grad) for key in self._tensors | now):
            raise UsageError(
                "A layer or tensor of the agent has been added, removed or replaced, and would never be trained. "
                "Set the weights with load_state_dict or assign, or make a new agent with network=."
            )

    def _attributes(self) -> dict[str, Any]:
        return {
            f"{path}.{key}": value
            for path, owner in self._owners.items()
            for key, value in (
                {"requires_grad": owner.requires_grad} if isinstance(owner, Tensor) else vars(owner)
            ).items()
            if key != "_compiled_methods" and not any(isinstance(x, Tensor | Stateful) for _, x in walk(value))
        }

    def _held(self) -> dict[int, Tensor]:
        attributes = {name: x for name, x in vars(self._algorithm).items() if name not in (*TABLES, "settings")}
        return {id(x): x for x in tensors_of(attributes).values()}

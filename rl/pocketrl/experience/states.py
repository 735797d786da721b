"""A sample of the states that a policy meets."""

from typing import Any, NamedTuple

from pocketautograd import Tensor

MOST_STATES = 8192
MOST_NUMBERS = 2**24  # in all their features


class States(NamedTuple):
    """The networks' input [n, inputs], and the masks [n, actions] or None."""

    features: Tensor
    mask: Tensor | None

    def rows(self, rows: Any) -> States:
        """Some of them."""
        return States(self.features[rows], None if self.mask is None else self.mask[rows])


def room_for(inputs: int) -> int:
    """How many states to keep, if each has that many features."""
    return min(MOST_STATES, max(MOST_NUMBERS // inputs, 256))

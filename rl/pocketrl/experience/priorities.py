"""Prioritized replay (Schaul et al., 2016), on a sum tree."""

from typing import Any

from pocketautograd import Generator, Stateful, Tensor, arange, full, loop, maximum, where, zeros
from pocketautograd.dtypes import Array

ALPHA = 0.6  # priority = error ** ALPHA
BETA = 0.5  # how much of the sampling bias the weights undo
FLOOR = 1e-3  # added to each error, so that every transition can still be drawn


class Priorities(Stateful):
    """A priority for each of `rows` rows. Node `i` of the tree holds the sum of nodes `2i` and `2i + 1`."""

    def __init__(self, rows: int) -> None:
        self.depth = (rows - 1).bit_length()
        self.tree = zeros(2 << self.depth)
        self.highest = full((), 1.0)

    def members(self) -> dict[str, Any]:
        return {"tree": self.tree, "highest": self.highest}

    def leaves(self) -> Array:
        """A view of each row's priority."""
        return self.tree.data[1 << self.depth :]

    def add_up(self, rows: int) -> None:
        """Rebuild the sums over the first `rows` leaves."""
        tree = self.tree.data
        for level in reversed(range(self.depth)):
            start, rows = 1 << level, (rows + 1) // 2
            tree[start : start + rows] = tree[2 * start : 2 * (start + rows)].reshape(-1, 2).sum(axis=1)

    def admit(self, rows: Tensor) -> None:
        """Give new rows the highest priority yet, so that each is soon seen. Row 0 is never drawn."""
        self._set(rows, where(rows > 0, self.highest, 0))

    def forget(self, rows: Tensor) -> None:
        """Never draw `rows` again."""
        self._set(rows, zeros(len(rows)))

    def revise(self, rows: Tensor, errors: Tensor) -> None:
        """Set the priorities of `rows` from their temporal-difference errors. Row 0 keeps none."""
        priorities = (ALPHA * (errors.abs() + FLOOR).log()).exp()
        self.highest.assign(maximum(self.highest, priorities.max()))
        self._set(rows, where(rows > 0, priorities, 0))

    def sample(self, rng: Generator, size: int) -> tuple[Tensor, Tensor]:
        """Rows [size] drawn in proportion to their priority, and weights [size] of at most 1."""
        mass = (arange(size) + rng.uniform(size)) * (self.tree[1] / size)
        node = full(size, 1)

        def descend(_: Tensor) -> None:
            left = self.tree[2 * node]
            right = (mass >= left) & (self.tree[2 * node + 1] > 0)  # rounding must not lead to an empty leaf
            mass.assign(where(right, mass - left, mass))
            node.assign(2 * node + right)

        loop(self.depth, descend)
        priorities = self.tree[node]
        return node - (1 << self.depth), (BETA * (priorities.min() / priorities).log()).exp()

    def _set(self, rows: Tensor, priorities: Tensor) -> None:
        leaves = rows + (1 << self.depth)
        self.tree[leaves] = priorities

        def add_up(level: Tensor) -> None:
            node = leaves >> (level + 1)
            self.tree[node] = self.tree[2 * node] + self.tree[2 * node + 1]

        loop(self.depth, add_up)

"""Random legal actions, for the checks of a simulator."""

import copy
from typing import Any

import numpy as np
from gymnasium import Space

from pocketautograd import Generator, Tensor
from pocketenvs.nesting import choices, listed, over, parts


class RandomActions:
    """Draws without touching the space's own generator. A mask is (n, actions) bool."""

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.counts = np.concatenate([choices(part)[1] for _, part in parts(space)])
        self._random = np.random.default_rng(0)

    def playable(self, mask: Tensor) -> bool:
        """Whether every choice has a legal value in every row."""
        return all(legal.any(axis=1).all() for legal in self._split(mask))

    def allows(self, mask: np.ndarray, action: Any) -> bool:
        """Whether one row of a mask allows one action."""
        offsets = over(self.space, lambda part, x: np.ravel(x) - choices(part)[0], action)
        flags = np.concatenate(listed(self.space, offsets)) + np.cumsum(self.counts) - self.counts
        return bool(mask[flags[self.counts > 0].astype(np.int64)].all())

    def draw(self, mask: Tensor | None, rng: Generator, axes: tuple[int, ...]) -> Any:
        """Tensors whose shapes start with `axes`, nested as the space is."""
        remaining, n = iter(() if mask is None else self._split(mask)), int(np.prod(axes))

        def part(space: Any) -> Tensor:
            (own := copy.deepcopy(space)).seed(int(self._random.integers(2**31)))
            drawn = np.array([own.sample() for _ in range(n)], space.dtype)
            for column, (start, count) in enumerate(zip(*choices(space), strict=True)):
                if count and mask is not None:
                    drawn.reshape(n, -1)[:, column] = rng.choice(Tensor(next(remaining))).numpy() + start
            return Tensor(drawn.reshape(axes + space.shape))

        return over(self.space, part)

    def _split(self, mask: Tensor) -> list[np.ndarray]:
        return np.split(mask.numpy(), np.cumsum(self.counts[self.counts > 0])[:-1], axis=1)

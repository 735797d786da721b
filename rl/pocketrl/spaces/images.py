"""Tells images and boards from other arrays, by their space alone."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

SHORTEST_SIDE = 5  # anything narrower is as well seen whole


class Image(NamedTuple):
    """Its height and width, how many of its channels come before those axes, and the space of one pixel."""

    sides: tuple[int, int]
    leading: int
    pixel: Space[Any]


def as_image(space: Any) -> Image | None:
    """`space` as an image, if it has two long sides along which its bounds are alike, and at most two other axes."""
    shape = tuple(space.shape or ())
    pairs = [
        i for i in range(len(shape) - 1) if min(shape[i : i + 2]) >= SHORTEST_SIDE and i < 2 and len(shape) - i < 4
    ]
    if not pairs:
        return None
    # A square is the picture; or else the channels are the shorter end, and last on a tie.
    axis = max(pairs, key=lambda i: (shape[i] == shape[i + 1], shape[i] * shape[i + 1], -i))
    leading, channels = math.prod(shape[:axis]), math.prod(shape) // math.prod(shape[axis : axis + 2])
    sides = shape[axis], shape[axis + 1]
    if isinstance(space, spaces.MultiBinary) or space.dtype == np.bool_:
        return Image(sides, leading, spaces.MultiBinary(channels))
    ends = (space.low, space.high) if isinstance(space, spaces.Box) else (space.start, space.nvec)
    first, second = (end.reshape(leading, math.prod(sides), -1).swapaxes(0, 1).reshape(-1, channels) for end in ends)
    # A table of unbounded numbers, such as a history of readings, has columns of unlike meaning.
    table = len(shape) == 2 and not (np.isfinite(first).all() and np.isfinite(second).all())
    if table or (first != first[0]).any() or (second != second[0]).any():
        return None
    if isinstance(space, spaces.Box):
        return Image(sides, leading, spaces.Box(first[0], second[0], dtype=first.dtype.type))
    return Image(sides, leading, spaces.MultiDiscrete(second[0], start=first[0]))

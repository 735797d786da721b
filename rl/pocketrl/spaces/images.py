"""Tells images and boards from other arrays, by their space alone."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

SHORTEST_SIDE = 5  # anything narrower is as well seen whole
CELL = 16  # a board's bounds are at most this far from 0
PICTURE = 32  # with sides this long, an array is an image however wide its bounds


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
    # The squarest pair is the picture; on a tie, the channels are last.
    axis = max(pairs, key=lambda i: (min(shape[i : i + 2]) / max(shape[i : i + 2]), -i))
    leading, channels = math.prod(shape[:axis]), math.prod(shape) // math.prod(shape[axis : axis + 2])
    sides = shape[axis], shape[axis + 1]
    if isinstance(space, spaces.MultiBinary) or space.dtype == np.bool_:
        return Image(sides, leading, spaces.MultiBinary(channels))
    ends = (space.low, space.high) if isinstance(space, spaces.Box) else (space.start, space.nvec)
    first, second = (end.reshape(leading, math.prod(sides), -1).swapaxes(0, 1).reshape(-1, channels) for end in ends)
    # In a table, such as a history of readings, columns of unlike sizes share wide bounds. Pixels are scaled alike.
    cells = space.dtype.itemsize == 1 or np.abs([first, second], dtype=float).max() <= CELL or (second == 255).all()
    table = isinstance(space, spaces.Box) and not cells and min(sides) < PICTURE
    if table or (first != first[0]).any() or (second != second[0]).any():
        return None
    if isinstance(space, spaces.Box):
        return Image(sides, leading, spaces.Box(first[0], second[0], dtype=first.dtype.type))
    return Image(sides, leading, spaces.MultiDiscrete(second[0], start=first[0]))

"""Notices that an object has been changed behind our back."""

import zlib
from collections import deque
from itertools import islice
from typing import Any

import numpy as np

from pocketautograd import Tensor

_DEPTH = 3
_ITEMS = 256  # of one collection


def fingerprint(thing: object, *, tensors: bool = True) -> int:
    """A checksum of the plain data in an object's attributes, and in those of the environments that it wraps."""
    layers = []
    while thing is not None and len(layers) < _ITEMS:
        attributes = getattr(thing, "__dict__", {})
        layers.append(_plain(attributes, _DEPTH, tensors))
        thing = attributes.get("env")
    return zlib.crc32(repr(layers).encode())


def _plain(value: Any, depth: int, tensors: bool) -> Any:
    if isinstance(value, bool | int | float | str | np.generic):
        return value
    if isinstance(value, np.ndarray) or (tensors and isinstance(value, Tensor)):
        array = np.asarray(value)
        return None if array.dtype.hasobject else zlib.crc32(array.tobytes())
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, dict | list | tuple | deque) and depth:
        items = islice(value.values() if isinstance(value, dict) else value, _ITEMS)
        return [plain for item in items if (plain := _plain(item, depth - 1, tensors)) is not None]
    if tensors and hasattr(value, "state_dict") and not isinstance(value, type) and depth:
        return _plain(value.state_dict(), depth, tensors)
    return None

"""Notices that an object has been changed behind our back."""

import zlib
from collections import deque
from dataclasses import is_dataclass
from itertools import islice
from typing import Any

import gymnasium
import numpy as np

from pocketautograd import Tensor
from pocketautograd.tree import Stateful

_DEPTH = 3
_ITEMS = 256  # of one collection
_SAMPLES = 4096  # of one array


def whereabouts(env: Any) -> int:
    """A checksum that changes when a Gymnasium environment is stepped or reset."""
    if isinstance(env, gymnasium.Env) and env.has_wrapper_attr("_elapsed_steps"):
        # A time limit's count is evidence enough, and leaves the user free to adjust the environment mid-episode.
        return _checksum(_plain([env.get_wrapper_attr("_elapsed_steps"), env.unwrapped._np_random], _DEPTH, False))
    return fingerprint(env)


def fingerprint(thing: object, *, tensors: bool = True) -> int:
    """A checksum of the plain data in an object's attributes, and in those of the environments that it wraps."""
    layers: list[Any] = []
    while thing is not None and len(layers) < _ITEMS:
        attributes = getattr(thing, "__dict__", {})
        layers.append(_plain(attributes, _DEPTH, tensors))
        thing = attributes.get("env")
    return _checksum(layers)


def _checksum(plain: Any) -> int:
    return zlib.crc32(ascii(plain).encode())


def _plain(value: Any, depth: int, tensors: bool) -> Any:
    if isinstance(value, bool | int | float | str | np.generic):
        return value
    if isinstance(value, Tensor):
        return _plain(value.data, depth, tensors) if tensors else None
    if isinstance(value, np.ndarray):
        return None if value.dtype.hasobject else zlib.crc32(value.flat[:: value.size // _SAMPLES + 1].tobytes())
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, Stateful):
        value = value.state_dict()
    elif is_dataclass(value):
        value = getattr(value, "__dict__", None)
    if isinstance(value, dict | list | tuple | deque) and depth:
        items = islice(value.values() if isinstance(value, dict) else value, _ITEMS)
        return [plain for item in items if (plain := _plain(item, depth - 1, tensors)) is not None]
    return None

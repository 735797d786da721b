"""Arguments and results nested in tuples, lists, dicts and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from functools import lru_cache
from typing import Any

# A failed attribute look-up is slow, and this one is made at every call.
_is_dataclass: Callable[[Any], bool] = lru_cache(256)(dataclasses.is_dataclass)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to each leaf, in order."""
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([map_leaves(function, item) for item in tree])
    if kind is dict:
        return {key: map_leaves(function, item) for key, item in tree.items()}
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return kind(*[map_leaves(function, item) for item in tree])
    if _is_dataclass(kind):
        tree = copy.copy(tree)
        for field in dataclasses.fields(tree):
            object.__setattr__(tree, field.name, map_leaves(function, getattr(tree, field.name)))
        return tree
    return function(tree)


def flatten(tree: Any, leaves: list[Any], structure: list[Any]) -> None:
    """Append `tree`'s leaves in the order of `map_leaves`, and hashable marks of how they nest."""
    kind = type(tree)
    if kind is tuple or kind is list or (isinstance(tree, tuple) and hasattr(tree, "_fields")):
        structure.append((kind, len(tree)))
        items = tree
    elif kind is dict:
        structure.append((kind, *tree))
        items = tree.values()
    elif _is_dataclass(kind):
        structure.append(kind)
        items = [getattr(tree, field.name) for field in dataclasses.fields(tree)]
    else:
        structure.append(None)
        leaves.append(tree)
        return
    for item in items:
        flatten(item, leaves, structure)

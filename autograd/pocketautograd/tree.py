"""The one walker of nested tuples, lists, dicts, dataclasses and `Stateful` objects."""

import builtins
import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from pocketautograd.modes import no_grad
from pocketautograd.tensor import Tensor

_FROZEN_DICT: Any = getattr(builtins, "frozendict", ())  # Python 3.15


class Stateful:
    """Something whose whole changing state is a set of named tensors."""

    def members(self) -> Mapping[str, Any]:
        """What holds the state, by name: the attributes, unless a subclass declares names of its own."""
        return vars(self)

    def state_dict(self) -> dict[str, Tensor]:
        """The live tensors by dotted name, such as `layers.0.weight`. `copy.deepcopy` the dict for a snapshot."""
        return tensors_of(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy tensors or arrays into this object's own tensors. If a name or shape is wrong, nothing changes."""
        own, owner = self.state_dict(), type(self).__name__
        missing, unexpected = sorted(own.keys() - state.keys()), sorted(state.keys() - own.keys())
        if missing or unexpected:
            raise ValueError(f"the state doesn't fit this {owner}: missing {missing}, unexpected {unexpected}")
        values = {name: x if isinstance(x, Tensor) else Tensor(np.array(x)) for name, x in state.items()}
        for name, tensor in own.items():
            if values[name].shape != tensor.shape:
                raise ValueError(f"{name!r} has shape {values[name].shape}, but this {owner} needs {tensor.shape}")
        with no_grad():
            for name, tensor in own.items():
                tensor.assign(values[name].astype(tensor.dtype))


@lru_cache(256)
def _opener(kind: type) -> Callable[[Any], Mapping[Any, Any]] | None:
    """How to get the children of a container of this type; None for a leaf."""
    if kind is tuple or issubclass(kind, list) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return lambda node: dict(enumerate(node))
    if dataclasses.is_dataclass(kind) and not issubclass(kind, Stateful):
        return lambda node: {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return dict if issubclass(kind, (dict, _FROZEN_DICT)) else None


def walk(node: Any, name: str = "", seen: dict[int, Any] | None = None) -> Iterator[tuple[str, Any]]:
    """`node` and all that it holds, by dotted name. What is held twice, such as a shared weight, comes once."""
    seen = {} if seen is None else seen
    if id(node) not in seen:
        seen[id(node)] = node
        yield name, node
        opener = type(node).members if isinstance(node, Stateful) else _opener(type(node))  # type: ignore[arg-type]
        for key, child in opener(node).items() if opener else ():
            yield from walk(child, f"{name}.{key}" if name else str(key), seen)


def tensors_of(tree: Any) -> dict[str, Tensor]:
    """The tensors in `tree` that aren't results of a computation with gradients, by dotted name."""
    return {name: node for name, node in walk(tree) if isinstance(node, Tensor) and node.is_leaf}


def flatten(tree: Any, leaves: list[Any], structure: list[Any]) -> None:
    """Append `tree`'s leaves in the order of `map_leaves`, and hashable marks of how they nest."""
    if type(tree) is Tensor or (opener := _opener(type(tree))) is None:  # type: ignore[arg-type]
        structure.append(None)
        leaves.append(tree)
        return
    children = opener(tree)
    structure.append((type(tree), *children))
    for child in children.values():
        flatten(child, leaves, structure)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to each leaf, in order. A `Stateful` is a leaf."""
    if (opener := _opener(type(tree))) is None:  # type: ignore[arg-type]
        return function(tree)
    mapped = {key: map_leaves(function, child) for key, child in opener(tree).items()}
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(mapped.values())
    if isinstance(tree, _FROZEN_DICT):
        return type(tree)(mapped)
    tree = copy.copy(tree)
    for key, child in mapped.items():
        (type(tree).__setitem__ if isinstance(tree, list | dict) else object.__setattr__)(tree, key, child)
    return tree


def substituted[T](tree: T, stand_ins: Mapping[int, Any]) -> T:
    """A copy of the containers and `Stateful`s in `tree`, with `stand_ins[id(x)]` in place of each leaf `x` there."""
    made = dict(stand_ins)

    def substitute(leaf: Any) -> Any:
        if isinstance(leaf, Stateful) and id(leaf) not in made:
            made[id(leaf)] = twin = copy.copy(leaf)
            vars(twin).update(map_leaves(substitute, vars(leaf)))
        return made.get(id(leaf), leaf)

    return map_leaves(substitute, tree)  # type: ignore[no-any-return]

"""Notice when a name that a traced function uses has been bound to something else."""

from __future__ import annotations

import operator
import pickle
import random
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from pocketautograd.dtypes import Shape
from pocketautograd.state import Stateful
from pocketautograd.tensor import Tensor

_MISSING = object()
_MOST_ITEMS = 256  # of a list that is watched; every call pays for the comparison
_MOST_ELEMENTS = 4096  # likewise, of an array
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
        elif isinstance(constant, str):
            yield constant


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str) and a == b)


class Guards:
    """The present state of the globals, closure variables, attributes, containers and arrays that a function names.

    The search follows the functions and methods that it names: those of its own module, and of layers and optimizers.
    """

    def __init__(self, function: Any, arguments: Iterable[Any], shapes: Container[Shape] = ()) -> None:
        """A large array is watched only if it has one of `shapes`, those of the trace's constants."""
        self._entries: list[tuple[dict[str, Any], str, Any]] = []
        self._cells: list[tuple[CellType, str, Any]] = []
        self.names = names = {"__call__", "forward"}
        found = {id(item): item for item in (function, *arguments) if not isinstance(item, np.ndarray)}
        seen: set[tuple[int, str]] = set()
        root = getattr(function, "__func__", function)
        self._homes = {root.__module__ if isinstance(root, FunctionType) else type(root).__module__}
        while True:
            size = len(found), len(names)
            for item in list(found.values()):
                for value in self._follow(item, names, seen):
                    found.setdefault(id(value), value)
            if size == (len(found), len(names)):
                break
        self._lists = [
            (item, tuple(item)) for item in found.values() if type(item) is list and len(item) <= _MOST_ITEMS
        ]
        arrays = [item for item in found.values() if isinstance(item, np.ndarray)]
        self._arrays = [(a, a.tobytes()) for a in arrays if a.size <= _MOST_ELEMENTS or a.shape in shapes]
        self._generators = [item for item in found.values() if isinstance(item, _GENERATORS)]

    def _follow(self, item: Any, names: set[str], seen: set[tuple[int, str]]) -> Iterator[Any]:
        if isinstance(item, MethodType):
            yield from (item.__func__, item.__self__)
        elif isinstance(item, FunctionType):
            if item.__module__ in self._homes and (id(item), "") not in seen:
                seen.add((id(item), ""))
                own = set(_names(item.__code__))
                names |= own
                yield from self._watch(item.__globals__, own, seen)
                for name, cell in zip(item.__code__.co_freevars, item.__closure__ or (), strict=True):
                    with suppress(ValueError):  # not bound yet
                        self._cells.append((cell, name, cell.cell_contents))
                        yield cell.cell_contents
        elif type(item) in (list, tuple):
            yield from item if len(item) <= _MOST_ITEMS else ()
        elif type(item) is dict:
            yield from self._watch(item, names, seen)
        elif hasattr(item, "__dict__") and not isinstance(item, Tensor | ModuleType | type | random.Random):
            yield from self._watch(vars(item), names, seen)
            yield vars(item).get("__wrapped__")
            if isinstance(item, Stateful):
                self._homes.update(owner.__module__ for owner in type(item).__mro__)
            for owner in type(item).__mro__:
                if owner.__module__ in self._homes:
                    yield from (vars(owner)[name] for name in names & vars(owner).keys())

    def _watch(self, namespace: dict[str, Any], names: set[str], seen: set[tuple[int, str]]) -> Iterator[Any]:
        for name in names & namespace.keys():
            if (id(namespace), name) not in seen:
                seen.add((id(namespace), name))
                self._entries.append((namespace, name, namespace[name]))
                yield namespace[name]

    def hold(self) -> bool:
        """Whether every name still means what it did."""
        for namespace, name, value in self._entries:
            if (now := namespace.get(name, _MISSING)) is not value and not _same(now, value):
                return False
        for cell, _, value in self._cells:
            if cell.cell_contents is not value and not _same(cell.cell_contents, value):
                return False
        for items, before in self._lists:
            if len(items) != len(before) or not all(map(operator.is_, items, before)):
                return False
        return not self._arrays or all(array.tobytes() == before for array, before in self._arrays)

    def random_state(self) -> Any:
        """The state of the global random generators and of those that the function names."""
        states: list[Any] = [random.getstate(), np.random.get_state(legacy=False)]
        for generator in self._generators:
            if isinstance(generator, np.random.Generator):
                states.append(generator.bit_generator.state)
            else:
                states.append(generator.getstate() if isinstance(generator, random.Random) else generator.get_state())
        return pickle.dumps(states)  # only as a way to compare nested arrays

    def rebound(self, matters: Callable[[Any], bool]) -> list[str]:
        """The names that have since been bound to something that `matters`."""
        now = [(name, value, space.get(name)) for space, name, value in self._entries]
        now += [(name, value, cell.cell_contents) for cell, name, value in self._cells]
        return [name for name, before, after in now if not _same(before, after) and matters(after)]

    def restore(self, matters: Callable[[Any], bool]) -> None:
        """Give the `rebound` names their earlier values back."""
        for namespace, name, value in self._entries:
            if matters(namespace.get(name)):
                namespace[name] = value
        for cell, _, value in self._cells:
            if matters(cell.cell_contents):
                cell.cell_contents = value

"""Notice when a name that a traced function uses has been bound to something else."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from pocketautograd.tensor import Tensor

_MISSING = object()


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
    """The globals, closure variables, attributes and dict entries that a function names, as they are now.

    The search follows the functions and methods that it names in its own module.
    """

    def __init__(self, function: Any, arguments: Iterable[Any]) -> None:
        self._entries: list[tuple[dict[str, Any], str, Any]] = []
        self._cells: list[tuple[CellType, str, Any]] = []
        names: set[str] = {"__call__", "forward"}
        found = {id(item): item for item in (function, *arguments)}
        seen: set[tuple[int, str]] = set()
        root = getattr(function, "__func__", function)
        home = root.__module__ if isinstance(root, FunctionType) else type(root).__module__
        while True:
            size = len(found), len(names)
            for item in list(found.values()):
                for value in self._follow(item, names, seen, home):
                    found.setdefault(id(value), value)
            if size == (len(found), len(names)):
                break

    def _follow(self, item: Any, names: set[str], seen: set[tuple[int, str]], home: str) -> Iterator[Any]:
        if isinstance(item, MethodType):
            yield from (item.__func__, item.__self__)
        elif isinstance(item, FunctionType):
            if item.__module__ == home and (id(item), "") not in seen:
                seen.add((id(item), ""))
                own = set(_names(item.__code__))
                names |= own
                yield from self._watch(item.__globals__, own, seen)
                for name, cell in zip(item.__code__.co_freevars, item.__closure__ or (), strict=True):
                    with suppress(ValueError):  # not bound yet
                        self._cells.append((cell, name, cell.cell_contents))
                        yield cell.cell_contents
        elif type(item) is dict:
            yield from self._watch(item, names, seen)
        elif hasattr(item, "__dict__") and not isinstance(item, Tensor | ModuleType | type):
            yield from self._watch(vars(item), names, seen)
            yield vars(item).get("__wrapped__")
            for owner in type(item).__mro__:
                if owner.__module__ == home:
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
        return all(cell.cell_contents is value or _same(cell.cell_contents, value) for cell, _, value in self._cells)

    def undo_leaks(self) -> list[str]:
        """Restore the names that were rebound to traced tensors, and list them."""
        leaked = []
        for namespace, name, value in self._entries:
            if _is_traced(namespace.get(name)):
                namespace[name] = value
                leaked.append(name)
        for cell, name, value in self._cells:
            if _is_traced(cell.cell_contents):
                cell.cell_contents = value
                leaked.append(name)
        return leaked


def _is_traced(value: Any) -> bool:
    return isinstance(value, Tensor) and not isinstance(value._data, np.ndarray)

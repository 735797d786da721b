"""Carry a call's arguments, results and gradients across the edge of compiled code."""

import threading
from collections.abc import Container
from typing import Any

import numpy as np

from pocketautograd.compiler.frontend.graph import Variable
from pocketautograd.compiler.frontend.guards import training_flags
from pocketautograd.compiler.frontend.traced import FLOATS, Output, Traced, cut_off
from pocketautograd.compiler.runtime.executable import Executable
from pocketautograd.memory import address
from pocketautograd.modes import tick
from pocketautograd.tensor import Borrowed, Discarded, Tensor
from pocketautograd.tree import map_leaves

_STATIC = (int, str, np.integer, np.bool_, range, np.dtype)  # part of the signature, by value
_DISCARDED = Discarded()


def signature(leaves: list[Any], captured: Container[int]) -> list[Any]:
    """What a trace depends on, of each argument. A tensor whose id is `captured` counts by identity."""
    marks: list[Any] = []
    first: dict[int, int] = {}
    for leaf in leaves:
        if isinstance(leaf, Tensor) and id(leaf) not in captured:
            data, twin = leaf._data, first.setdefault(id(leaf), len(marks))
            marks.append((data.shape, data.dtype, training_flags(leaf), leaf._origin is None, leaf._weak, twin))
        elif isinstance(leaf, np.ndarray):
            marks.append((leaf.shape, leaf.dtype))
        elif isinstance(leaf, FLOATS):
            marks.append(float)
        elif isinstance(leaf, _STATIC):
            marks.append((type(leaf), leaf))
        else:
            marks.append(id(leaf))
    return marks


def _owner(who: Tensor | int, leaves: list[Any]) -> Any:
    """A gradient's tensor: a captured one, or the argument at that place."""
    return leaves[who] if isinstance(who, int) else who


class Compiled:
    """A function compiled for one signature."""

    def __init__(self, traced: Traced, leaves: list[Any]) -> None:
        tracer = traced.tracer
        places = {tensor: i for i, tensor in enumerate(traced.stand_ins) if tensor is not None}
        variables: dict[int, Variable] = {i: tensor._data for tensor, i in places.items()}
        by_pointer = {i: variable for i, variable in variables.items() if isinstance(leaves[i], Tensor)}
        executable = Executable(tracer, frozenset(by_pointer.values()))
        self._arrays, self._table = executable.arrays, executable.table
        self._run, self._results = executable.runner(), traced.results
        self._pointers = [(i, variable.slot, variable in tracer.written) for i, variable in by_pointer.items()]
        self._copies = [(i, self._arrays[variable.slot]) for i, variable in variables.items() if i not in by_pointer]
        self._kept = [leaf for i, leaf in enumerate(leaves) if i not in variables]  # so that their ids stay theirs
        self.captured = traced.tensors
        self._lock = threading.Lock()

        def buffer(variable: Variable | None) -> Tensor | None:
            if variable is None:
                return None
            borrowed = object.__new__(Borrowed)
            borrowed._data, borrowed._address = self._arrays[variable.slot], address(self._arrays[variable.slot])
            return borrowed

        gradients = tracer.gradients
        given = [(places.get(t, t), buffer(variable)) for t, variable in gradients.inputs.items()]
        self._gradients_in = [
            (who, room) for who, room in given if isinstance(who, int) or isinstance(who._data, np.ndarray)
        ]
        self._gradients_out = [(places.get(t, t), buffer(variable)) for t, variable in gradients.outputs.items()]
        self._gradients_out += [(places.get(t, t), _DISCARDED) for t in gradients.discarded]

    def fits(self, leaves: list[Any]) -> bool:
        """Whether the same tensors have gradients so far as when it was traced."""
        return all((_owner(who, leaves)._grad is None) == (room is None) for who, room in self._gradients_in)

    def __call__(self, leaves: list[Any]) -> Any:
        def result(leaf: Any) -> Any:
            if type(leaf) is not Output:
                return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
            tensor = Tensor._wrap(self._arrays[leaf.slot].copy())
            if leaf.weak:
                tensor._weak = True
            if leaf.tracked:
                sources = (*self.captured, *leaves)
                cut_off(tensor, tuple(x for x in sources if isinstance(x, Tensor) and x.requires_grad))
            return tensor

        with self._lock:
            for i, slot, written in self._pointers:
                self._table[slot] = leaves[i]._pin()
                if written:
                    leaves[i]._written = tick()
            for i, array in self._copies:
                array[...] = leaves[i]
            for who, room in self._gradients_in:
                if room is not None:
                    room._data[...] = _owner(who, leaves)._grad._data
            self._run()
            for who, room in self._gradients_out:
                if isinstance(who, int):
                    leaves[who]._grad = room if room is None or room is _DISCARDED else room.detach()
                else:
                    who._grad = room
            return map_leaves(result, self._results)

"""Carry a call's arguments, results and gradients across the edge of compiled code."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Container
from typing import Any, NoReturn

import numpy as np

from pocketautograd import dtypes
from pocketautograd.backward import Operation
from pocketautograd.compiler.frontend.graph import Variable
from pocketautograd.compiler.frontend.trace import Tracer
from pocketautograd.compiler.runtime.executable import Executable
from pocketautograd.compiler.trees import map_leaves
from pocketautograd.memory import address
from pocketautograd.modes import tick
from pocketautograd.primitives import Primitive
from pocketautograd.tensor import Borrowed, Tensor

_training = operator.attrgetter("requires_grad", "_hooks")
_FLOATS = (float, np.floating)
_STATIC = (int, str, np.integer, np.bool_, range, np.dtype)  # part of the signature, by value


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise RuntimeError("no gradient crosses the edge of a jit function; call backward() inside it, or leave out jit")


_EDGE = Primitive("jit", _refuse, _refuse, _refuse, slice(0))


def _cut_off(tensor: Tensor, inputs: tuple[Tensor, ...]) -> None:
    """Make a backward pass that reaches `tensor` raise, rather than lose the gradient in silence."""
    tensor.requires_grad, tensor._origin = True, Operation(_EDGE, inputs, {}, tensor._data)


def signature(leaves: list[Any], captured: Container[int]) -> list[Any]:
    """What a trace depends on, of each argument. A tensor whose id is `captured` counts by identity."""
    marks: list[Any] = []
    first: dict[int, int] = {}
    for leaf in leaves:
        if isinstance(leaf, Tensor) and id(leaf) not in captured:
            data, twin = leaf._data, first.setdefault(id(leaf), len(marks))
            marks.append((data.shape, data.dtype, _training(leaf), leaf._origin is None, leaf._weak, twin))
        elif isinstance(leaf, np.ndarray):
            marks.append((leaf.shape, leaf.dtype))
        elif isinstance(leaf, _FLOATS):
            marks.append(float)
        elif isinstance(leaf, _STATIC):
            marks.append((type(leaf), leaf))
        else:
            marks.append(id(leaf))
    return marks


def _owner(who: Tensor | int, leaves: list[Any]) -> Any:
    """A gradient's tensor: a captured one, or the argument at that place."""
    return leaves[who] if isinstance(who, int) else who


class _Output:
    """Where a result is left, and what kind of tensor it is."""

    def __init__(self, slot: int, weak: bool, tracked: bool) -> None:
        self.slot, self.weak, self.tracked = slot, weak, tracked


class Traced:
    """One run of a function under a tracer."""

    def __init__(
        self, function: Callable[..., Any], arguments: Any, captured: Container[int], *, keeps_gradients: bool = True
    ) -> None:
        self.tracer = Tracer(keeps_gradients=keeps_gradients)
        self.stand_ins: list[Tensor | None] = []  # for each leaf of the arguments
        twins: dict[int, Tensor] = {}

        def stand_in(leaf: Any) -> Any:
            tensor = None
            if isinstance(leaf, Tensor) and id(leaf) not in captured:
                if id(leaf) not in twins:
                    twins[id(leaf)] = tensor = self.tracer.argument(leaf.shape, leaf.dtype)
                    tensor.requires_grad, tensor._weak, tensor._grad = leaf.requires_grad, leaf._weak, leaf._grad
                    tensor._hooks = leaf._hooks
                    if leaf._origin is not None:
                        _cut_off(tensor, (leaf,))
                leaf = twins[id(leaf)]
            elif isinstance(leaf, np.ndarray):
                leaf = tensor = self.tracer.argument(leaf.shape, dtypes.checked(leaf.dtype))
            elif isinstance(leaf, _FLOATS):
                leaf = tensor = self.tracer.argument((), dtypes.FLOAT64)
                tensor._weak = True
            self.stand_ins.append(tensor)
            return leaf

        def result(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            tracked = leaf.requires_grad and (leaf._origin is None or leaf._origin.output is not None)
            return _Output(self.tracer.output(leaf).slot, leaf._weak, tracked)

        with self.tracer.active():
            args, kwargs = map_leaves(stand_in, arguments)
            self.results = map_leaves(result, function(*args, **kwargs))


class Compiled:
    """A function compiled for one signature."""

    def __init__(self, traced: Traced, leaves: list[Any]) -> None:
        tracer = traced.tracer
        places = {tensor: i for i, tensor in enumerate(traced.stand_ins) if tensor is not None}
        variables: dict[int, Variable] = {i: tensor._data for tensor, i in places.items()}
        by_pointer = {i: variable for i, variable in variables.items() if isinstance(leaves[i], Tensor)}
        executable = Executable(tracer, frozenset(by_pointer.values()))
        self._arrays, self._table = executable.arrays, executable.table
        self._run, self._results = executable.runner(_refuse), traced.results
        self._pointers = [(i, variable.slot, variable in tracer.written) for i, variable in by_pointer.items()]
        self._copies = [(i, self._arrays[variable.slot]) for i, variable in variables.items() if i not in by_pointer]
        self._kept = [leaf for i, leaf in enumerate(leaves) if i not in variables]  # so that their ids stay theirs
        self.captured = [tensor for tensor in tracer.tensors if tensor is not None]
        self._floats = [tensor for tensor in self.captured if tensor.dtype.kind == "f"]
        self._trained = list(map(_training, self._floats))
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

    def fits(self, leaves: list[Any]) -> bool:
        """Whether the same tensors are trained, and have gradients so far, as when it was traced."""
        for who, room in self._gradients_in:
            if (_owner(who, leaves)._grad is None) != (room is None):
                return False
        return list(map(_training, self._floats)) == self._trained

    def __call__(self, leaves: list[Any]) -> Any:
        def result(leaf: Any) -> Any:
            if type(leaf) is not _Output:
                return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
            tensor = Tensor._wrap(self._arrays[leaf.slot].copy())
            if leaf.weak:
                tensor._weak = True
            if leaf.tracked:
                sources = (*self._floats, *leaves)
                _cut_off(tensor, tuple(x for x in sources if isinstance(x, Tensor) and x.requires_grad))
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
                    leaves[who]._grad = None if room is None else room.detach()
                else:
                    who._grad = room
            return map_leaves(result, self._results)

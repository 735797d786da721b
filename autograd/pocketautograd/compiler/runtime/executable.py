"""A trace with its native code and memory: what runs when a compiled function is called."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from pocketautograd.compiler.frontend.graph import Variable
from pocketautograd.compiler.frontend.trace import Tracer
from pocketautograd.dtypes import Array
from pocketautograd.memory import address, aligned_zeros
from pocketautograd.modes import modes, tick


class Executable:
    """The pointer table for one trace. Arguments and outputs have buffers of their own, in `arrays`."""

    def __init__(self, tracer: Tracer, borrowed: frozenset[Variable] = frozenset()) -> None:
        """The caller points the table at each `borrowed` variable before every run."""
        from pocketautograd.compiler.runtime.cache import load  # importing llvmlite takes a moment

        graph = tracer.graph
        self._code, self._errors, self._tensors = load(graph), graph.errors, tracer.tensors
        self._arena = aligned_zeros((self._code.arena,), np.dtype(np.uint8))
        self._ran = [0]
        self.arrays: dict[int, Array] = {}
        self.table = (ctypes.c_void_p * (len(graph.variables) + 1))()
        self.table[-1] = address(self._arena)
        for slot, (variable, tensor) in enumerate(zip(graph.variables, tracer.tensors, strict=True)):
            if tensor is not None:
                self.table[slot] = tensor._pin()
                if variable in tracer.written:
                    tensor._writers = (*tensor._writers, self._ran)
            elif variable not in borrowed:
                self.arrays[slot] = aligned_zeros(variable.shape, variable.dtype)
                self.table[slot] = address(self.arrays[slot])

    def _fail(self, code: int) -> NoReturn:
        error, message = self._errors[code - 1]
        raise error(message)

    def runner(self, traced: Callable[[], Any]) -> Callable[[], None]:
        """The cheapest way to run it. Inside another trace, `traced` runs instead."""
        native, table, ran = self._code.run, ctypes.c_void_p(ctypes.addressof(self.table)), self._ran

        def run() -> None:
            if modes.tracer is not None:
                traced()
                return
            ran[0] = tick()
            if code := native(table):
                self._fail(code)

        return run

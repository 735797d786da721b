"""A trace with its native code and memory: what runs when a compiled function is called."""

from __future__ import annotations

import ctypes
import functools
import os
import warnings
import weakref
from collections.abc import Callable
from importlib import import_module
from time import perf_counter
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from pocketautograd.compiler.frontend.graph import Variable
from pocketautograd.compiler.frontend.trace import Tracer
from pocketautograd.dtypes import Array
from pocketautograd.memory import address, aligned_zeros
from pocketautograd.modes import modes, tick
from pocketautograd.tensor import Tensor

if TYPE_CHECKING:
    from pocketautograd.compiler.runtime.plans import Plans
    from pocketautograd.compiler.runtime.team import Team


@functools.cache
def _has_llvm() -> bool:
    try:
        import_module("llvmlite.binding")
    except (ImportError, OSError) as error:
        reason = "isn't installed" if isinstance(error, ModuleNotFoundError) else f"can't be loaded ({error})"
        warnings.warn(f"llvmlite {reason}, so pocketrl runs on NumPy, which is much slower", stacklevel=4)
        return False
    return True


def is_compiling() -> bool:
    """Whether `jit` makes native code: not with POCKETRL_JIT=0, under `detect_anomaly`, or without llvmlite."""
    return modes.watcher is None and os.environ.get("POCKETRL_JIT") != "0" and _has_llvm()


class Executable:
    """The pointer table for one trace. Arguments and outputs have buffers of their own, in `arrays`."""

    def __init__(self, tracer: Tracer, borrowed: frozenset[Variable] = frozenset()) -> None:
        """The caller points the table at each `borrowed` variable before every run."""
        from pocketautograd.compiler.runtime.cache import load  # importing llvmlite takes a moment

        graph = tracer.graph
        self._code, self._errors, self._tensors = load(graph), graph.errors, tracer.tensors
        self._arena = aligned_zeros((self._code.arena,), np.dtype(np.uint8))
        self._ran, written = [0], list[Tensor]()
        weakref.finalize(self, _retire, self._ran, written).atexit = False
        self.arrays: dict[int, Array] = {}
        self.table = (ctypes.c_void_p * (len(graph.variables) + 2 + self._code.regions))()
        self.table[len(graph.variables)] = address(self._arena)
        self.plans: dict[int, Plans] = {}  # by the number of threads
        self._team: Team | None = None
        for slot, (variable, tensor) in enumerate(zip(graph.variables, tracer.tensors, strict=True)):
            if tensor is not None:
                self.table[slot] = tensor._pin()
                if variable in tracer.written:
                    tensor._writers = (*tensor._writers, self._ran)
                    written.append(tensor)
            elif variable not in borrowed:
                self.arrays[slot] = aligned_zeros(variable.shape, variable.dtype)
                self.table[slot] = address(self.arrays[slot])

    def _fail(self, code: int) -> NoReturn:
        error, message = self._errors[code - 1]
        raise error(message)

    def runner(self, traced: Callable[[], Any] | None = None, solo: float = 0) -> Callable[[], None]:
        """The cheapest way to run it. Inside another trace, `traced` runs instead. No threads for `solo` seconds."""
        native, table, ran = self._code.run, ctypes.c_void_p(ctypes.addressof(self.table)), self._ran

        def run() -> None:
            if modes.tracer is not None and traced is not None:
                traced()
                return
            ran[0] = tick()
            if code := native(table):
                self._fail(code)

        def run_with_team() -> None:
            nonlocal solo
            if solo > 0:
                began = perf_counter()
                run()
                solo -= perf_counter() - began
                return
            if modes.team is not self._team:
                self._join(modes.team)
            run()

        return run_with_team if self._code.regions else run

    def for_team(self, team: Team) -> tuple[int, int]:
        """The addresses of the function and its argument, for a thread that leads `team`. Call `ran` afterwards."""
        self._join(team)
        return self._code.address("run"), ctypes.addressof(self.table)

    def ran(self, code: int) -> None:
        """Take note of a run that returned `code`."""
        self._ran[0] = tick()
        if code:
            self._fail(code)

    def _join(self, team: Team | None) -> None:
        words: list[Array | None] = [None] * (1 + self._code.regions)
        if team is not None and team.size > 1 and self._code.regions:
            from pocketautograd.compiler.runtime.plans import Plans

            if team.size not in self.plans:
                self.plans[team.size] = Plans(self._code, ctypes.addressof(self.table), team.size)
            if any(plan is not None for plan in self.plans[team.size].words):
                words = [team.seats, *self.plans[team.size].words]
        self.table[-len(words) :], self._team = [None if x is None else address(x) for x in words], team


def _retire(ran: list[int], written: list[Tensor]) -> None:
    for tensor in written:
        tensor._written = max(tensor._written, ran[0])
        tensor._writers = tuple(other for other in tensor._writers if other is not ran)

"""`jit`: trace a tensor function once, and from then on run it as native code."""

from __future__ import annotations

import functools
import importlib.util
import os
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from pocketautograd.compiler.frontend.guards import Guards
from pocketautograd.compiler.frontend.traps import careful_trace
from pocketautograd.compiler.runtime.call import Compiled, Traced, signature
from pocketautograd.compiler.runtime.executable import Executable
from pocketautograd.compiler.trees import flatten, map_leaves
from pocketautograd.modes import modes
from pocketautograd.tensor import Tensor

R = TypeVar("R")
Stage = Literal["trace", "simplify", "fuse", "plan", "loops", "llvm", "assembly", "c"]

_MOST_SIGNATURES = 64  # kept for one function
_MOST_VARIANTS = 4  # kept for one signature


@functools.cache
def _has_llvm() -> bool:
    if importlib.util.find_spec("llvmlite") is None:
        warnings.warn("llvmlite isn't installed, so pocketrl runs on NumPy, which is much slower", stacklevel=4)
        return False
    return True


def is_compiling() -> bool:
    """Whether `jit` makes native code: not with POCKETRL_JIT=0, under `detect_anomaly`, or without llvmlite."""
    return modes.watcher is None and os.environ.get("POCKETRL_JIT") != "0" and _has_llvm()


def _as_argument(leaf: Any) -> Any:
    return Tensor(leaf) if isinstance(leaf, np.ndarray) else leaf


def _as_result(leaf: Any) -> Any:
    """A result never aliases a variable."""
    return leaf.clone() if isinstance(leaf, Tensor) and leaf.is_leaf else leaf


class _Methods(dict[Any, Any]):
    """An instance's compiled methods. A copy of the instance starts without them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()


class Jitted(Generic[R]):
    """A function that is compiled for each signature that it is called with."""

    def __init__(self, function: Callable[..., R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._programs: dict[Any, list[tuple[Guards, Compiled]]] = {}
        self._captured: dict[int, Tensor] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Jitted[R]:
        if instance is None:
            return self
        methods = vars(instance).setdefault("_compiled_methods", _Methods())
        if (key := (id(self), id(instance))) not in methods:
            methods[key] = Jitted(MethodType(self._function, instance))
        return methods[key]  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        return Jitted, (self._function,)

    def __call__(self, *args: Any, **kwargs: Any) -> R:
        if modes.tracer is not None or not is_compiling():
            args, kwargs = map_leaves(_as_argument, (args, kwargs))
            return map_leaves(_as_result, self._function(*args, **kwargs))  # type: ignore[no-any-return]
        leaves: list[Any] = []
        structure: list[Any] = [modes.grad]
        flatten((args, kwargs) if kwargs else args, leaves, structure)
        key = (*structure, *signature(leaves, self._captured))
        for guards, program in self._programs.get(key, ()):
            if guards.hold() and program.fits(leaves):
                return program(leaves)  # type: ignore[no-any-return]
        traced = careful_trace(self._function, lambda: Traced(self._function, (args, kwargs), self._captured), leaves)
        # A tensor that arrives as an argument and is also reached another way must be one variable, not two.
        reached = {id(tensor): tensor for tensor in traced.tracer.tensors if tensor is not None}
        if any(id(leaf) in reached and id(leaf) not in self._captured for leaf in leaves):
            self._captured |= reached
            return self(*args, **kwargs)
        program = Compiled(traced, leaves)
        shapes = {variable.shape for variable in traced.tracer.graph.variables if variable.role == "constant"}
        variants = [(Guards(self._function, leaves, shapes), program), *self._programs.pop(key, ())]
        self._programs[key] = [variant for variant in variants if variant[0].hold()][:_MOST_VARIANTS]
        if len(self._programs) > _MOST_SIGNATURES:
            self._programs.pop(next(iter(self._programs)), None)
        self._captured = {id(t): t for kept in list(self._programs.values()) for _, p in kept for t in p.captured}
        return program(leaves)  # type: ignore[no-any-return]

    def bind(self) -> Callable[[], Any]:
        """Compile a function of no arguments and no results now, and return the cheapest way to call it.

        The result has no lock, doesn't notice rebound names, and leaves `.grad` alone. Pass values in and out
        through tensors that the function reads and assigns.
        """
        if not is_compiling():
            return self._function
        traced = careful_trace(self._function, lambda: Traced(self._function, ((), {}), (), keeps_gradients=False), [])
        if traced.results is not None:
            raise TypeError("a bound function returns nothing; assign its results to tensors made beforehand")
        return Executable(traced.tracer).runner(self._function)

    def show(self, stage: Stage, *args: Any, **kwargs: Any) -> str:
        """The function as it stands after one stage of the compiler, for these arguments."""
        from pocketautograd.compiler.stages import show

        return show(Traced(self._function, (args, kwargs), ()).tracer.graph, stage)


def jit(function: Callable[..., R]) -> Jitted[R]:
    """Compile a function or method of tensors, with any `backward()` and optimizer steps inside it.

    Results and assigned tensors equal the eager call's, up to rounding. Python runs only while tracing.
    Arrays arrive as tensors. Floats may change freely between calls; a new shape, dtype, int or bool,
    or a rebound name, causes a new trace.
    """
    return Jitted(function)

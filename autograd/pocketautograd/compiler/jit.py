"""`jit`: trace a tensor function once, and from then on run it as native code."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from pocketautograd.compiler.frontend.guards import Guard, careful_trace
from pocketautograd.compiler.frontend.traced import Traced
from pocketautograd.compiler.program import Program
from pocketautograd.compiler.runtime.call import Compiled, signature
from pocketautograd.compiler.runtime.executable import is_compiling
from pocketautograd.modes import modes
from pocketautograd.tensor import Tensor
from pocketautograd.tree import flatten, map_leaves

if TYPE_CHECKING:
    from pocketautograd.compiler.stages import Stage


_MOST_SIGNATURES = 64  # kept for one function
_MOST_VARIANTS = 4  # kept for one signature


def _as_argument(leaf: Any) -> Any:
    return Tensor(leaf) if isinstance(leaf, np.ndarray) else leaf


def _as_result(leaf: Any) -> Any:
    """A result never aliases a variable."""
    return leaf.clone() if isinstance(leaf, Tensor) and leaf.is_leaf else leaf


class _Methods(dict[Any, Any]):
    """An instance's compiled methods. A copy of the instance starts without them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()


class Jitted[R]:
    """A function that is compiled for each signature that it is called with."""

    def __init__(self, function: Callable[..., R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._programs: dict[Any, list[tuple[Guard, Compiled]]] = {}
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
        for guard, program in self._programs.get(key, ()):
            if (guard.identical() or guard.holds()) and program.fits(leaves):
                return program(leaves)  # type: ignore[no-any-return]
        roots = [self._function, *(leaf for leaf in leaves if not isinstance(leaf, np.ndarray | Tensor))]
        roots += [hook.function for leaf in leaves if isinstance(leaf, Tensor) for hook in leaf._hooks]
        traced, guard = careful_trace(lambda: Traced(self._function, (args, kwargs), self._captured), roots)
        # A tensor that arrives as an argument and is also reached another way must be one variable, not two.
        reached = {id(tensor): tensor for tensor in traced.tensors}
        if any(id(leaf) in reached and id(leaf) not in self._captured for leaf in leaves):
            self._captured |= reached
            return self(*args, **kwargs)
        program = Compiled(traced, leaves)
        current = [variant for variant in self._programs.pop(key, ()) if variant[0].holds()]
        self._programs[key] = [(guard, program), *current][:_MOST_VARIANTS]
        if len(self._programs) > _MOST_SIGNATURES:
            self._programs.pop(next(iter(self._programs)), None)
        self._captured = {id(t): t for kept in list(self._programs.values()) for _, p in kept for t in p.captured}
        return program(leaves)  # type: ignore[no-any-return]

    def bind(self) -> Program:
        """Compile a function of no arguments and no results now, as a `Program`."""
        program = Program(self._function)
        program.run  # noqa: B018
        return program

    def show(self, stage: Stage, *args: Any, **kwargs: Any) -> str:
        """The function as it stands after one stage of the compiler, for these arguments."""
        from pocketautograd.compiler.stages import show

        return show(Traced(self._function, (args, kwargs), ()).tracer.graph, stage)


def jit[R](function: Callable[..., R]) -> Jitted[R]:
    """Compile a function or method of tensors, with any `backward()` and optimizer steps inside it.

    Results and assigned tensors equal the eager call's, up to rounding. Python runs only while tracing.
    Arrays arrive as tensors. Floats may change freely between calls; a new shape, dtype, int or bool,
    or a change in the Python state that it reads, causes a new trace.
    """
    return Jitted(function)

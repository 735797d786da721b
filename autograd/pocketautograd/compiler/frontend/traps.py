"""Refuse the Python that a trace would freeze: rebound state, counters and outside randomness."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pocketautograd.compiler.frontend.guards import Guards
from pocketautograd.compiler.runtime.call import Traced
from pocketautograd.tensor import Tensor


def _is_traced(value: Any) -> bool:
    return isinstance(value, Tensor) and not isinstance(value._data, np.ndarray)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


def _content(traced: Traced) -> Any:
    graph, tensors = traced.tracer.graph, traced.tracer.tensors
    pairs = zip(graph.variables, tensors, strict=True)
    return str(graph), [t._data.tobytes() for v, t in pairs if t is not None and v.role == "constant"]


def _frozen(name: str, change: str) -> RuntimeError:
    return RuntimeError(
        f"'{name}' was {change} under jit, which would happen only while tracing; "
        f"make it a tensor beforehand and call {name}.assign(...), or return the value"
    )


def careful_trace(function: Callable[..., Any], attempt: Callable[[], Traced], leaves: list[Any]) -> Traced:
    """`attempt()`, a trace of `function`, unless running its Python again would give other results."""
    guards = Guards(function, leaves)
    random_state = guards.random_state()
    try:
        traced = attempt()
    finally:
        leaked = guards.rebound(_is_traced)
        guards.restore(_is_traced)
    if leaked:
        raise _frozen(leaked[0], "bound to a new tensor")
    counters = guards.rebound(_is_number)
    if not counters and random_state == guards.random_state() and "default_rng" not in guards.names:
        return traced
    # A counter may be only a tally, and another thread may have drawn the numbers: a trace that differs is the proof.
    after = Guards(function, leaves)
    if _content(traced) == _content(attempt()):
        after.restore(_is_number)
        return traced
    guards.restore(_is_number)
    if counters:
        raise _frozen(counters[0], "changed")
    raise RuntimeError(
        "np.random or random was used under jit, so one draw would be repeated for ever; "
        "draw from a pocketautograd.Generator (a Simulator's `rng`) instead"
    )

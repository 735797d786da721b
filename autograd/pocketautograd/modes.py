"""What the current thread is doing: recording gradients or not, tracing or not."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pocketautograd.anomaly import Watcher
    from pocketautograd.compiler.frontend.trace import Tracer
    from pocketautograd.compiler.runtime.team import Team


class _Modes(threading.local):
    grad = True
    tracer: Tracer | None = None
    watcher: Watcher | None = None  # set by detect_anomaly
    team: Team | None = None  # set by threads


modes = _Modes()

# Orders operations and writes, so that backward can tell that a value changed after it was used.
tick = itertools.count(1).__next__


class set_grad_enabled:
    """Turn gradient recording on or off for this thread: from now on, or for a `with` block."""

    def __init__(self, enabled: bool) -> None:
        self._previous, modes.grad = modes.grad, bool(enabled)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        modes.grad = self._previous


class no_grad:
    """Record no gradients inside a `with` block or a decorated function."""

    _enabled = False

    def __enter__(self) -> None:
        self._previous, modes.grad = modes.grad, self._enabled

    def __exit__(self, *exception: object) -> None:
        modes.grad = self._previous

    def __call__[**P, R](self, function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def in_mode(*args: P.args, **kwargs: P.kwargs) -> R:
            with type(self)():
                return function(*args, **kwargs)

        return in_mode


class enable_grad(no_grad):
    """Record gradients again, inside `no_grad`."""

    _enabled = True


def is_grad_enabled() -> bool:
    """Whether this thread records gradients."""
    return modes.grad


def is_tracing() -> bool:
    """Whether `jit` is tracing on this thread, so that tensors have no values yet."""
    return modes.tracer is not None

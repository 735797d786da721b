"""Requests to stop: Ctrl-C, Ctrl-Break, `kill` and a closed terminal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def as_interrupts() -> AbstractContextManager[None]:
    """Treat them all as Ctrl-C, so that they too keep what was learned."""
    return _handling([stop for stop in STOPS if signal.getsignal(stop) is signal.SIG_DFL], signal.default_int_handler)


def undisturbed() -> AbstractContextManager[None]:
    """Ignore those that would interrupt, since a second one would cancel the save that the first one started."""
    return _handling([stop for stop in STOPS if signal.getsignal(stop) is signal.default_int_handler], signal.SIG_IGN)


@contextmanager
def _handling(numbers: list[int], handler: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield

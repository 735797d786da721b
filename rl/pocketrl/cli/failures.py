"""What the user is told when a command doesn't finish."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from cyclopts import CycloptsError, UnknownOptionError, UnusedCliTokensError

from pocketrl.cli.blame import is_mistake, one_line, trace
from pocketrl.errors import Diverged
from pocketrl.settings import STABLE_BASELINES

FAILED, MISTAKE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def explain(error: BaseException) -> int:
    """Print what went wrong, as briefly as is useful, and return the exit status."""
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    if isinstance(error, BrokenPipeError) and is_mistake(error):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes stdout again as it exits.
        return PIPE_CLOSED
    if isinstance(error, CycloptsError):
        message, status = _bad_flag(error), MISTAKE
    elif isinstance(error, Diverged):
        message, status = one_line(error), FAILED
    elif is_mistake(error):
        message, status = one_line(error), MISTAKE
    else:
        print(trace(error), end="", file=sys.stderr)
        return FAILED
    print(f"pocketrl: {message}", file=sys.stderr)
    return status


def _bad_flag(error: CycloptsError) -> str:
    if isinstance(error, UnknownOptionError):
        flag = (error.token.keyword or error.token.value).partition("=")[0]
        if ours := STABLE_BASELINES.get(flag.lstrip("-").replace("-", "_")):
            return f"{flag} is Stable-Baselines3's name; here it is --{ours.replace('_', '-')}."
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        stray, advice = error.unused_tokens[0], "See --help for the flag that it belongs after."
        if "=" in stray:
            advice = "Put --env-arg before each argument of the environment; a setting is --name VALUE."
        elif stray.lower() in ("true", "false"):
            advice = "A switch takes no value: write --name or --no-name."
        return f"Unexpected {stray!r}. {advice}"
    return one_line(error)


def signals_interrupt() -> AbstractContextManager[None]:
    """Treat `kill` and a closed terminal as Ctrl-C, so that they too keep what was learned."""
    return _handling([stop for stop in _STOPS if signal.getsignal(stop) is signal.SIG_DFL], signal.default_int_handler)


def undisturbed() -> AbstractContextManager[None]:
    """Ignore requests to stop, since a second one would cancel the save that the first one started."""
    return _handling(_STOPS, signal.SIG_IGN)


@contextmanager
def _handling(numbers: list[int], handler: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def short_warnings() -> Iterator[None]:
    """Show a warning as one line, without the source line that raised it."""
    before = warnings.formatwarning
    warnings.formatwarning = lambda message, *_, **__: f"pocketrl: warning: {message}\n"
    try:
        yield
    finally:
        warnings.formatwarning = before

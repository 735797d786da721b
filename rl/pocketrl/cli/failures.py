"""What the user is told when a command doesn't finish."""

import errno
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from cyclopts import CycloptsError, UnknownOptionError, UnusedCliTokensError

from pocketrl.cli.blame import is_mistake, one_line, trace
from pocketrl.errors import Diverged, plain
from pocketrl.settings import STABLE_BASELINES

FAILED, MISTAKE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


def explain(error: BaseException) -> int:
    """Print what went wrong, as briefly as is useful, and return the exit status."""
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    if _is_closed_pipe(error) and is_mistake(error):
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
    print(plain(" ".join(["pocketrl:", message, *getattr(error, "__notes__", ())])), file=sys.stderr)
    return status


def _is_closed_pipe(error: BaseException) -> bool:
    windows = os.name == "nt" and isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return windows or isinstance(error, BrokenPipeError)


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


@contextmanager
def short_warnings() -> Iterator[None]:
    """Show a warning as one line, without the source line that raised it."""
    before = warnings.formatwarning
    warnings.formatwarning = lambda message, *_, **__: f"pocketrl: warning: {plain(str(message))}\n"
    try:
        yield
    finally:
        warnings.formatwarning = before

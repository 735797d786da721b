"""Whose fault an exception is: the request's, the user's code's, or ours."""

import sys
import traceback
from types import TracebackType

from pocketrl.errors import UsageError

_LIBRARIES = {"pocketrl", "pocketenvs", "pocketautograd", "pocketdemos", "cyclopts", "gymnasium", "numpy"}


def is_mistake(error: BaseException) -> bool:
    """Whether a library refused the request, with none of the user's code involved, so that one line says it all."""
    if isinstance(error, UsageError):
        return True
    refusal = isinstance(error, ValueError | OSError) or type(error).__module__ == "gymnasium.error"
    return refusal and _users_part(error) is None


def one_line(error: BaseException) -> str:
    """The message of `error`, on one line."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return " ".join(line.strip() for line in str(error).splitlines()) or type(error).__name__


def trace(error: BaseException) -> str:
    """The traceback of `error`, from where it enters the user's own code, if it does."""
    ours = None if isinstance(error, SyntaxError) else error.__traceback__  # A syntax error names its own place.
    return "".join(traceback.format_exception(type(error), error, _users_part(error) or ours))


def _users_part(error: BaseException) -> TracebackType | None:
    entry = error.__traceback__
    while entry is not None:
        package = str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _LIBRARIES and package not in sys.stdlib_module_names:
            return entry
        entry = entry.tb_next
    return None

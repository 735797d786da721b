"""Where in the user's code the engine was called, for error messages."""

import itertools
import linecache
import os
import sys
from types import FrameType

_LIBRARIES = ("pocketautograd", "numpy")


def users_frame() -> FrameType:
    """The innermost frame that is neither the engine's nor NumPy's."""
    frame = sys._getframe()
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return frame


def location(frame: FrameType) -> str:
    """As in "game.py, line 12"."""
    return f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno}"


def expression(frame: FrameType) -> str:
    """The source of what `frame` is evaluating, or of its line if that spans several. Empty if there is no source."""
    first, last, start, stop = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno, frame.f_globals)
    return (line.encode()[start:stop].decode(errors="replace") if first == last else line).strip()


def refusal(message: str) -> TypeError:
    """An error that ends with the user's own line."""
    frame = users_frame()
    return TypeError(f"{message}. At {location(frame)}{f': {code}' if (code := expression(frame)) else ''}")

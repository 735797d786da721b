"""Pictures of the worlds, apart from their rules. Importing this package imports pygame."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # Its greeting would land in a command's output.

from pocketenvs.drawing.canvas import Area, Canvas
from pocketenvs.drawing.scenes import Snapshot, draw

__all__ = ["Area", "Canvas", "Snapshot", "draw"]

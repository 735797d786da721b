"""Demos: agents that learn while you watch, in a window or in the terminal."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

"""Connect Four against an agent that goes on learning by self-play."""

from pocketdemos.connect4.command import main

__all__ = ["main"]

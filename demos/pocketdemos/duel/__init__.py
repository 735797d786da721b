"""A sword fight against an opponent that learns the player's habits. `play.py` is the game's loop."""

from pocketdemos.duel.play import main

__all__ = ["main"]

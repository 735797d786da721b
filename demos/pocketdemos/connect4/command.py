"""Chooses where the game is shown."""

import math
from pathlib import Path

from rich.console import Console

from pocketdemos.connect4.sparring import Sparring
from pocketdemos.connect4.terminal import run_terminal
from pocketdemos.connect4.window import film, run_window
from pocketdemos.recording import Recorder
from pocketdemos.screen import has_display
from pocketrl.agent import Agent


def main(agent: Agent, steps: float, *, terminal: bool, record: Path | None, seconds: float | None = None) -> None:
    """Play against `agent`, which trains for `steps` more meanwhile. With `record`, film a random player's games."""
    recorder, console = None if record is None else Recorder(record), Console(highlight=False)
    with console.status("Compiling the agent and its world"):
        sparring = Sparring(agent, steps)
    if recorder is not None:
        film(sparring, recorder, seconds or 30)
        print(f"Recorded {record}{recorder.note}")
    elif terminal or not has_display():
        run_terminal(sparring, console, seconds or math.inf)
    else:
        run_window(sparring, seconds or math.inf)

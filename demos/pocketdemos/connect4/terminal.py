"""The game in a terminal. The agent trains while the person thinks."""

import sys
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from rich.console import Console
from rich.text import Text

from pocketdemos.captions import brief
from pocketdemos.connect4.sparring import LEVELS, Sparring, rated
from pocketdemos.sketches import style
from pocketenvs.colours import STONE
from pocketenvs.drawing.scenes import STONES
from pocketenvs.worlds.connect4 import COLUMNS

SLICE = 0.05  # seconds of training between looks at the keyboard
MARKS = ".XO"
HELP = f"Type a column from 1 to {COLUMNS}, a strength ({', '.join(LEVELS)}), new or quit, and press Enter."


def run_terminal(sparring: Sparring, console: Console, seconds: float) -> None:
    """Play until the person quits, the input ends, or `seconds` have passed."""
    lines, deadline = SimpleQueue[str](), time.perf_counter() + seconds

    def listen() -> None:
        with suppress(OSError, ValueError), open(sys.stdin.fileno(), "rb", 0, closefd=False) as typed:
            for line in typed:  # unbuffered, since a buffer's lock would be held as Python exits
                lines.put(line.decode(errors="replace").strip().lower())
        lines.put("quit")

    threading.Thread(target=listen, daemon=True).start()
    console.print(HELP, soft_wrap=True)
    _show(sparring, console)
    while time.perf_counter() < deadline:
        sparring.study(SLICE)
        with suppress(Empty):
            if (word := lines.get(timeout=0 if sparring.learning else SLICE)) in ("q", "quit", "exit"):
                break
            if complaint := obey(sparring, word):
                console.print(complaint, soft_wrap=True)
            _show(sparring, console)
    console.print("\nYou won {}, drew {} and lost {}.".format(*(sparring.results[x] for x in ("won", "drew", "lost"))))


def obey(sparring: Sparring, word: str) -> str | None:
    """Do what was typed, or else say what is wrong with it."""
    if word in ("n", "new") or (sparring.result is not None and not word):
        sparring.new_game()
    elif levels := [level for level, name in enumerate(LEVELS) if word in (name, name[0])]:
        sparring.choose_level(levels[0])
        return None if sparring.level == levels[0] else "It has no weaker selves yet."
    elif word not in [str(column + 1) for column in range(COLUMNS)]:
        return HELP if word else None
    elif not sparring.drop(int(word) - 1):
        return "The game is over." if sparring.result else f"Column {word} is full."
    return None


def _show(sparring: Sparring, console: Console) -> None:
    reply, agent, colours = sparring.reply(), sparring.agent, (STONE, *STONES)
    notes = [
        f"You are {MARKS[1 + sparring.seat]}." + ("" if reply is None else f" It played {reply + 1}."),
        f"Strength: {LEVELS[sparring.level]}, rated {rated(sparring.opponent).replace('–', '-')}",
        f"Self-play: {brief(agent.steps)} moves" + " so far" * sparring.learning,
    ]
    console.print("\n ", *range(1, COLUMNS + 1), style="dim")
    for row, note in zip(sparring.now["board"], [*notes, "", "", ""], strict=True):
        console.print(Text.assemble(" ", *((f" {MARKS[x]}", style(colours[x])) for x in row), f"    {note}".rstrip()))
    console.print(sparring.status(), "Enter starts the next game. " if sparring.result else "", end="")

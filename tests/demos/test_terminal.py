import io
import re

import pytest
from rich.console import Console

from pocketdemos import terminal
from pocketdemos.game import Game
from pocketdemos.lesson import Lesson
from pocketdemos.sketches import sketch
from pocketenvs import WORLDS, GridWorld, SimulatorEnv, Snake

ENTER_SPARE_SCREEN, LEAVE_SPARE_SCREEN, SHOW_CURSOR = "\x1b[?1049h", "\x1b[?1049l", "\x1b[?25h"
COLOUR = re.compile(r"\x1b\[[\d;]*[34]8;")


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "0")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)


def watch(world, frames=2, size=(80, 24)):
    """Return what a terminal was sent before Ctrl-C stopped the demo."""
    lesson = Lesson(world)
    console = Console(file=io.StringIO(), force_terminal=True, width=size[0], height=size[1])
    play, left = lesson.play, iter(range(frames))

    def play_until_interrupted(seconds):
        if next(left, None) is None:
            raise KeyboardInterrupt
        play(seconds)

    lesson.play = play_until_interrupted
    with pytest.raises(KeyboardInterrupt):
        terminal.run_terminal(lesson, console)
    return console.file.getvalue()


def last_screen(output):
    frame = [part for part in output.split("\x1b[H") if "learns" in part][-1]
    return re.sub(r"\x1b\[[\d;?]*\w", "", frame).rstrip("\n").split("\n")


@pytest.mark.parametrize("name", [name for name, world in WORLDS.items() if world.seats == 1])
def test_each_world_fits_80_by_24_and_the_terminal_is_restored(name):
    output = watch(WORLDS[name]())
    lines = last_screen(output)
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert all(part in "".join(lines) for part in ("╭", "╯", "Mean return", "Ctrl-C stops"))
    assert COLOUR.search(output)
    assert output.rindex(LEAVE_SPARE_SCREEN) > output.rindex(ENTER_SPARE_SCREEN)
    assert output.rindex(SHOW_CURSOR) > output.rindex("learns")


def test_no_color(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    output = watch(Snake())
    assert "██" in output
    assert not COLOUR.search(output)


@pytest.mark.parametrize("size", [(30, 8), (200, 60)])
def test_other_sizes(size):
    lines = last_screen(watch(Snake(40), size=size))
    assert len(lines) <= size[1]
    assert "█" in "".join(lines)


def test_the_maze_as_text():
    game = Game(SimulatorEnv(GridWorld("S.#\nX.G")), 0)
    game.move(1)
    assert sketch(game, 6, 2).plain == "· ██▒▒\nXX· **"
    assert sketch(game, 2, 1).plain == "██"

"""Each tutorial works as written, in an empty folder: its files, its commands and what they print."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLLOW = runpy.run_path(str(ROOT / "docs" / "tutorials" / "follow.py"))
NEEDS_CROSS = ("--to web", "arm-none-eabi-gcc")

# The reader watches the game for 30 frames, and closes its window.
WATCH = """
import runpy, pygame
frames = []
def flip():
    frames.append(pygame.image.tobytes(pygame.display.get_surface(), "RGB"))
    if len(frames) == 30:
        pygame.event.post(pygame.event.Event(pygame.QUIT))
pygame.display.flip = flip
runpy.run_path("play.py", run_name="__main__")
assert frames[0] != frames[-1], "the enemy didn't move"
"""


def require(program):
    if shutil.which(program) is None:
        pytest.skip(f"{program} isn't installed")


def visit(folder):
    """The page's enemy catches a player who stands still, with no error and nothing fetched from elsewhere."""
    require("chromium")
    with runpy.run_path(str(ROOT / "benchmarks" / "browser.py"))["example_page"](folder) as (page, asked, errors):
        page.wait_for_function("() => document.getElementById('caught').textContent >= 2", timeout=60_000)
        assert {url.removeprefix(page.url) for url in asked} <= {"", "brain.mjs"}
        assert errors == []


@pytest.mark.parametrize(
    ("name", "cross", "result"),
    [
        ("enemy", False, "play.py"),
        ("robot", False, "bench"),
        ("backpropagation", False, "brain.c"),
        pytest.param("enemy", True, "brain.mjs", marks=pytest.mark.cross),
        pytest.param("robot", True, "robot.elf", marks=pytest.mark.cross),
    ],
)
def test_tutorial(name, cross, result, tmp_path):
    for command in FOLLOW["follow"](name, tmp_path):
        if not cross and any(words in command.line for words in NEEDS_CROSS):
            break
        if command.line == "python play.py":
            subprocess.run([sys.executable, "-c", WATCH], cwd=tmp_path, check=True, timeout=120)
        elif command.line.startswith("python -m http.server"):
            visit(tmp_path)
        else:
            if (program := command.line.split()[0]) not in ("python", "pocketrl", "./bench"):
                require(program)
            output = command.run(tmp_path)
            assert command.agrees_with(output), f"$ {command.line}\n{output}\nThe tutorial shows:\n{command.shown}"
    assert (tmp_path / result).exists()


@pytest.mark.parametrize(
    ("output", "agrees"),
    [
        ("a\nb\nlasts 2,050.5 steps or so\n", True),
        ("lasts 2,300 steps or so\n", False),
        ("falls 2,000 steps or so\n", False),
        ("lasts 2,000 steps or so\nand more\n", False),
    ],
)
def test_other_words_or_numbers_disagree(output, agrees):
    assert FOLLOW["Command"]("", "...\nlasts 2,000 steps ...\n", 0.1).agrees_with(output) == agrees

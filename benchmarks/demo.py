"""Count the frames that the demo's window draws at each speed. Exits with 1 if it falls below 55 a second.

python benchmarks/demo.py        (with no display, SDL_VIDEODRIVER=dummy leaves out only the copy to the screen)
"""

import sys
import time
from contextlib import closing
from unittest.mock import patch

import numpy as np
from rich.console import Console
from rich.table import Table

from pocketdemos.exhibits import EXHIBITS
from pocketdemos.frames import run_window
from pocketdemos.lesson import SPEEDS, Speed
from pocketdemos.window import Window

SECONDS = 3
LEAST = 55


def measure(window: Window, speed: Speed) -> tuple[float, float, float]:
    """Frames a second, the 99th percentile of a frame's milliseconds, and training steps a second."""
    agent, times, advance = window.wait().lesson.agent, [], window.advance
    window.choose_speed(speed)
    before = agent.steps
    with patch.object(window, "advance", lambda *pace: (times.append(time.perf_counter()), advance(*pace))):
        run_window(window, SECONDS)
    gaps = np.diff(times)
    return 1 / gaps.mean(), 1e3 * np.percentile(gaps, 99), (agent.steps - before) / SECONDS


def main() -> int:
    table = Table("World", "Speed", "Frames/s", "99th percentile, ms", "Steps/s")
    rates = []
    for world in EXHIBITS:
        with closing(Window(world, {}, None, seed=0)) as window:
            for speed in reversed(
                SPEEDS
            ):  # Flat out first, so that the others run with a full curve and a trained agent.
                rate, worst, steps = measure(window, speed)
                rates.append(rate)
                table.add_row(world, speed.name, f"{rate:.1f}", f"{worst:.1f}", f"{steps:,.0f}")
    Console().print(table)
    return int(min(rates) < LEAST)


if __name__ == "__main__":
    sys.exit(main())

"""Time a whole sweep on one worker and on two, by the wall clock. Exits with 1 if two aren't 1.8 times as fast.

python benchmarks/sweep.py [ENV and flags, by default: snake --seeds 10]

It needs two idle cores that aren't hyperthreads of one.
"""

import json
import subprocess
import sys
import tempfile
import time
from typing import Any

from pocketrl.sweep.local import cores

TARGET = 1.8


def timed(words: list[str], jobs: int) -> tuple[float, Any]:
    """The seconds that a sweep takes from start to exit, and its runs."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pocketrl", "sweep", *words, "--jobs", str(jobs), "--out", folder, "--json"]
        start = time.perf_counter()
        summary = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        return time.perf_counter() - start, json.loads(summary)["runs"]


def main() -> int:
    if cores() < 2:
        sys.exit("This needs two cores.")
    words = sys.argv[1:] or ["snake", "--seeds", "10"]
    timed([words[0], "--seeds", "1", "--steps", "1000"], 1)  # Fills the compile cache.
    (one, alone), (two, together) = timed(words, 1), timed(words, 2)
    print(f"pocketrl sweep {' '.join(words)}: {one:.1f} s on one worker, {two:.1f} s on two, {one / two:.2f}×")
    if alone != together:
        print("The scores differ.")
    return int(one / two < TARGET or alone != together)


if __name__ == "__main__":
    sys.exit(main())

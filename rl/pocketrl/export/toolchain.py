"""Builds exported C for other machines, with the compiler that the `cross` extra installs."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pocketrl.errors import UsageError
from pocketrl.imports import extra


def built(source: str, name: str, target: str, flags: Sequence[str]) -> bytes:
    """The file called `name` that Zig's C compiler makes of `source`."""
    extra("ziglang", "cross")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "source.c").write_text(source, "ascii")
        command = [
            sys.executable,
            "-m",
            "ziglang",
            "cc",
            "-target",
            target,
            "-O3",
            "-s",
            *flags,
            "source.c",
            "-o",
            f"./{name}",
        ]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise UsageError(f"The C compiler failed for {target}: {done.stderr.strip()[-1000:]}")
        return Path(folder, name).read_bytes()

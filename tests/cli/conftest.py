import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from pocketrl.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def split(line):
    """A command line's words. On Windows a backslash is part of a path, and escapes nothing."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if os.name == "nt" else "\\"
    return list(lexer)


@pytest.fixture
def folder(tmp_path, monkeypatch, pytestconfig):
    """A user's folder, with an `envs` package and an `rl.py` of its own."""
    shutil.copytree(Path(__file__).with_name("project"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    # `python -m pytest` puts the checkout on the path, and its envs/ would join the user's namespace package.
    monkeypatch.setattr(sys, "path", [place for place in sys.path if Path(place) != pytestconfig.rootpath])
    yield tmp_path
    for name in ("envs", "envs.corridor", "rl", "td3", "own"):
        sys.modules.pop(name, None)


@pytest.fixture
def run(folder, capfd):
    """Runs a command line in this process."""
    return lambda line: Result(main(split(line)), *capfd.readouterr())


@pytest.fixture
def refused(run):
    """The one line with which a command is refused."""

    def refused(line):
        status, _, err = run(line)
        assert (status, err.count("\n")) == (2, 1), err
        return err

    return refused


@pytest.fixture
def launch(folder):
    """Starts a command line in a process group of its own, after the Python statements `first`."""
    started = []

    def launch(line, first="", **options):
        script = f"import sys\n{first}\nfrom pocketrl.cli import main\nsys.exit(main())"
        command = [sys.executable, "-P", "-c", script, *split(line)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        started.append(subprocess.Popen(command, start_new_session=True, **options))
        return started[-1]

    yield launch
    for process in started:
        with process, suppress(ProcessLookupError):
            if process.poll() is None:
                process.kill() if os.name == "nt" else os.killpg(process.pid, 9)

"""What holds of the installed packages, seen from a user's folder."""

import os
import subprocess
import sys
from importlib.resources import files

import pytest

PACKAGES = ["pocketautograd", "pocketenvs", "pocketrl", "pocketdemos"]
# On Windows, `platform.machine()` reads this machine's own name, which opens no socket.
OFFLINE = """
import os, sys
allowed = {"socket.gethostname"} if os.name == "nt" else ()
sys.addaudithook(lambda event, _: event.startswith("socket.") and event not in allowed and os._exit(99))
"""


@pytest.fixture
def python(tmp_path):
    """Runs a script with no sockets and no display, beside modules that are named as this repository's folders."""
    for name in ("autograd", "envs", "rl", "demos"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    headless = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}

    def python(script):
        command = [sys.executable, "-c", OFFLINE + script]
        return subprocess.run(command, cwd=tmp_path, env=headless, capture_output=True, text=True)

    return python


@pytest.mark.parametrize("package", PACKAGES)
def test_each_package_is_marked_as_typed(package):
    assert files(package).joinpath("py.typed").is_file()


def test_importing_prints_nothing(python):
    done = python("".join(f"from {package} import *\n" for package in PACKAGES))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_commands_work_offline(python, tmp_path):
    assert python("import socket; socket.socket()").returncode == 99
    done = python("""
from pocketrl.cli import main
for line in ["train cartpole --steps 2k --out a", "export a --out a.c", "demo cartpole --terminal --seconds 0.2"]:
    assert main(line.split()) == 0, line
""")
    assert done.returncode == 0, done.stderr
    assert "a_policy" in (tmp_path / "a.c").read_text()

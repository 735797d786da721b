import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def programs():
    """The random program generator, which also runs as a script."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("programs.py"))))

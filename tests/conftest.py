"""Keep the tests off the user's screen and compile cache, and make property tests repeatable."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    if "POCKETRL_CACHE" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="pocketrl-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["POCKETRL_CACHE"] = cache.name


@pytest.fixture(params=["eager", "compiled"])
def backend(request, monkeypatch):
    """Run a test twice: with `jit` off, and on."""
    monkeypatch.setenv("POCKETRL_JIT", "1" if request.param == "compiled" else "0")
    return request.param

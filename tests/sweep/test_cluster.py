"""Ray looks for outside addresses, so every Ray process here lives in a network namespace with only loopback."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

# With its own process namespace too, nothing that Ray starts outlives the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]

ENVIRONMENT = """
import sys, time
from pathlib import Path
from gymnasium.envs.classic_control import CartPoleEnv
import physics

class Pole(CartPoleEnv):
    def __init__(self, signals, table):
        super().__init__()
        self.gravity, self.length = physics.GRAVITY, float(Path(table).read_text())
        if "ray" in sys.modules:
            signals, node = Path(signals), sys.modules["ray"].get_runtime_context().get_node_id()
            (signals / "loaded from").write_text(__file__)
            if node == (signals / "doomed").read_text():
                (signals / "caught").touch()
                time.sleep(600)
            while not (signals / "caught").exists():
                time.sleep(0.05)
"""


@pytest.fixture
def ray_home():
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray isn't installed")
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("a network namespace needs the unshare and ip commands")
    if (tried := subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"namespaces are unavailable: {tried.stderr.strip()}")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Short, as it goes into the paths of Unix sockets.
        yield folder


@pytest.mark.slow
def test_a_cluster_that_loses_a_node_gives_the_local_results(ray_home, tmp_path):
    project, signals = tmp_path / "project", tmp_path / "signals"
    (project / "envs").mkdir(parents=True)
    signals.mkdir()
    (project / "envs/pole.py").write_text(ENVIRONMENT)
    (project / "physics.py").write_text("GRAVITY = 20.0")
    (project / "table.txt").write_text("0.3")
    (project / "private.txt").write_text("not for the cluster")
    words = ["sweep", "envs.pole:Pole", "--env-arg", f"signals={signals}", "--env-arg", "table=table.txt", "--json"]
    words += ["--agent", "reinforce", "--steps", "1500", "--seeds", "3", "--episodes", "3"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    variables |= {"HOME": ray_home, "RAY_TMPDIR": ray_home, "RAY_USAGE_STATS_ENABLED": "0"}

    def succeed(*command):
        done = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout

    local = json.loads(succeed(sys.executable, "-m", "pocketrl", *words, "--out", "local", "--jobs", "1"))
    succeed(*ISOLATED, sys.executable, Path(__file__).with_name("two_nodes.py"), signals, *words, "--out", "remote")
    remote = json.loads((signals / "summary").read_text())

    assert (signals / "caught").exists()
    assert remote["performed"] == 3 and remote["runs"] == local["runs"]
    assert all(run["error"] is None for run in remote["runs"])
    assert (project / remote["policy"]).read_bytes()[-4000:] == (project / local["policy"]).read_bytes()[-4000:]
    shipped = Path((signals / "loaded from").read_text()).parents[1]
    assert shipped.is_relative_to(ray_home)
    assert not list(Path(ray_home).rglob("private.txt"))
    assert (signals / "nobody").read_text().startswith("2 pocketrl: No Ray cluster answers at 127.0.0.1:9")

"""Short versions of the runs in benchmarks/stress.py, which raise if a promise is broken."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def printed(script, folder):
    done = subprocess.run([sys.executable, "-B", "-c", script, folder], cwd=BENCHMARKS, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and resource limits")
@pytest.mark.slow
def test_mangled_files_kills_and_a_full_disk(tmp_path):
    script = """
import stress, sys
for run, size in [(stress.disk, 5), (stress.kills, 5), (stress.fuzz, 60)]:
    run(stress.Path(sys.argv[1]), size)
"""
    assert printed(script, tmp_path).count("'refused'") == 7


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs /proc, resource limits and cc")
@pytest.mark.slow
def test_stopped_spoiled_and_forged_device_states(tmp_path):
    script = """
import stress, sys
stress.states(stress.Path(sys.argv[1]), 8, 20_000, ["stream"])
stress.fuzz_states(stress.Path(sys.argv[1]), 100, ["dqn", "stream"])
"""
    report = printed(script, tmp_path)
    assert "8 stops were exact" in report and report.count(" states in ") == 4

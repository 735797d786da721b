"""Short versions of the runs in benchmarks/stress.py, which raise if a promise is broken."""

import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and resource limits")
@pytest.mark.slow
def test_mangled_files_kills_and_a_full_disk(tmp_path):
    script = """
import stress, sys
for run, size in [(stress.disk, 5), (stress.kills, 5), (stress.fuzz, 60)]:
    run(stress.Path(sys.argv[1]), size)
"""
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, tmp_path], cwd=BENCHMARKS, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("'refused'") == 7

"""The disk cache saves time and never changes a result."""

import os
import shutil
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest

import pocketautograd
from pocketautograd import jit
from pocketautograd.compiler.backends import native
from pocketautograd.compiler.runtime import cache

SCRIPT = "import numpy, pocketautograd as pa; print(pa.jit(lambda x: (x * 3).sum())(numpy.arange(4)).item())"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Run a function as a new process would, and return how many times LLVM was called."""
    monkeypatch.setenv("POCKETRL_CACHE", str(tmp_path / "cache"))
    assemble = native.assemble

    def run(factor=3):
        calls = []
        monkeypatch.setattr(cache, "_loaded", OrderedDict())
        monkeypatch.setattr(native, "assemble", lambda *args: calls.append(1) or assemble(*args))
        assert jit(lambda x: (x * factor).sum())(np.arange(4)).item() == 6 * factor
        return len(calls)

    return run


def test_a_second_start_compiles_nothing(start):
    assert [start(), start(), start(factor=4)] == [1, 0, 1]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"\xff" + data[100:]]
)
def test_a_corrupt_file_is_replaced(start, damage):
    start()
    (path,) = cache.folder().iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [start(), start()] == [1, 0]


def test_a_cache_that_cannot_be_written_only_costs_time(start, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert [start(), start()] == [1, 1]


def test_the_cache_stays_bounded_and_leaves_other_files(start, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_FILES", 2)
    start()
    (cache.folder() / "mine.o").touch()
    for factor in range(4, 8):
        start(factor)
    assert len(list(cache.folder().iterdir())) <= 3
    assert (cache.folder() / "mine.o").exists()


def test_two_processes_write_at_once(start):
    runs = [subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [run.communicate()[0] for run in runs] == ["18\n", "18\n"]
    assert start() == 0


def test_without_llvmlite_it_runs_eagerly_and_says_so_once():
    script = f"import sys; sys.modules['llvmlite'] = None\n{SCRIPT}\n{SCRIPT}"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=os.environ, check=True)
    assert (run.stdout, run.stderr.count("llvmlite isn't installed")) == ("18\n18\n", 1)


def test_an_llvmlite_that_cannot_load_is_said_once_too(tmp_path):
    (tmp_path / "llvmlite").mkdir()
    (tmp_path / "llvmlite" / "__init__.py").touch()
    (tmp_path / "llvmlite" / "binding.py").write_text("raise OSError('no libLLVM')")
    run = subprocess.run([sys.executable, "-c", f"{SCRIPT}\n{SCRIPT}"], capture_output=True, text=True, cwd=tmp_path)
    assert (run.stdout, run.stderr.count("can't be loaded (no libLLVM)")) == ("18\n18\n", 1)


def test_the_engine_works_from_a_zip_and_any_of_its_files_keys_the_cache(start, tmp_path):
    shutil.copytree(Path(pocketautograd.__file__).parent, tmp_path / "copy" / "pocketautograd")
    start()
    for objects, edited in [(1, None), (2, "compiler/passes/plan.py"), (3, "memory.py")]:
        if edited:
            with (tmp_path / "copy" / "pocketautograd" / edited).open("a") as file:
                file.write("# edited")
        archive = shutil.make_archive(tmp_path / "engine", "zip", tmp_path / "copy")
        script = f"import sys; sys.path.insert(0, {archive!r})\n{SCRIPT}; assert '.zip' in pa.__file__"
        subprocess.run([sys.executable, "-c", script], check=True)
        assert len(list(cache.folder().iterdir())) == objects


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_frozen_program_has_no_sources_and_each_build_keys_the_cache(start, tmp_path, monkeypatch, has_folder):
    package, program = tmp_path / "pocketautograd", tmp_path / "game.exe"
    if has_folder:
        package.mkdir()
        (package / "py.typed").touch()
    monkeypatch.setattr(cache, "files", lambda _: package)
    monkeypatch.setattr(cache, "_compiler_digest", cache._compiler_digest.__wrapped__)
    monkeypatch.setattr(sys, "executable", str(program))
    for build in ("one build", "the next build"):
        program.write_text(build)
        assert [start(), start()] == [1, 0]

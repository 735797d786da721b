"""Build exported C, and call it through ctypes."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


def run(program, *arguments, **options):
    """A program's output. The test fails if the program does, and is skipped if it isn't installed."""
    if shutil.which(program) is None:
        pytest.skip(f"{program} isn't installed")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


class Brain:
    """The functions of an export. Arrays go as pointers, floats as C floats, and None as NULL."""

    def __init__(self, exported):
        library = exported.paths[0].with_suffix(".so")
        run("cc", "-std=c99", *WARNINGS, "-shared", "-fPIC", exported.paths[0], "-o", library, "-lm")
        self.exported, self._library = exported, ctypes.CDLL(str(library))

    def __getattr__(self, name):
        function = self._library[f"{self.exported.prefix}_{name}"]
        function.restype = ctypes.c_char_p if name == "error" else ctypes.c_int

        def convert(x):
            if isinstance(x, np.ndarray):
                return ctypes.c_void_p(x.ctypes.data)
            return ctypes.c_float(x) if isinstance(x, float) else x

        return lambda *arguments: function(*map(convert, arguments))

    def new_state(self, seed=0):
        state = np.full(self.exported.state, 0xA5, np.uint8)
        assert self.init(state, ctypes.c_uint64(seed)) == 0
        return state

    def read(self, state, name):
        field = self.exported.fields[name]
        return np.frombuffer(state, field.dtype, field.size, field.offset).reshape(field.shape)


@pytest.fixture(scope="session", name="run")
def run_fixture():
    return run


@pytest.fixture(scope="session")
def build():
    return Brain


@pytest.fixture(scope="session")
def warnings():
    return WARNINGS

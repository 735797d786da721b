"""From a trained agent to a device and back, on the command line."""

import ctypes
import shutil
import subprocess

import pytest

import pocketrl


@pytest.mark.skipif(shutil.which("cc") is None, reason="needs a C compiler")
def test_the_round_trip(folder, run, refused):
    run("train cartpole --out teacher.safetensors")
    run("train --teacher teacher.safetensors --hidden 16,16 --steps 100 --out small.safetensors")
    assert "with an FPU" in run("export small.safetensors --out brain.c --learner --ram 32KB").out
    subprocess.run(["cc", "-shared", "-fPIC", "brain.c", "-o", "brain.so", "-lm"], check=True)
    state = ctypes.create_string_buffer(2**15)
    assert ctypes.CDLL(str(folder / "brain.so")).brain_init(state, ctypes.c_uint64(0)) == 0
    (folder / "flash.bin").write_bytes(state.raw)

    assert "flash.safetensors" in run("import flash.bin --into small.safetensors").out
    assert run("eval flash.safetensors --json").json["mean"] > 400
    assert pocketrl.load("flash.safetensors").steps == 100
    assert "another agent" in refused("import flash.bin --into teacher.safetensors")
    assert "would replace" in refused("import flash.bin --into small.safetensors --out small.safetensors")
    assert "missing.bin" in refused("import missing.bin --into small.safetensors")
    assert "--teacher" in refused("train --teacher teacher.safetensors --agent dqn")

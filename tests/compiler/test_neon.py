"""Code for 64-bit Arm gives the eager results, run under an emulator."""

import shutil
import subprocess

import llvmlite.binding as llvm
import numpy as np
import pytest

from pocketautograd import Generator, nn, optim
from pocketautograd.compiler.backends import native
from pocketautograd.compiler.backends.llvm import print_llvm
from pocketautograd.compiler.backends.workers import print_workers
from pocketautograd.compiler.codegen.loops import lower

TOOLS = ("aarch64-linux-gnu-gcc", "qemu-aarch64")
ARM = native.Processor("aarch64-unknown-linux-gnu", "cortex-a72", "+neon")

# Reads a program's number and buffers from standard input, runs it, and writes the buffers back.
HARNESS = """
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    long header[2], sizes[256];
    void *table[256];
    if (fread(header, 8, 2, stdin) != 2 || fread(sizes, 8, header[1], stdin) != (size_t)header[1]) return 99;
    for (long i = 0; i < header[1]; i++) fread(table[i] = malloc(sizes[i] + 1), 1, sizes[i], stdin);
    int code = programs[header[0]](table);
    for (long i = 0; i < header[1]; i++) fwrite(table[i], 1, sizes[i], stdout);
    return code;
}
"""


def training_step():
    model, rng = nn.MLP(5, [64, 37, 2], activation="tanh", layer_norm=True, seed=0), Generator(0)
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def step():
        nn.cross_entropy(model(rng.normal((50, 5))), rng.integers(2, 50)).backward()
        optimizer.step()
        optimizer.zero_grad()
        return model.parameters()

    return step


@pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason=f"needs {' and '.join(TOOLS)}")
@pytest.mark.slow
def test_neon_agrees_with_eager(programs, tmp_path):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    cases = [(programs.Traced(seed), programs.eager(seed)) for seed in range(300, 330)]
    cases.append((programs.Traced(-1, training_step()), [p.numpy() for p in training_step()()]))
    arenas, names = [], [f"run{i}" for i in range(len(cases))]
    for name, (trace, _) in zip(names, cases, strict=True):
        program = lower(trace.graph, ARM.target)
        text = (
            print_llvm(program, len(trace.tensors), 128).replace("@run(", f"@{name}(").replace("@kernel", f"@{name}_")
        )
        (tmp_path / f"{name}.o").write_bytes(native.assemble(text, ARM))
        arenas.append(np.zeros(program.arenas[None], np.uint8))
    declarations = "".join(f"int {name}(void **);\n" for name in names)
    (tmp_path / "main.c").write_text(f"{declarations}int (*programs[])(void **) = {{{', '.join(names)}}};{HARNESS}")
    objects = [f"{name}.o" for name in names]
    subprocess.run([TOOLS[0], "-static", "main.c", *objects, "-lm", "-o", "main"], cwd=tmp_path, check=True)
    for number, ((trace, expected), arena) in enumerate(zip(cases, arenas, strict=True)):
        arrays = [*trace.memory(), arena]
        sizes = [array.nbytes for array in arrays]
        request = b"".join(array.tobytes() for array in [np.int64([number, len(sizes), *sizes]), *arrays])
        reply = subprocess.run([TOOLS[1], tmp_path / "main"], input=request, capture_output=True, check=True).stdout
        results = [np.ndarray(arrays[i].shape, arrays[i].dtype, reply, sum(sizes[:i])) for i in trace.outputs]
        programs.compare(trace.seed, expected, results, "NEON")


def test_the_threads_read_a_clock_that_programs_may_read_on_arm():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    assert "CNTVCT_EL0" in native.assemble(print_workers(ARM.triple), ARM, readable=True)

"""One core's float32 FMA peak, by a loop of independent multiply-adds on the widest vectors.

python benchmarks/peak.py
"""

import ctypes
import functools
import time

import numpy as np

from pocketautograd.compiler.backends import native
from pocketautograd.compiler.backends.llvm import print_llvm
from pocketautograd.compiler.codegen.code import Address, Builder, Kernel
from pocketautograd.compiler.codegen.loops import Call, Lowered
from pocketautograd.compiler.passes.steps import Buffer
from pocketautograd.dtypes import FLOAT32, INT64

ROUNDS, CHAINS = 200_000, 12


@functools.cache
def _code():
    lanes, kernel = native.host().target.lanes, Kernel("peak", [FLOAT32])
    code = Builder(kernel, INT64)
    rows = [Address(0, None, i * lanes, 1) for i in range(CHAINS)]
    factor, cells = code.load(rows[0], lanes), [code.cell(0, FLOAT32, lanes) for _ in rows]
    for cell, row in zip(cells, rows, strict=True):
        code.set(cell, code.load(row, lanes))
    with code.loop(ROUNDS):
        for cell in cells:
            code.set(cell, code.op("fma", factor, factor, code.get(cell)))
    for cell, row in zip(cells, rows, strict=True):
        code.store(row, code.get(cell), lanes)
    program = Lowered([kernel], [Call(kernel, [Buffer(CHAINS * lanes, FLOAT32, slot=0)])], {})
    return native.Code(native.assemble(print_llvm(program, 0, lanes * 32), native.host()), 0), lanes


def fma_peak():
    """The best of many short runs, in GFLOP/s."""
    code, lanes = _code()
    memory = np.zeros(CHAINS * lanes, np.float32)
    table, best = (ctypes.c_void_p * 1)(memory.ctypes.data), float("inf")
    for _ in range(100):
        memory[:] = 0.5
        start = time.perf_counter()
        code.run(table)
        best = min(best, time.perf_counter() - start)
    return 2 * ROUNDS * CHAINS * lanes / best / 1e9


if __name__ == "__main__":
    print(f"{fma_peak():.0f} GFLOP/s on {native.host().name}")

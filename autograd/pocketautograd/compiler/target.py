"""What the passes and the loop stage need to know of a processor."""

from typing import NamedTuple

import numpy as np

from pocketautograd.dtypes import INT64, DType


class Target(NamedTuple):
    """A vector unit: the float32 lanes of a register, and how many registers there are."""

    lanes: int
    registers: int
    typed_memory: bool = False  # C forbids reusing a float's memory for an integer, so each dtype gets an arena
    index_dtype: DType = INT64
    scalar_columns: int = 4  # of a matmul's tile, where there is one lane

    def width(self, dtype: DType) -> int:
        """The lanes of one register of `dtype`."""
        return max(self.lanes * 4 // max(dtype.itemsize, 4), 1)


AVX512 = Target(16, 32)
AVX2 = Target(8, 16)
SSE = Target(4, 16)
NEON = Target(4, 32)
SCALAR = Target(1, 16, typed_memory=True, index_dtype=np.dtype(np.int32))
AUTOVECTOR = SCALAR._replace(registers=49, scalar_columns=16)  # C that its compiler turns into vectors of four

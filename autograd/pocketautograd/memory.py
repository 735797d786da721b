"""Buffers that compiled code can address."""

import math

import numpy as np

from pocketautograd.dtypes import Array, DType, Shape

ALIGNMENT = 64  # a cache line, and the widest vector


def aligned_zeros(shape: Shape, dtype: DType) -> Array:
    """Zeros on a cache-line boundary. The system commits a large buffer's pages only as they are written."""
    raw = np.zeros(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -address(raw) % ALIGNMENT)


def address(array: Array) -> int:
    """Where `array` starts in memory."""
    return int(array.ctypes.data)

"""Which dtypes exist, and which one an operation on mixed dtypes gives."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

type DType = np.dtype[Any]
type Array = NDArray[Any]
type Shape = tuple[int, ...]

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

_SUPPORTED: dict[DType, DType] = {
    np.dtype(code): np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
}


def checked(dtype: DTypeLike) -> DType:
    """`dtype` as a NumPy dtype, if tensors can hold it."""
    try:
        return _SUPPORTED[np.dtype(dtype)]
    except KeyError:
        raise TypeError(f"a tensor holds float32, float64, integers or bools, not {np.dtype(dtype)}") from None


def promote(a: DType, b: DType) -> DType:
    """As NumPy, except that an integer never widens a float."""
    if (a.kind == "f") != (b.kind == "f"):
        return a if a.kind == "f" else b
    return np.promote_types(a, b)


def promote_scalar(dtype: DType, kind: type) -> DType:
    """The dtype of a tensor combined with a Python bool, int or float."""
    if dtype.kind == "f" or kind is bool:
        return dtype
    if kind is float:
        return FLOAT32
    return INT64 if dtype.kind == "b" else dtype

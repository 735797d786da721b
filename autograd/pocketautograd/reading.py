"""A tensor's values as arrays, numbers and text. Under `jit` there are no values yet, and reading raises."""

# A mixin's `self` is a Tensor, which mypy calls a "misc" error.
# mypy: disable-error-code="misc"

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from pocketautograd.dtypes import BOOL, FLOAT32, INT64, Array
from pocketautograd.modes import modes

if TYPE_CHECKING:
    from pocketautograd.tensor import Tensor


class Reading:
    """Mixed into `Tensor`, and into nothing else."""

    def _value(self: Tensor) -> Array:
        if modes.tracer is not None:
            raise TypeError(
                "a tensor's value can't be read under jit, where Python runs only once, to trace. Branch with "
                "where(condition, a, b) or when(condition, body), repeat with loop(count, body), "
                "or return the tensor and read it outside"
            )
        return np.asarray(self._data)

    def numpy(self: Tensor) -> Array:
        """A copy of the values."""
        return self._value().copy()

    def item(self: Tensor) -> Any:
        """The only element, as a Python number."""
        return self._value().item()

    def tolist(self: Tensor) -> Any:
        """The values as nested lists."""
        return self._value().tolist()

    def __array__(self: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._value(), dtype)

    def __bool__(self: Tensor) -> bool:
        return bool(self._value())

    def __float__(self: Tensor) -> float:
        return float(self.item())

    def __int__(self: Tensor) -> int:
        return int(self.item())

    def __index__(self: Tensor) -> int:
        return self._value().__index__()

    def __format__(self: Tensor, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self: Tensor) -> str:
        if not isinstance(self._data, np.ndarray):
            return f"Tensor(traced, shape={self.shape}, dtype={self.dtype})"
        values = np.array2string(self._data, separator=", ", prefix="Tensor(")
        dtype = "" if self.dtype in (FLOAT32, INT64, BOOL) else f", dtype={self.dtype}"
        return f"Tensor({values}{dtype}{', requires_grad=True' if self.requires_grad else ''})"

"""A tensor's values as arrays, numbers and text. Under `jit` there are no values yet, and reading raises."""

# A mixin's `self` is a Tensor, which mypy calls a "misc" error.
# mypy: disable-error-code="misc"

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from pocketautograd.callers import refusal
from pocketautograd.dtypes import BOOL, FLOAT32, INT64, Array
from pocketautograd.modes import modes

if TYPE_CHECKING:
    from pocketautograd.tensor import Tensor

_OUTSIDE = "Keep it a tensor, as np.round(x) does, or return it and read it outside"
_LOGIC = "For `and`, `or`, `not`, max() and min(), use &, |, ~, np.maximum and np.minimum"
_ARRAY = (
    "For np.array([a, b]) use np.stack([a, b]), for np.asarray(x, dtype) use x.astype(dtype), "
    "and for array[index] use Tensor(array)[index]"
)
_FLOAT = "For math.sin and its like use np.sin, for float(x) use x.astype(float), and for np.zeros use zeros"
_INTEGER = "For int(x) use x.astype(int), and for items[index] use Tensor(items)[index]"
_ARRAY_DROPS = (
    "an array has no gradient, and this tensor requires one. Join tensors with np.stack([a, b]), "
    "or for the values alone call x.numpy() or x.detach()"
)
_FLOAT_DROPS = (
    "a float has no gradient, and this tensor requires one. For math.exp and its like use np.exp, "
    "or for the value alone call x.item()"
)


class Reading:
    """Mixed into `Tensor`, and into nothing else."""

    def _value(self: Tensor, advice: str = _OUTSIDE) -> Array:
        if modes.tracer is not None:
            raise refusal(
                f"a tensor's value can't be read under jit, where Python runs only once, to trace. {advice}. "
                "Branch with where(condition, a, b) or when(condition, body), and repeat with loop(count, body)"
            )
        return np.asarray(self._data)

    @property
    def _differentiable(self: Tensor) -> bool:
        """Whether a gradient can still flow through it: it requires one, and backward hasn't freed its graph."""
        return self.requires_grad and (self._origin is None or self._origin.output is not None)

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
        values = self._value(_ARRAY)
        if modes.grad and self._differentiable:
            raise refusal(_ARRAY_DROPS)
        return np.array(values, dtype)

    def __bool__(self: Tensor) -> bool:
        return bool(self._value(_LOGIC))

    def __float__(self: Tensor) -> float:
        number = float(self._value(_FLOAT).item())
        if modes.grad and self._differentiable:  # math.exp(x) looks the same from here as a harmless float(loss)
            warnings.warn(_FLOAT_DROPS, stacklevel=2)
        return number

    def __int__(self: Tensor) -> int:
        return int(self._value(_INTEGER).item())

    def __index__(self: Tensor) -> int:
        return self._value(_INTEGER).__index__()

    def __format__(self: Tensor, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self: Tensor) -> str:
        if not isinstance(self._data, np.ndarray):
            return f"Tensor(traced, shape={self.shape}, dtype={self.dtype})"
        values = np.array2string(self._data, separator=", ", prefix="Tensor(")
        dtype = "" if self.dtype in (FLOAT32, INT64, BOOL) else f", dtype={self.dtype}"
        return f"Tensor({values}{dtype}{', requires_grad=True' if self.requires_grad else ''})"

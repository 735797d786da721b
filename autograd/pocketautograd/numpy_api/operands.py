"""NumPy's arguments as tensors."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pocketautograd.dtypes import FLOAT32, FLOAT64
from pocketautograd.functions import stack
from pocketautograd.interop import tensors_in
from pocketautograd.modes import modes
from pocketautograd.numpy_api.dispatch import implements
from pocketautograd.tensor import Tensor, as_tensor


def _stacked(value: Any) -> Any:
    return stack(map(_stacked, value)) if isinstance(value, tuple | list) and tensors_in(value) else value


def tensor(value: Any) -> Tensor:
    """A tensor of a number, an array, or nested lists, which may hold tensors."""
    return as_tensor(_stacked(value))


def promoted(*values: Any, keep_weak: bool = False) -> list[Tensor]:
    """`values` as tensors of one dtype."""
    if {tuple, list}.isdisjoint(map(type, values)):
        return list(Tensor._promoted(values, keep_weak=keep_weak))
    items = list(map(_stacked, values))
    pairs = zip(items, Tensor._promoted(items, keep_weak=keep_weak), strict=True)
    # A list of floats would have been rounded to float32 on its way.
    return [Tensor(item, dtype=x.dtype) if isinstance(item, tuple | list) else x for item, x in pairs]


def comparable(*values: Any) -> list[Tensor]:
    """`values` in the dtype that NumPy compares them in, so that nothing on a boundary is rounded across it."""
    items = [x.detach() if isinstance(x, Tensor) else np.asarray(x) for x in map(_stacked, values)]
    dtype = np.result_type(*(x.dtype for x in items))
    return [Tensor(x, dtype=np.int32 if dtype.kind == "b" else dtype) for x in items]


def floating(x: Tensor) -> Tensor:
    """Integers and bools as float32."""
    return x if x.dtype.kind == "f" else x.astype(FLOAT32)


def fixed(value: Any, name: str) -> Any:
    """An argument that decides a shape, as an array."""
    if modes.tracer is not None and tensors_in(value):
        raise TypeError(f"shapes are fixed, so `{name}` can't be a tensor; pass Python ints")
    return np.asarray(value)


def with_axis(a: Any, axis: int | None) -> tuple[Tensor, int]:
    """The tensor, flattened if there is no `axis`, and the axis counted from the front."""
    x = tensor(a)
    return (x.reshape(x.size), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def along(x: Tensor, axis: int, key: Any) -> Tensor:
    """`x` indexed by `key` along one axis, which is counted from the front."""
    return x[(*[slice(None)] * axis, key)]


def ufunc[F: Callable[..., Any]](*functions: Any, floats: bool = False) -> Callable[[F], F]:
    """`implements`, for an elementwise function. Its operands arrive in one dtype: with `floats`, a floating one."""

    def enter(implementation: F) -> F:
        @wraps(implementation)
        def elementwise(*values: Any) -> Any:
            xs = promoted(*[float(x) if floats and type(x) is int else x for x in values], keep_weak=True)
            if not xs[0]._weak:
                return implementation(*(map(floating, xs) if floats else xs))
            result = implementation(*(x.astype(FLOAT64) for x in xs))
            for y in tensors_in(result):  # a function of settings promotes as they do
                y._weak = y.dtype == FLOAT64
            return result

        return cast(F, implements(*functions)(elementwise))

    return enter

"""What happens when a tensor is handed to NumPy. A gradient is kept where it can be, and never lost in silence."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pocketautograd.modes import modes

_SAME_NAME = "exp log log1p sqrt sin cos tan tanh square sign floor isfinite isnan"
_UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: operator.methodcaller(name) for name in _SAME_NAME.split()},
    **{"absolute": abs, "negative": operator.neg, "matmul": operator.matmul, "power": operator.pow},
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv},
    **{"floor_divide": operator.floordiv, "remainder": operator.mod, "equal": operator.eq, "not_equal": operator.ne},
    **{"less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge},
    **{"bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor},
    **{"left_shift": operator.lshift, "right_shift": operator.rshift},
    **{"maximum": lambda a, b: a.maximum(b), "minimum": lambda a, b: a.minimum(b)},
}
_METHODS = {"sum", "mean", "var", "std", "max", "min", "cumsum", "clip", "reshape", "transpose", "squeeze"}
_FUNCTIONS = {"where", "concatenate", "stack"}


class NumPyInterop:
    """Mixed into `Tensor`, and into nothing else."""

    def __array_ufunc__(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """`array * tensor` and `np.exp(tensor)` give tensors."""
        if method == "__call__" and not kwargs and ufunc.__name__ in _UFUNCS:
            # NumPy hands a scalar over as a 0-d array, which would otherwise widen float32.
            plain = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
            return _UFUNCS[ufunc.__name__](*self._promoted(plain))
        if _tensors(kwargs.get("out")):
            return NotImplemented
        return _on_arrays(getattr(ufunc, method), ufunc.__name__, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """`np.sum(tensor)` and the like give a tensor where an array won't do: with a gradient, or under `jit`."""
        from pocketautograd import functions

        name = function.__name__
        if modes.tracer is not None or _tracked(args):
            if name in _FUNCTIONS:
                return getattr(functions, name)(*args, **kwargs)
            if name in _METHODS and args and args[0] is self:
                return getattr(self, name)(*args[1:], **kwargs)
        if name in ("shape", "ndim", "size") and len(args) == 1 and not kwargs:
            return getattr(self, name)
        return _on_arrays(function, name, args, kwargs)


def _tensors(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, NumPyInterop) else []


def _tracked(value: Any) -> bool:
    return modes.grad and any(tensor.requires_grad for tensor in _tensors(value))


def _arrays(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_arrays, value))
    return np.asarray(value) if isinstance(value, NumPyInterop) else value


def _on_arrays(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = function(*_arrays(args), **{key: _arrays(value) for key, value in kwargs.items()})
    floating = isinstance(result, np.ndarray | np.generic) and result.dtype.kind == "f"
    if floating and not name.endswith("_like") and _tracked([args, *kwargs.values()]):
        raise TypeError(f"no gradient flows through np.{name}; use the tensor's own methods, or detach() it first")
    return result

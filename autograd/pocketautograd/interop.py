"""What happens when a tensor is handed to NumPy. A gradient is kept where it can be, and never lost in silence."""

import inspect
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, cast

import numpy as np

from pocketautograd.callers import refusal
from pocketautograd.modes import modes

# They return nothing, and leave their numbers in an array.
_WRITERS = {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}


@cache
def _api() -> ModuleType:
    from pocketautograd import numpy_api  # at first use, so that importing the engine doesn't wait for it

    return numpy_api


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__, method.__doc__ = function.__name__, f"`np.{function.__name__}` of this tensor."
    return method


class NumPyInterop:
    """Mixed into `Tensor`, and into nothing else."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """`array * tensor` and `np.exp(tensor)` give tensors."""
        # NumPy hands a scalar over as a 0-d array, which would otherwise widen float32.
        plain = tuple([x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs])
        return _call(ufunc if method == "__call__" else getattr(ufunc, method), plain, kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """So do `np.sum(tensor)` and the like."""
        return _call(function, args, kwargs)

    argpartition, argsort, searchsorted = _method(np.argpartition), _method(np.argsort), _method(np.searchsorted)
    choose, nonzero, take = _method(np.choose), _method(np.nonzero), _method(np.take)
    cumprod, prod, round = _method(np.cumprod), _method(np.prod), _method(np.round)
    diagonal, dot, trace = _method(np.diagonal), _method(np.dot), _method(np.trace)
    ravel, repeat, swapaxes = _method(np.ravel), _method(np.repeat), _method(np.swapaxes)
    __divmod__ = _method(np.divmod)

    def __rdivmod__(self: Any, other: Any) -> Any:
        return np.divmod(other, self)

    def sort(self: Any, axis: int = -1, kind: Any = None, *, stable: bool | None = None) -> None:
        """Sort in place, as an array does. `np.sort` returns a new tensor."""
        self[...] = np.sort(self, axis, kind, stable=stable)

    def fill(self: Any, value: Any) -> None:
        """`x[...] = value`."""
        self[...] = value


def tensors_in(value: Any) -> list[Any]:
    """The tensors in nested tuples and lists."""
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, NumPyInterop) else []


def _call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The tensor form of `function`. If this call has none, NumPy's own, where that loses nothing."""
    try:
        return _api().call(function, args, kwargs)
    except (TypeError, OverflowError) as error:
        name, reason = _api().name_of(function), str(error)
    if modes.tracer is not None:
        raise refusal(f"{name} can't be compiled under jit: {reason}")
    writes = function.__name__ in _WRITERS
    target = args[:1] if writes else kwargs.get("out", args[_place_of_out(function)])
    if tensors_in(target):  # NumPy would write to a copy
        raise refusal(f"{name} can't write into a tensor: {reason}")
    tracked = modes.grad and any(tensor._differentiable for tensor in tensors_in([args, *kwargs.values()]))
    if not (tracked and writes):
        result = function(*_arrays(args), **{key: _arrays(value) for key, value in kwargs.items()})
        if not tracked or not _has_floats(result) or function in (np.zeros_like, np.ones_like, np.empty_like):
            return result
    raise refusal(f"no gradient flows through {name}: {reason}. If none should, detach() the tensor first")


@cache
def _place_of_out(function: Any) -> slice:
    """Where among the positional arguments `out` would be, as in `np.clip(x, 0, 1, x)`."""
    try:
        place = inspect.getfullargspec(inspect.unwrap(function)).args.index("out")
    except TypeError, ValueError:
        return slice(0)
    return slice(place, place + 1)


def _arrays(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_arrays, value))
    return cast(Any, value).numpy() if isinstance(value, NumPyInterop) else value


def _has_floats(result: Any) -> bool:
    if isinstance(result, tuple | list):
        return any(map(_has_floats, result))
    return isinstance(result, np.ndarray | np.generic | float) and np.asarray(result).dtype.kind in "fc"

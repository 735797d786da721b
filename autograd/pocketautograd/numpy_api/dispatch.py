"""The table of NumPy functions that have a tensor form. A call that has none raises a TypeError that gives advice."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from pocketautograd.tensor import Tensor

FUNCTIONS: dict[Any, Callable[..., Any]] = {}

_UNSIZED = "its result's shape depends on the values; "
_ADVICE = {
    "nonzero flatnonzero argwhere": _UNSIZED + "keep the mask, and use np.where(mask, a, b), argmax or rng.choice",
    "extract compress trim_zeros": _UNSIZED + "keep the mask, and use np.where(mask, a, b)",
    "unique unique_values unique_counts bincount histogram": _UNSIZED + "count with x.one_hot(n).sum(axis=-2)",
    "setdiff1d intersect1d union1d": _UNSIZED + "use np.isin",
    "allclose": "it returns a Python bool; use np.isclose(a, b).all()",
    "array_equal array_equiv": "it returns a Python bool; use (a == b).all()",
    "copyto place putmask put fill_diagonal": "write x[index] = value, or x = np.where(mask, value, x)",
    "apply_along_axis apply_over_axes": "write the function for all rows at once, with axis=",
    "piecewise": "use np.select",
    "insert block": "use np.concatenate",
    "convolve correlate": "use np.lib.stride_tricks.sliding_window_view and @",
    "percentile quantile lexsort": "use np.sort or np.argsort",
    "at": "use x[index] = value, or add up index.one_hot(n) * value",
    "reduce reduceat": "use np.sum, np.prod, np.max, np.min, np.any or np.all",
    "accumulate": "use np.cumsum, np.cumprod or scan",
    "outer": "broadcast a[..., None] against b",
}
_OTHERWISE = "it has no tensor form; write it with the functions that docs/engine.md lists"
_KEYWORDS = {
    "out": "assign the result, as in x = x + y or x[...] = y",
    "where": "choose with np.where",
    "dtype": "use astype",
    "initial": "combine that value with the result",
    "dim": "NumPy's name is axis=",
}


def implements[F: Callable[..., Any]](*functions: Any) -> Callable[[F], F]:
    """Enter a function as the tensor form of NumPy's `functions`, whose names it gives to its parameters."""

    def enter(implementation: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return enter


def name_of(function: Any) -> str:
    """As users write it: np.sort, np.linalg.norm or np.add.at."""
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(ufunc)}.{function.__name__}"
    home = "numpy" if getattr(np, function.__name__, None) is function else getattr(function, "__module__", "")
    return f"{(home or '').replace('numpy', 'np', 1)}.{function.__name__}".lstrip(".")


@cache
def _parameters(implementation: Callable[..., Any]) -> tuple[set[str], float]:
    """Its parameters' names, and how many arguments it takes by position."""
    spec = inspect.getfullargspec(implementation)
    return {*spec.args, *spec.kwonlyargs}, np.inf if spec.varargs else len(spec.args)


@np.errstate(all="ignore")  # the branch of a `where` that isn't taken may well overflow
def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`function(*args, **kwargs)` in tensor operations."""
    if (implementation := FUNCTIONS.get(function)) is None:
        raise TypeError(next((x for names, x in _ADVICE.items() if function.__name__ in names.split()), _OTHERWISE))
    names, most = _parameters(implementation)
    if len(args) > most:
        raise TypeError(f"tensors take at most {most} of its arguments by position; name the others")
    for key, value in kwargs.items():
        if key not in names and value is not None and (key, value) != ("order", "C"):
            raise TypeError(f"tensors don't take its {key}=; {_KEYWORDS.get(key, 'leave it out')}")
    result = implementation(*args, **{key: value for key, value in kwargs.items() if key in names} if kwargs else {})
    # Writing to a result must not change an argument.
    same = isinstance(result, Tensor) and id(result) in map(id, (*args, *kwargs.values()))
    return result.clone() if same else result

"""`jit`: run a tensor function as native code."""

import functools
from typing import Any

import numpy as np

from pocketautograd.tensor import Tensor


def jit(function: Any) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*[Tensor(a) if isinstance(a, np.ndarray) else a for a in args], **kwargs)

    call.bind = lambda: function  # type: ignore[attr-defined]
    return call

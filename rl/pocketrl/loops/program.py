"""Compiled pieces of a loop."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from pocketautograd import jit
from pocketrl.errors import Diverged, UsageError, brief


def program(method: Callable[[Any], None]) -> "cached_property[Callable[[], None]]":
    """Make a method over staging tensors a bare native call, compiled when it is first looked up."""
    return cached_property(lambda self: jit(method.__get__(self)).bind())


def forget_programs(owner: object) -> None:
    """Have each `program` of `owner` compiled afresh."""
    for name in list(vars(owner)):
        if isinstance(getattr(type(owner), name, None), cached_property):
            delattr(owner, name)


def at_step(error: UsageError | Diverged, step: int, **values: Any) -> Exception:
    """`error` again, naming the step and whichever of `values` its message speaks of."""
    message = str(error)
    topic = next((name for name in values if message.startswith(f"the {name.replace('_', ' ')}")), None)
    if topic is not None and "doesn't fit" not in message:
        with np.printoptions(threshold=12):
            message += f": {brief(values[topic])}"
    return type(error)(f"At step {step:,}: {message}")

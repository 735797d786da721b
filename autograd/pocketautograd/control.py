"""Control flow on tensor values, which works the same eagerly and under `jit`."""

from collections.abc import Callable
from typing import Any

from pocketautograd.dtypes import BOOL, INT64
from pocketautograd.modes import modes
from pocketautograd.tensor import Tensor, as_tensor


def one_value(value: Any, what: str) -> Tensor:
    """`value` as a scalar tensor."""
    tensor = as_tensor(value)
    if tensor.size != 1:
        raise ValueError(f"{what} must be one value, not shape {tensor.shape}; reduce it with .any() or .all()")
    return tensor.reshape(())


def loop(count: Any, body: Callable[[Tensor], Any]) -> None:
    """Call `body(i)` for each int64 scalar `i` below `count`, stopping early once it returns true.

    Under `jit` the body is traced once, whatever the count. It hands results out by assigning tensors
    made outside it. No gradient crosses its edge, though `backward()` may run inside.
    """
    times = one_value(count, "a loop's count")
    if times.dtype.kind == "f":
        raise TypeError(f"a loop's count must be an integer, not {times.dtype}")

    def iteration(index: Tensor) -> Tensor | None:
        stop = body(index)
        if stop is None:
            return None
        if as_tensor(stop).dtype != BOOL:
            raise TypeError("a loop's body returns None, or a bool that is true to stop; hand values out by assign()")
        return one_value(stop, "a loop's stop condition")

    if modes.tracer is not None:
        modes.tracer.loop(times.astype(INT64), iteration)
        return
    for index in range(int(times)):
        if iteration(Tensor(index)):
            break


def when(condition: Any, body: Callable[[], object], otherwise: Callable[[], object] | None = None) -> None:
    """Call `body()` if `condition` is true, or else `otherwise()`. They follow the rules of a `loop`'s body."""
    chosen = one_value(condition, "a condition").astype(BOOL) if isinstance(condition, Tensor) else condition
    if modes.tracer is not None and isinstance(chosen, Tensor):
        modes.tracer.when(chosen, body, otherwise)
    elif chosen:
        body()
    elif otherwise is not None:
        otherwise()


def check(condition: Any, message: str, error: type[Exception] = ValueError) -> None:
    """Raise `error(message)` unless all of `condition` is true. Earlier writes stand; later ones don't happen."""
    as_tensor(condition)._require(message, error)

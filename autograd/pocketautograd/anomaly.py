"""`detect_anomaly`: stop at the operation that first makes a NaN or an infinity."""

import linecache
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pocketautograd.callers import users_frame
from pocketautograd.control import check
from pocketautograd.modes import modes, no_grad
from pocketautograd.tensor import Tensor
from pocketautograd.value import number_of


class AnomalyError(FloatingPointError, RuntimeError):
    """A NaN or an infinity appeared under `detect_anomaly`."""


class Watcher:
    """Is shown each result and each gradient, of tensors and `Value`s alike."""

    def __init__(self) -> None:
        self.paused = False

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Look away: from the checks' own operations, and from a gradient rule's intermediate results."""
        previous, self.paused = self.paused, True
        try:
            yield
        finally:
            self.paused = previous

    def made(self, name: str, inputs: Iterable[Any], result: Any, record: Any) -> None:
        """Check a forward result, and note the user's line on its `record` in the graph, if it has one."""
        place = _users_line()
        if record is not None:
            record.place = place
        if not self.paused:
            self._require_finite([result], inputs, f"{name} ", f" in the forward pass, {place}")

    def passed(self, name: str, gradient: Any, parts: Iterable[Any], record: Any) -> None:
        """Check the `parts` of `gradient` that an operation hands back to its inputs."""
        place = getattr(record, "place", "at a line that ran before detect_anomaly was on")
        after = f" in the backward pass; it was computed {place}"
        self._require_finite(
            [part for part in parts if part is not None], [gradient], f"the gradient of {name} ", after
        )

    def _require_finite(self, results: list[Any], inputs: Iterable[Any], before: str, after: str) -> None:
        """An infinity that came in, such as a mask's, may go out again. A NaN never may."""
        with self.pause(), no_grad():
            sources = _floats(inputs)
            for result in _floats(results):
                for x in sources:
                    check(x == x, f"{before}was given NaN{after}", AnomalyError)
                check(result == result, f"{before}made NaN{after}", AnomalyError)
                excused = abs(result) != math.inf
                for x in sources:
                    excused = excused | (abs(x) == math.inf).any()
                check(excused, f"{before}made infinity{after}", AnomalyError)


def _floats(values: Iterable[Any]) -> list[Tensor]:
    tensors = [x if isinstance(x, Tensor) else Tensor(number_of(x), dtype=np.float64) for x in values]
    return [x for x in tensors if x.dtype.kind == "f"]


def _users_line() -> str:
    frame = users_frame()
    path, number = frame.f_code.co_filename, frame.f_lineno
    code = linecache.getline(path, number).strip()
    return f"at {path}, line {number}" + (f": {code}" if code else "")


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise `AnomalyError`, naming the operation and your line, when a result or gradient turns NaN or infinite.

    It is slow. `jit` functions called inside it run eagerly; used inside one, its checks are compiled in.
    """
    previous, modes.watcher = modes.watcher, Watcher()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        modes.watcher = previous

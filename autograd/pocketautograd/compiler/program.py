"""`Program`: a function over named buffers, to be called cheaply, printed as C, or used inside another."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from pocketautograd.compiler.frontend.guards import Guard, careful_trace
from pocketautograd.compiler.frontend.trace import Constants
from pocketautograd.compiler.frontend.traced import Traced
from pocketautograd.compiler.runtime.background import Background
from pocketautograd.compiler.runtime.executable import Executable, is_compiling
from pocketautograd.modes import modes
from pocketautograd.tensor import Tensor


class Program:
    """`function(**buffers)`, compiled when it is first run. Values pass in and out through the tensors' `data`.

    A call is `refresh()` and then `run()`. It takes no lock, and leaves `.grad` alone. `watch` lists the functions
    and objects that hold all its changing Python state, where that is less than the function itself can reach.
    """

    solo_seconds = 0.0
    """Seconds that its calls take in all before they use threads, whose schedule takes time to make."""

    def __init__(self, function: Callable[..., Any], watch: Sequence[Any] | None = None, /, **buffers: Tensor) -> None:
        self._function, self.buffers = function, buffers
        self._roots = [function] if watch is None else watch
        self._constants = Constants()
        self._guard: Guard | None = None

    def __call__(self) -> None:
        if self._guard is None or not self._guard.identical():
            self.refresh()
        self.run()

    @cached_property
    def run(self) -> Callable[[], Any]:
        """The bare native call, of the function as it was at the latest `refresh`."""
        eager = partial(self._function, **self.buffers)
        if not is_compiling():
            return eager
        if self.traced.results is not None:
            raise TypeError("a program returns nothing; assign its results to tensors made beforehand")
        return Executable(self.traced.tracer).runner(eager, self.solo_seconds)

    def background(self, threads: int) -> Background:
        """A way to `run` it on up to `threads` while the caller does something else. Close it after use."""
        return Background(self._spare, threads)

    @cached_property
    def _spare(self) -> Executable:
        return Executable(self.traced.tracer)

    @cached_property
    def traced(self) -> Traced:
        """The function's graph, and the tensors that it reads and writes."""
        return self._trace()

    def refresh(self) -> bool:
        """Follow any change of Python state. Returns whether the code changed, as it must not under an `inline`."""
        if self._guard is None or self._guard.holds() or modes.tracer is not None:
            return False
        old, earlier = self.traced, self._constants.values
        new = self._trace()
        if new.content() == old.content():
            return False
        if self._constants.lift(earlier):
            new = self._trace()
        self.traced = new
        vars(self).pop("run", None)
        vars(self).pop("_spare", None)
        return True

    def inline(self, **arguments: Tensor) -> Any:
        """The function's results, as part of another program's trace. The `arguments` stand for its buffers."""
        if modes.tracer is None:
            return self._function(**arguments)
        with modes.tracer.using(self._constants):
            return self._function(**arguments)

    def _trace(self) -> Traced:
        def attempt() -> Traced:
            return Traced(partial(self.inline, **self.buffers), ((), {}), (), keeps_gradients=False)

        traced, self._guard = careful_trace(attempt, self._roots)
        return traced

    def __getstate__(self) -> dict[str, Any]:
        """A copy compiles over its own buffers."""
        return {key: value for key, value in vars(self).items() if key not in ("run", "_spare", "traced")} | {
            "_guard": None
        }

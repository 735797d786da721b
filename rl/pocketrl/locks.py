"""The lock by which calls on one agent take turns."""

from _thread import RLock
from collections.abc import Callable


class Lock(RLock):  # type: ignore[misc]
    """A re-entrant lock. Whoever takes it first calls `pending`, which waits for an update in the background."""

    pending: Callable[[], None] | None = None
    _acquired = property(RLock.acquire)  # unlike a call, this gives Ctrl-C no moment at which to leave it held

    def __enter__(self) -> None:  # type: ignore[override]
        if self._acquired and self.pending is not None:
            try:
                self.pending()
            except BaseException:
                self.release()
                raise

    def settle(self) -> None:
        """Wait for an update in the background, but not for other threads' calls."""
        if (pending := self.pending) is not None:
            pending()

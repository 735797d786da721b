"""Runs a compiled call on another thread, while its caller goes on in Python."""

import os
import threading
import weakref

from pocketautograd.compiler.records import Seat
from pocketautograd.compiler.runtime.executable import Executable
from pocketautograd.compiler.runtime.team import Team, workers
from pocketautograd.memory import address


class Background:
    """Calls of `executable`, one at a time, on up to `threads`. A thread that waits for a call helps with it."""

    def __init__(self, executable: Executable, threads: int) -> None:
        self._executable, self._team, self._post = executable, Team(threads, guest=True), Team(2)
        self._seat, self._lock, self._running = self._post.seats[1], threading.Lock(), False
        self._address, self._result = address(self._seat), 0
        self._job = *executable.for_team(self._team), address(self._team.seats[1])
        _open.add(self)

    def start(self) -> None:
        """Until `wait`, nothing else may touch the tensors that it writes, or write those that it reads."""
        seat, self._running = self._seat, True
        if not seat[Seat.job]:
            seat[Seat.job], seat[Seat.plan], seat[Seat.guest] = self._job
        if not workers().launch(self._address):  # the system has no thread to spare
            self._running = False
            self._executable.runner()()

    def wait(self) -> None:
        """Return once no call is under way."""
        with self._lock:
            if self._running:
                workers().attend(self._address)
                self._result, self._running = self._seat.item(Seat.result), False
                self._executable.ran(0)

    def finish(self) -> None:
        """`wait`, and raise the error of the call's failed `check`, if there was one."""
        self.wait()
        result, self._result = self._result, 0
        self._executable.ran(result)

    def close(self) -> None:
        """`wait`, and end the threads."""
        self.wait()
        _open.discard(self)
        self._post.disband()
        self._team.disband()


def _before_fork() -> None:
    """The child must not inherit tensors that are half written."""
    for background in list(_open):
        background.wait()


_open: weakref.WeakSet[Background] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)

"""`threads`: the threads that help one Python thread with its compiled calls."""

import ctypes
import math
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

from pocketautograd.compiler.records import MOST_THREADS, Seat
from pocketautograd.dtypes import INT64, Array
from pocketautograd.memory import address, aligned_zeros
from pocketautograd.modes import modes

PATIENCE = 200e-6  # seconds that a thread spins before it sleeps: a few times what waking it takes
DELAY = 1e-3  # seconds that a team exists before it starts threads: ten times what starting and ending one takes

_CGROUPS = Path("/sys/fs/cgroup")
_WORD = ctypes.c_int64


@cache
def _quota() -> float:
    """The cores' worth of time that a container or service allows, by version 2 or 1 of Linux's control groups."""
    found = [math.inf]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[2].lstrip("/"))
            for group in (own, *own.parents):
                old = [_CGROUPS / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
                for files in ([_CGROUPS / group / "cpu.max"], old):
                    with suppress(OSError, ValueError):
                        allowed, period = map(int, " ".join(file.read_text() for file in files).split())
                        found += [allowed / period] * (allowed > 0)
    return min(found)


def cores() -> int:
    """How many cores this process may keep busy, by its affinity and its quota."""
    visible = os.process_cpu_count() or 1
    return max(int(min(visible, _quota())), 1)


@contextmanager
def threads(count: int | None = None) -> Iterator[int]:
    """Let the compiled calls of a `with` block use as many threads as help, up to `count`, which it yields.

    Results have the same bits for any number. The default is that of an enclosing block, or else every core that the
    process may use, and at most OMP_NUM_THREADS. Threads start when they are needed, and end with the block.
    """
    if count is None and modes.team is not None:
        yield modes.team.size
        return
    if count is None:
        asked = os.environ.get("OMP_NUM_THREADS", "")
        count = min(cores(), (asked.isdecimal() and int(asked)) or MOST_THREADS)
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise ValueError(f"the number of threads must be a whole number from 1, or None; got {count!r}")
    size, outer = min(int(count), MOST_THREADS), modes.team
    team = _unused.pop(size, None) or Team(size)
    try:
        team.open()
        modes.team = team
        yield size
    finally:
        modes.team = outer
        team.disband() if team.has_threads() else _unused.setdefault(size, team)


class Workers:
    """The native functions of `backends.workers`."""

    def __init__(self) -> None:
        from pocketautograd.compiler.runtime.cache import load_workers

        code = load_workers()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))  # a thread may still be on its way out as Python exits
        self.run, self.check = code.address("run"), code.address("check")
        self.attend = ctypes.CFUNCTYPE(_WORD, _WORD)(code.address("attend"))
        self.launch, self.dismiss = (ctypes.PYFUNCTYPE(_WORD, _WORD)(code.address(x)) for x in ("launch", "dismiss"))
        self.clock = clock = ctypes.PYFUNCTYPE(_WORD)(code.address("clock"))
        rates = []
        for _ in range(3):
            first, began = clock(), time.perf_counter()
            while (now := time.perf_counter()) < began + 50e-6:
                pass
            rates.append((clock() - first) / (now - began))
        self.ticks_per_second: float = min(rates)


workers = cache(Workers)


@cache
def _lock_function(name: str, arity: int) -> Any:
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * arity)((f"PyThread_{name}_lock", ctypes.pythonapi))


def _locks(name: str, *arguments: int) -> Any:
    return _lock_function(name, len(arguments))(*arguments)


class Team:
    """`size` seats, the first for the thread that makes the calls. With a `guest`, the second gets no thread."""

    def __init__(self, size: int, *, guest: bool = False) -> None:
        self.size, self._guest = size, guest

    def open(self) -> None:
        """Let it start threads, after `DELAY`."""
        if "seats" in vars(self):
            self.seats[0, Seat.opening] = workers().clock() + int(DELAY * workers().ticks_per_second)

    def has_threads(self) -> bool:
        """Whether it has started any."""
        return "seats" in vars(self) and any(self.seats[:, Seat.spawned].tolist())

    def disband(self) -> None:
        """End its threads, for good."""
        if "seats" in vars(self):
            _teams.discard(self)
            self._finalizer()

    @cached_property
    def seats(self) -> Array:
        """[size, Seat.size]"""
        seats = aligned_zeros((self.size, Seat.size), INT64)
        self._initialise(seats)
        self._finalizer = weakref.finalize(self, _disband, seats)
        self._finalizer.atexit = False
        _teams.add(self)
        return seats

    def _initialise(self, seats: Array) -> None:
        seats[...], rate, team = 0, workers().ticks_per_second, address(seats)
        seats[1, Seat.spawned], seats[0, Seat.opening] = self._guest, workers().clock() + int(DELAY * rate)
        for number, seat in enumerate(seats):
            seat[Seat.number], seat[Seat.team], seat[Seat.patience] = number, team, PATIENCE * rate
            seat[Seat.lock] = lock = _locks("allocate")
            _locks("acquire", lock, 0)


def _disband(seats: Array) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(seats))  # Ctrl-C mustn't free them under a thread
    for seat in seats[1:]:
        if seat[Seat.running]:
            workers().dismiss(address(seat))
    while any(seats[:, Seat.running].tolist()):
        time.sleep(1e-5)
    for lock in seats[:, Seat.lock].tolist():
        _locks("release", lock)
        _locks("free", lock)
    ctypes.pythonapi.Py_DecRef(ctypes.py_object(seats))


def _after_fork() -> None:
    """The child has none of the threads."""
    for team in _teams:
        team._initialise(team.seats)


_unused: dict[int, Team] = {}  # by size: making one takes as long as a short block
_teams: weakref.WeakSet[Team] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

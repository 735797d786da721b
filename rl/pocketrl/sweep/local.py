"""Runs on this machine's cores. Each worker has an executor of its own, so that a crash takes only its own run."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait

from pocketrl.sweep.runs import Outcome, Run, perform


class LocalPool:
    """Up to `jobs` worker processes, started as they are needed."""

    def __init__(self, jobs: int) -> None:
        self._jobs, self._others = jobs, set(multiprocessing.active_children())
        self._waiting, self._idle = deque[Run](), list[ProcessPoolExecutor]()
        self._busy: dict[Future[Outcome], tuple[Run, ProcessPoolExecutor]] = {}

    def submit(self, run: Run | None = None) -> None:
        """Queue a run, and start those that there is room for."""
        self._waiting.extend(filter(None, [run]))
        while self._waiting and len(self._busy) < self._jobs:
            spawn, run = multiprocessing.get_context("spawn"), self._waiting.popleft()
            worker = self._idle.pop() if self._idle else ProcessPoolExecutor(1, spawn, _start_worker)
            self._busy[worker.submit(perform, run)] = run, worker

    def collect(self) -> tuple[Run, Outcome]:
        """Wait for any one of the submitted runs to end."""
        run, worker = self._busy.pop(future := wait(self._busy, return_when=FIRST_COMPLETED).done.pop())
        crashed = isinstance(future.exception(), BrokenExecutor)
        worker.shutdown() if crashed else self._idle.append(worker)
        self.submit()
        return run, Outcome(error="Its process died.") if crashed else future.result()

    def close(self) -> None:
        """End the workers, whatever they are doing."""
        for process in set(multiprocessing.active_children()) - self._others:
            process.kill()
        for worker in [*self._idle, *(worker for _, worker in self._busy.values())]:
            worker.shutdown()


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the sweep's to handle.
    os.dup2(2, 1)  # What an environment prints stays out of the report.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    if parent := multiprocessing.parent_process():
        threading.Thread(target=lambda: (parent.join(), os._exit(1)), daemon=True).start()  # type: ignore[func-returns-value]

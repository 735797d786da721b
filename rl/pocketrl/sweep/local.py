"""Runs on this machine's cores, one process each, so that a crash takes only its own run with it."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from pocketrl.sweep.runs import Outcome, Run, perform


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalPool:
    """Up to `jobs` worker processes, started as they are needed."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._waiting: deque[Run] = deque()
        self._workers: dict[Connection, BaseProcess] = {}
        self._busy: dict[Connection, Run] = {}

    def submit(self, run: Run) -> None:
        """Queue a run."""
        self._waiting.append(run)

    def collect(self) -> tuple[Run, Outcome]:
        """Wait for any one of the submitted runs to end."""
        self._assign()
        ready = wait(list(self._busy))
        pipe = next(pipe for pipe in self._busy if pipe in ready)
        run = self._busy.pop(pipe)
        try:
            outcome = pipe.recv()
        except (EOFError, OSError):
            outcome = Outcome(error=f"Its process died with exit status {self._dismiss(pipe)}.")
        self._assign()
        return run, outcome

    def close(self) -> None:
        """End the workers, whatever they are doing."""
        for pipe, process in list(self._workers.items()):
            if pipe in self._busy:
                process.kill()
            self._dismiss(pipe)

    def _assign(self) -> None:
        while self._waiting and len(self._busy) < self._jobs:
            pipe = next((pipe for pipe in self._workers if pipe not in self._busy), None) or self._hire()
            try:
                pipe.send(self._waiting[0])
            except OSError:
                self._dismiss(pipe)
            else:
                self._busy[pipe] = self._waiting.popleft()

    def _hire(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,))
        process.start()
        theirs.close()
        self._workers[ours] = process
        return ours

    def _dismiss(self, pipe: Connection) -> int | None:
        process = self._workers.pop(pipe)
        pipe.close()
        process.join(1)
        process.kill()
        process.join()
        return process.exitcode


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the sweep's to handle.
    os.dup2(2, 1)  # What an environment prints stays out of the report.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    threading.Thread(target=_die_with_parent, daemon=True).start()
    while True:
        try:
            run = pipe.recv()
        except EOFError:
            return
        pipe.send(perform(run))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

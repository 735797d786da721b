"""Runs on a Ray cluster, with the user's own files sent along."""

import logging
import os
import shutil
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray

import pocketrl
from pocketrl.errors import UsageError
from pocketrl.sweep.runs import Outcome, Run, perform

RETRIES = 3  # of a run whose node or process dies
CONNECT_SECONDS = 5


class RayPool:
    """The cluster at `address`. Each run takes one of its cores, in a folder that holds `files` under their keys."""

    def __init__(self, address: str, files: Mapping[str, Path]) -> None:
        _probe(address)
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        with tempfile.TemporaryDirectory() as folder:
            for name, file in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, Path(folder, name))
            runtime: dict[str, Any] = {"working_dir": folder} if files else {}
            runtime["env_vars"] = {"POCKETRL_JIT": os.environ.get("POCKETRL_JIT", "1")}
            try:
                ray.init(address, runtime_env=runtime, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise UsageError(f"Cannot join the Ray cluster at {address}: {' '.join(str(error).split())}") from None
        self._task = ray.remote(num_cpus=1, max_retries=RETRIES)(_perform_as)
        self._version = pocketrl.__version__
        self._running: dict[Any, Run] = {}

    def submit(self, run: Run) -> None:
        """Queue a run."""
        self._running[self._task.remote(self._version, run)] = run

    def collect(self) -> tuple[Run, Outcome]:
        """Wait for any one of the submitted runs to end."""
        (done,), _ = ray.wait(list(self._running), num_returns=1)
        run = self._running.pop(done)
        try:
            return run, ray.get(done)
        except ray.exceptions.RayError as error:
            return run, Outcome(error=f"Ray: {str(error).strip().splitlines()[-1]}", trace=str(error))

    def close(self) -> None:
        """Leave the cluster, which ends this sweep's runs there."""
        ray.shutdown()


def _probe(address: str) -> None:
    """Fail quickly if nothing listens at `address`, where Ray would keep trying for minutes."""
    if address in ("auto", "local"):
        return
    try:
        parts = urlsplit(address if "//" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
    except ValueError:
        raise UsageError(f"--ray takes HOST:PORT, ray://HOST:PORT or auto, not {address!r}.") from None
    except OSError as error:
        raise UsageError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from None


def _perform_as(version: str, run: Run) -> Outcome:
    if pocketrl.__version__ != version:
        return Outcome(error=f"{socket.gethostname()} has pocketrl {pocketrl.__version__}; install {version} there.")
    return perform(run)

"""What the fuzzers of stress.py share: ways to spoil data, and the limits within which a reader must answer."""

import multiprocessing
import random
import resource
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

MB = 2**20
FORK = multiprocessing.get_context("fork")
SCRAPS = [*(bytes([byte]) for byte in b"[](){}\"'\\=.,-*^#SGX9e \n\r\0"), b"\xef\xbb\xbf", b"nan", b"1e999", b"**9"]
ODD = [None, True, -1, 0, 1, 3, 2**31, 10**12, 2**64, 10**400, 0.5, float("nan"), "", "x", "os:abort", [], {}]


def resident() -> float:
    """This process's memory in MB."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / MB


def in_child(job: Callable[[], None]) -> None:
    """Run `job` in a fork, so that its limits end with it and a crash is reported."""
    child = FORK.Process(target=job)
    child.start()
    child.join()
    assert child.exitcode == 0, f"it exited with {child.exitcode}"


def mangled(data: bytes, rng: random.Random) -> bytes:
    """`data` after a few cuts, stray bytes and long repeats."""
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(data))
        end = start + rng.choice([0, 0, 1, 4, len(data)])
        scrap = rng.choice([b"", rng.randbytes(1), rng.choice(SCRAPS), data[start : start + 8]])
        data = data[:start] + scrap * rng.choice([1, 1, 1, 1, 2, 20, 400, 30_000]) + data[end:]
    return data


def survive(title: str, cases: int, attempt: Callable[[random.Random], Any], *refusals: type[Exception]) -> None:
    """Each seeded case must give a result or a short refusal within 5 s, with 1 GB of memory to spare."""
    resource.setrlimit(resource.RLIMIT_DATA, (int(resident() * MB) + 1024 * MB,) * 2)
    outcomes, slowest = Counter[str](), 0.0
    for seed in range(cases):
        start = time.process_time()
        try:
            attempt(random.Random(seed))
            outcomes["accepted"] += 1
        except refusals as error:
            assert 0 < len(str(error)) < 1000, f"case {seed} has a message of {len(str(error))} characters"
            outcomes["refused"] += 1
        except BaseException as error:
            error.add_note(f"in case {seed} of {title}")
            raise
        slowest = max(slowest, time.process_time() - start)
        assert slowest < 5, f"case {seed} of {title} took {slowest:.0f} s"
    print(f"{title}: {dict(outcomes)}, the slowest in {slowest * 1000:.0f} ms", flush=True)

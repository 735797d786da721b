"""Native code for a trace: from this process, from disk, or else freshly compiled."""

import hashlib
import json
import os
import struct
import sys
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np
import platformdirs

from pocketautograd.compiler.backends import native
from pocketautograd.compiler.frontend.graph import Graph

_MOST_LOADED = 256  # programs kept in this process for reuse
_MOST_FILES = 2000  # on disk; beyond this the older half goes

_HEADER = struct.Struct("<3Q")  # the bytes of the arena, the number of regions, and the bytes of their tasks

_loaded: OrderedDict[str, native.Code] = OrderedDict()
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a lock that another thread holds
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def folder() -> Path:
    """Where compiled objects are kept."""
    return Path(os.environ.get("POCKETRL_CACHE") or platformdirs.user_cache_dir("pocketrl"))


@cache
def _compiler_digest() -> bytes:
    """Of all that shapes the code: the whole engine, and NumPy, which folds constants."""
    package = files("pocketautograd")
    engine = b"".join(_sources(package)) if package.is_dir() else b""
    if not engine:  # a frozen program, such as PyInstaller makes, holds the modules in its executable
        program = os.stat(sys.executable)
        engine = repr((sys.executable, program.st_size, program.st_mtime_ns)).encode()
    return hashlib.sha256(np.__version__.encode() + engine).digest()


def _sources(package: Traversable) -> Iterator[bytes]:
    for entry in sorted(package.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)
        elif entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _read(key: str) -> bytes | None:
    with suppress(OSError):
        data = (folder() / f"{key}.o").read_bytes()
        if data[:32] == _checksum(key, data[32:]):
            return data[32:]
    return None


def _write(key: str, payload: bytes) -> None:
    with suppress(OSError):  # a cache that can't be written only costs time
        folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            (draft := Path(scratch, key)).write_bytes(_checksum(key, payload) + payload)
            draft.replace(folder() / f"{key}.o")
        objects = list(folder().glob("[0-9a-f]" * len(key) + ".o"))
        if len(objects) > _MOST_FILES:
            for path in sorted(objects, key=os.path.getmtime)[: _MOST_FILES // 2]:
                path.unlink()


def _compile(graph: Graph, processor: native.Processor) -> bytes:
    from pocketautograd.compiler.backends.llvm import print_llvm  # a warm start needs none of the stages
    from pocketautograd.compiler.codegen.loops import lower
    from pocketautograd.compiler.codegen.regions import find_regions

    target, slot = processor.target, len(graph.variables)
    program, regions = find_regions(lower(graph, target), target, slot)
    code, tasks = native.assemble(print_llvm(program, slot, target.lanes * 32), processor), json.dumps(regions).encode()
    return _HEADER.pack(program.arenas[None], len(regions.tasks), len(tasks)) + tasks + bytes(code)


def _compile_workers(processor: native.Processor) -> bytes:
    from pocketautograd.compiler.backends.workers import print_workers

    return _HEADER.pack(0, 0, 0) + bytes(native.assemble(print_workers(processor.triple), processor))


def load(graph: Graph) -> native.Code:
    """The native code of `graph`, shared by every caller with the same trace."""
    return _cached(str(graph), lambda processor: _compile(graph, processor))


def load_workers() -> native.Code:
    """The native code that threads run."""
    return _cached("workers", _compile_workers)


def _cached(text: str, make: Callable[[native.Processor], bytes]) -> native.Code:
    with _lock:
        processor = native.host()
        key = hashlib.sha256(_compiler_digest() + f"{native.VERSION} {processor}\n{text}".encode()).hexdigest()[:40]
        if key not in _loaded:
            payload = _read(key)
            if payload is None:
                payload = make(processor)
                _write(key, payload)
            (arena, regions, size), rest = _HEADER.unpack_from(payload), payload[_HEADER.size :]
            _loaded[key] = native.Code(rest[size:], arena, regions, rest[:size])
            if len(_loaded) > _MOST_LOADED:
                _loaded.popitem(last=False)
        _loaded.move_to_end(key)
        return _loaded[key]

"""One safetensors file per agent. It is written atomically, and loading it runs no code."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from pocketautograd.dtypes import Array
from pocketrl.errors import CheckpointError, Diverged, MissingCheckpoint, SettingError, UsageError
from pocketrl.files import atomic, version1
from pocketrl.files.snapshot import Snapshot

VERSION = 2
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, AssertionError, OverflowError, RecursionError)


def write(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    """Replace `path` with `snapshot`, wholly or not at all."""
    # safetensors takes an array's memory as it lies, so any other order would be scrambled.
    arrays = {name: np.asarray(array, order="C") for name, array in snapshot.arrays.items()}
    if broken := _not_finite(arrays):
        raise Diverged(f"Nothing was saved to {path}, since {broken!r} has a NaN or an infinity; try a lower lr.")
    header = json.dumps(snapshot.header, separators=(",", ":"))
    metadata = {"format": "pocketrl", "version": str(VERSION), "header": header, "crc32": _checksum(header, arrays)}
    data = memoryview(safetensors.numpy.save(arrays, metadata))
    size = int.from_bytes(data[:8], "little")  # of its index, whose keys safetensors writes in a random order
    index = json.dumps(json.loads(bytes(data[8 : 8 + size])), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    atomic.replace(path, data[:8], index.encode().ljust(size), data[8 + size :])


def read(path: str | os.PathLike[str]) -> Snapshot:
    """The contents of a file that any release wrote, in the present format, once they are known to be whole."""
    source = Path(path).expanduser()
    if not source.exists():
        raise MissingCheckpoint(f"There is no file {path}.")
    if not source.is_file():
        raise CheckpointError(f"{path} isn't a file.")
    if not source.stat().st_size:
        raise CheckpointError(f"{path} is empty.")
    try:
        with safetensors.safe_open(source, framework="np") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "pocketrl":
                raise CheckpointError(f"{path} is a safetensors file, but not a pocketrl agent.")
            if int(metadata["version"]) > VERSION:
                raise CheckpointError(
                    f"{path} was saved by a newer pocketrl (format version {metadata['version']}, where this reads "
                    f"{VERSION}); upgrade with: pip install --upgrade pocketrl"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["crc32"] != _checksum(metadata["header"], arrays):
            raise CheckpointError(f"{path} is damaged: its checksum doesn't match its contents.")
        if broken := _not_finite(arrays):
            raise CheckpointError(f"{path} is damaged: {broken!r} has a NaN or an infinity.")
        snapshot = Snapshot(json.loads(metadata["header"]), arrays)
        return version1.migrate(snapshot) if int(metadata["version"]) == 1 else snapshot
    except CheckpointError:
        raise
    except OSError as error:
        raise CheckpointError(f"Can't read {path}: {error.strerror or error}.") from error
    except (safetensors.SafetensorError, *_MALFORMED) as error:
        raise CheckpointError(f"{path} is cut short, damaged, or not a pocketrl agent ({error}).") from error


@contextmanager
def loading(path: str | os.PathLike[str], *, own_code: bool) -> Iterator[None]:
    """Blame the file for what goes wrong while its agent is made, unless the user's `own_code` may be the cause."""
    try:
        yield
    except (*_MALFORMED, MemoryError) as error:
        if own_code and not isinstance(error, ValueError):
            raise
        plain = isinstance(error, UsageError) and not isinstance(error, SettingError)
        reason = f"no {error} in it" if isinstance(error, KeyError) else str(error) or "there isn't enough memory"
        raise CheckpointError(
            f"Can't load {path}{': ' if plain else ', which is malformed: '}{reason}"[:500]
        ) from error


def _checksum(header: str, arrays: dict[str, Array]) -> str:
    crc = zlib.crc32(header.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"


def _not_finite(arrays: dict[str, Array]) -> str | None:
    """The name of a learned array with a NaN or an infinity. Spaces and worlds may have those; so may unused rows."""
    learned = (name for name in arrays if not name.startswith(("space.", "loop.", "memory.", "experience.")))
    return next((name for name in learned if not np.isfinite(arrays[name]).all()), None)

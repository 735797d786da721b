"""The safetensors files of pocketrl: a JSON header, named arrays, a format version and a checksum."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from pocketautograd.dtypes import Array
from pocketrl.errors import CheckpointError, MissingCheckpoint
from pocketrl.files import atomic

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, AssertionError, OverflowError, RecursionError)


class Format(NamedTuple):
    """A kind of file: its mark in the metadata, its newest version, what it holds, and what that is good for."""

    name: str
    version: int
    noun: str
    advice: str


AGENT = Format("pocketrl", 2, "agent", "`pocketrl eval` scores it, and pocketrl.load opens it")
RECORDING = Format("pocketrl-recording", 1, "recording", "`pocketrl imitate` or agent.imitate learns from it")


def write(path: str | os.PathLike[str], kind: Format, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Replace `path`, wholly or not at all."""
    # safetensors takes an array's memory as it lies, so any other order would be scrambled.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(header, separators=(",", ":"))
    metadata = {"format": kind.name, "version": str(kind.version), "header": text, "crc32": _checksum(text, arrays)}
    data = memoryview(safetensors.numpy.save(arrays, metadata))
    size = int.from_bytes(data[:8], "little")  # of its index, whose keys safetensors writes in a random order
    index = json.dumps(json.loads(bytes(data[8 : 8 + size])), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    atomic.replace(path, data[:8], index.encode().ljust(size), data[8 + size :])


@contextmanager
def opened(path: str | os.PathLike[str], kind: Format) -> Iterator[tuple[int, dict[str, Any], dict[str, Array]]]:
    """A file's version, header and arrays, once they are known to be whole. It is blamed if they prove malformed."""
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
            if (found := _format(metadata)) is None:
                raise CheckpointError(f"{path} is a safetensors file, but not a pocketrl {kind.noun}.")
            if found != kind:
                raise CheckpointError(f"{path} is a saved {found.noun}, not a saved {kind.noun}; {found.advice}.")
            if int(metadata["version"]) > kind.version:
                raise CheckpointError(
                    f"{path} was saved by a newer pocketrl (format version {metadata['version']}, where this reads "
                    f"{kind.version}); upgrade with: pip install --upgrade pocketrl"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["crc32"] != _checksum(metadata["header"], arrays):
            raise CheckpointError(f"{path} is damaged: its checksum doesn't match its contents.")
        yield int(metadata["version"]), json.loads(metadata["header"]), arrays
    except CheckpointError:
        raise
    except OSError as error:
        raise CheckpointError(f"Can't read {path}: {error.strerror or error}.") from error
    except (safetensors.SafetensorError, *MALFORMED) as error:
        raise CheckpointError(f"{path} is cut short, damaged, or not a pocketrl {kind.noun} ({error}).") from error


def format_of(path: Path) -> Format | None:
    """What the file at `path` says it is, if it is one of pocketrl's."""
    try:
        with safetensors.safe_open(path, framework="np") as file:
            return _format(file.metadata() or {})
    except safetensors.SafetensorError, OSError:
        return None


def _format(metadata: dict[str, str]) -> Format | None:
    return next((kind for kind in (AGENT, RECORDING) if kind.name == metadata.get("format")), None)


def _checksum(header: str, arrays: dict[str, Array]) -> str:
    crc = zlib.crc32(header.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"

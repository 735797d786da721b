"""The user's own files that a sweep depends on."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from traceback import walk_stack
from typing import Any

from pocketrl.errors import UsageError

MAX_BYTES = 100 * 2**20

_OURS = ("pocketrl.", "pocketenvs.", "pocketautograd.")
_INSTALLED = [Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib", "stdlib")]


def own_files(names: Iterable[str], extras: Iterable[Path]) -> dict[str, Path]:
    """Files by their place in a copy of the user's folder: the code behind the "module:Name" `names`, and `extras`.

    The code is what those modules have imported from the current folder so far. A package counts with all its source.
    """
    here = Path.cwd()
    files: dict[str, Path] = {}
    wanted = {name.partition(":")[0].partition(".")[0] for name in names if ":" in name}
    for name, module in list(sys.modules.items()) if wanted else ():
        spec = vars(module).get("__spec__") if hasattr(module, "__dict__") else None
        if spec is None or spec.name != name or "." in name:
            continue
        for place in map(Path, spec.submodule_search_locations or [spec.origin] * spec.has_location):
            if place.parent == here or (name in wanted and not _is_installed(place)):
                files |= {f.relative_to(place.parent).as_posix(): f for f in _walk(place) if f.suffix == ".py"}
    for extra in extras:
        place = Path(os.path.abspath(extra))
        if not place.exists() or not place.is_relative_to(here):
            raise UsageError(f"--include {extra} is not a file or folder inside the current folder.")
        files |= {file.relative_to(here).as_posix(): file for file in _walk(place)}
    if (size := sum(file.stat().st_size for file in files.values())) > MAX_BYTES:
        raise UsageError(f"The sweep's own files hold {size:,} bytes, and the limit is {MAX_BYTES:,}. Include less.")
    return files


def fingerprints(files: Mapping[str, Path]) -> dict[str, str | None]:
    """A digest of each file, by which a sweep knows that its environment has been edited."""
    return {name: fingerprint(files[name]) for name in sorted(files)}


def fingerprint(file: str | Path) -> str | None:
    """A digest of the file, or of the names in the folder, if there is one to read."""
    with suppress(OSError, ValueError):
        if os.path.isdir(file):
            return hashlib.sha256(os.fsencode("/".join(sorted(filter(_is_shown, os.listdir(file)))))).hexdigest()[:16]
        if os.path.isfile(file):
            with open(file, "rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
    return None


@cache
def files_read() -> Mapping[str, str | None]:
    """From the first call on, the `fingerprint` of each file in the current folder that code from there has read.

    That takes in the modules that it imports, and the folders that it lists. A file that the code also makes or adds
    to is its own affair, and is left out.
    """
    here, seen, found = Path.cwd(), set[Path](), dict[str, str | None]()

    def is_own(file: Path) -> bool:
        return file.is_relative_to(here) and not _is_installed(file)

    def notice(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.listdir", "os.scandir") or isinstance(arguments[0], int):
            return
        if event != "open" and "importlib" in sys._getframe(1).f_code.co_filename:  # it is looking for a module
            return
        file = Path(os.path.abspath(os.fsdecode(arguments[0] or ".")))
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT):
            if is_own(file):
                seen.add(file)
                found.pop(file.relative_to(here).as_posix(), None)
            return
        with suppress(ValueError):
            file = Path(source_from_cache(str(file))) if file.suffix == ".pyc" else file
        callers = (x for x, _ in walk_stack(sys._getframe()) if not str(x.f_globals.get("__name__")).startswith(_OURS))
        if file not in seen and is_own(file) and any(is_own(Path(x.f_code.co_filename)) for x in callers):
            seen.add(file)
            found[file.relative_to(here).as_posix()] = fingerprint(file)

    sys.addaudithook(notice)
    return found


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name != "__pycache__"


def _is_installed(place: Path) -> bool:
    return any(map(place.is_relative_to, _INSTALLED))


def _walk(place: Path) -> Iterator[Path]:
    if place.is_file():
        yield place
    for folder, folders, names in os.walk(place):
        folders[:] = filter(_is_shown, folders)
        yield from (file for name in names if _is_shown(name) and (file := Path(folder, name)).is_file())

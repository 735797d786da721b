"""The user's own files that a sweep depends on."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pocketrl.errors import UsageError

MAX_BYTES = 100 * 2**20


def own_files(names: Iterable[str], extras: Iterable[Path]) -> dict[str, Path]:
    """Files by their place in a copy of the user's folder: the code behind the "module:Name" `names`, and `extras`.

    The code is what those modules have imported from the current folder so far. A package counts with all its source.
    """
    here = Path.cwd()
    files: dict[str, Path] = {}
    wanted = {name.partition(":")[0].partition(".")[0] for name in names if ":" in name}
    installed = [Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib", "stdlib")]
    for name, module in list(sys.modules.items()) if wanted else ():
        spec = vars(module).get("__spec__") if hasattr(module, "__dict__") else None
        if spec is None or spec.name != name or "." in name:
            continue
        for place in map(Path, spec.submodule_search_locations or [spec.origin] * spec.has_location):
            if place.parent == here or (name in wanted and not any(map(place.is_relative_to, installed))):
                files |= {f.relative_to(place.parent).as_posix(): f for f in _walk(place) if f.suffix == ".py"}
    for extra in extras:
        place = Path(os.path.abspath(extra))
        if not place.exists() or not place.is_relative_to(here):
            raise UsageError(f"--include {extra} is not a file or folder inside the current folder.")
        files |= {file.relative_to(here).as_posix(): file for file in _walk(place)}
    if (size := sum(file.stat().st_size for file in files.values())) > MAX_BYTES:
        raise UsageError(f"The sweep's own files hold {size:,} bytes, and the limit is {MAX_BYTES:,}. Include less.")
    return files


def fingerprints(files: Mapping[str, Path]) -> dict[str, str]:
    """A digest of each file, by which a sweep knows that its environment has been edited."""
    return {name: hashlib.sha256(files[name].read_bytes()).hexdigest()[:16] for name in sorted(files)}


def _walk(place: Path) -> Iterator[Path]:
    if place.is_file():
        yield place
    for folder, folders, names in os.walk(place):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        yield from (file for name in names if not name.startswith(".") and (file := Path(folder, name)).is_file())

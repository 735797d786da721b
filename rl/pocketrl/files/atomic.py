"""Replaces a file wholly or not at all."""

import os
import re
import secrets
import sys
import time
from contextlib import suppress
from glob import escape
from pathlib import Path

from pocketrl.errors import SaveFailed

ABANDONED_SECONDS = 60  # a partial file this old belongs to a process that was killed
BUSY_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)  # seconds


def writable(path: str | os.PathLike[str]) -> Path:
    """The real file behind `path`, once its folder exists and can be written."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if sys.platform == "win32" and (forbidden := re.search(r'[<>:"|?*\x00-\x1f]', target.name)):
        raise SaveFailed(f"Can't save to {path}: Windows allows no {forbidden[0]!r} in a file's name.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        special = target.exists() and not target.is_file()
    except OSError as error:
        reason = f"{error.filename} isn't a folder" if isinstance(error, FileExistsError) else error.strerror
        raise SaveFailed(f"Can't save to {path}: {reason}.") from error
    if special:
        raise SaveFailed(f"Can't save to {path}: it isn't a regular file; give a file's name.")
    if not os.access(target.parent, os.W_OK):
        raise SaveFailed(f"Can't save to {path}: its folder is read-only.")
    if target.exists() and not target.stat().st_mode & 0o222:
        raise SaveFailed(f"Can't save to {path}: the file there is read-only.")
    return target


def replace(path: str | os.PathLike[str], *parts: bytes | memoryview) -> None:
    """Make `parts` the contents of `path`. After a kill or a full disk, the earlier file is still there."""
    target = writable(path)
    prefix = f".{target.name[:50]}."
    partial = target.with_name(f"{prefix}{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        for pause in (*BUSY_PAUSES, None):
            try:
                partial.replace(target)
                break
            except PermissionError:  # as Windows says while another process has the file open
                if pause is None:
                    raise
                time.sleep(pause)
    except OSError as error:
        raise SaveFailed(f"Can't save to {path}: {error.strerror}. Any earlier file there is intact.") from error
    finally:
        with suppress(OSError):  # which would hide why the save failed
            partial.unlink()
    for leftover in target.parent.glob(f"{escape(prefix)}{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime > ABANDONED_SECONDS:
                leftover.unlink()

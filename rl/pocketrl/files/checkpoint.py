"""One safetensors file per agent. It is written atomically, and loading it runs no code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pocketautograd.dtypes import Array
from pocketrl.errors import CheckpointError, Diverged, SettingError, UsageError
from pocketrl.files import container, version1
from pocketrl.files.snapshot import Snapshot


def write(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    """Replace `path` with `snapshot`, wholly or not at all."""
    if broken := _not_finite(snapshot.arrays):
        raise Diverged(f"Nothing was saved to {path}, since {broken!r} has a NaN or an infinity; try a lower lr.")
    optional = _optional().items()
    header = {key: value for key, value in snapshot.header.items() if (key, value) not in optional}
    container.write(path, container.AGENT, header, snapshot.arrays)


def read(path: str | os.PathLike[str]) -> Snapshot:
    """The contents of a file that any release wrote, in the present format, once they are known to be whole."""
    with container.opened(path, container.AGENT) as (version, header, arrays):
        if broken := _not_finite(arrays):
            raise CheckpointError(f"{path} is damaged: {broken!r} has a NaN or an infinity.")
        snapshot = Snapshot(_optional() | header, arrays)
        return version1.migrate(snapshot) if version == 1 else snapshot


@contextmanager
def loading(path: str | os.PathLike[str], *, own_code: bool = False) -> Iterator[None]:
    """Blame the file for what goes wrong while its contents are used, unless the user's `own_code` may be the cause."""
    try:
        yield
    except (*container.MALFORMED, MemoryError) as error:
        if own_code and not isinstance(error, ValueError):
            raise
        plain = isinstance(error, UsageError) and not isinstance(error, SettingError)
        reason = f"no {error} in it" if isinstance(error, KeyError) else str(error) or "there isn't enough memory"
        raise CheckpointError(
            f"Can't load {path}{': ' if plain else ', which is malformed: '}{reason}"[:500]
        ) from error


def _optional() -> dict[str, Any]:
    """The fields that a file leaves out of its header while they have these values."""
    return {"attributes": {}, "custom_network": False, "pinned": [], "streams": None, "world": None}


def _not_finite(arrays: dict[str, Array]) -> str | None:
    """The name of a learned array with a NaN or an infinity. Spaces and worlds may have those; so may unused rows."""
    learned = (name for name in arrays if not name.startswith(("space.", "loop.", "memory.", "experience.")))
    return next((name for name in learned if not np.isfinite(arrays[name]).all()), None)

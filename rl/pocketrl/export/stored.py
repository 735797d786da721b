"""A device's stored state: how it describes itself, and how it becomes a learner again."""

import hashlib
import json
import re
import zlib
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from pocketautograd.dtypes import Array, DType
from pocketrl.errors import SettingError, UsageError, brief
from pocketrl.export.checksum import share
from pocketrl.export.text import identifier
from pocketrl.files import snapshot, spaces
from pocketrl.learner import Learner

MAGIC, VERSION = 0x4C5250, 1  # "PRL", and one byte
STAMP_BYTES = 16  # the build number and the checksum, which lead the struct
HEAD_WORDS = 4  # of `layout`, before its entries

_FORM = "activation", "normalize", "frames"  # what else gives the weights their meaning, besides their shapes
_MODEST = re.compile(
    r"(average\.)?(network|core|critics?|targets?|log_\w+)\b|\w*optimizer\.mean|\w+_traces|experience\.action"
)
_RUINOUS = 1e25  # a weight, a gradient or a coded action this large overflows in the next update


def key(name: str, itemsize: int) -> int:
    """What stands for a field in `layout`: 30 bits of its name's CRC-32, then the logarithm of its elements' size."""
    return zlib.crc32(name.encode()) & ~3 | itemsize.bit_length() - 1


def layout_words(signature: int, fields: Iterable[tuple[str, DType, int]]) -> Array:
    """The struct's first field, given the name, dtype and length of each, itself included."""
    entries = [word for name, dtype, size in fields for word in (key(name, dtype.itemsize), size)]
    return np.array([MAGIC | VERSION << 24, len(entries) // 2, signature % 2**32, signature >> 32, *entries], np.uint32)


def signature_of(learner: Learner, changing: Container[int]) -> int:
    """64 bits that are equal for learners that can use each other's weights. `changing` has the keys of its fields."""
    arrays: dict[str, Array] = {}
    sides = {"observation": learner.observations.space, "action": learner.actions.space}
    described = [spaces.dump(space, name, arrays) for name, space in sides.items()]
    state, shapes = learner.state_dict(), {name: x.shape for name, x in learner.policy_state().items()}
    arrays |= {
        name: state[name].data for name in shapes if key(identifier(name), state[name].dtype.itemsize) not in changing
    }
    facts = [type(learner.algorithm).__name__, described, shapes, [getattr(learner.settings, name) for name in _FORM]]
    parts = [json.dumps(facts, sort_keys=True).encode(), *(arrays[name].tobytes() for name in sorted(arrays))]
    return int.from_bytes(hashlib.sha256(b"".join(parts)).digest()[:8], "little")


def sized(original: Learner, settings: dict[str, Any]) -> Learner:
    """A copy of `original` as a device starts with it: with these `settings`, one stream and no experience."""
    learner = snapshot.restore(snapshot.take(original), type(original.algorithm), original.factory)
    learner.streams = 1
    if (shown := learner.algorithm.demonstrations) is not None and not shown.in_use:
        learner.algorithm.demonstrations = None
    learner.configure(settings)
    learner.resize(1, empty=True)
    return learner


def imported(data: bytes, original: Learner) -> snapshot.Snapshot:
    """The learner whose state is at the start of `data`, and which was exported from `original`."""
    signature, fields = _parsed(data)
    if signature != signature_of(original, fields):
        raise UsageError("It is the state of another agent: name the file that the device's learner was exported from.")
    try:
        learner = sized(original, _settings(fields))
    except SettingError as error:
        raise UsageError(f"Its settings don't fit that agent: {brief(error)}") from None
    for name, tensor in learner.state_dict().items():
        if (bits := fields.get(key(identifier(name), tensor.dtype.itemsize))) is not None:
            if bits.size != tensor.size:
                raise UsageError(f"Its {name!r} has {bits.size:,} numbers, where its settings give {tensor.size:,}.")
            tensor.data[...] = bits.view(np.uint8 if tensor.dtype == bool else tensor.dtype).reshape(tensor.shape)
            if _MODEST.match(name) and (abs(tensor.data) > _RUINOUS).any():
                raise UsageError(f"The device's learning had diverged: {name!r} is beyond {_RUINOUS:g}.")
    learner.edits.accept()
    taken = snapshot.take(learner)
    if not all(np.isfinite(array).all() for name, array in taken.arrays.items() if not name.startswith("space.")):
        raise UsageError("The device's learning had diverged: it holds a NaN or an infinity.")
    return taken


def _settings(fields: dict[int, Array]) -> dict[str, Any]:
    with suppress(KeyError, ValueError, RecursionError):
        if isinstance(settings := json.loads(fields[key("settings", 1)].tobytes()), dict):
            return settings
    raise UsageError("Its settings are missing, or aren't a JSON object.")


def _parsed(data: bytes) -> tuple[int, dict[int, Array]]:
    """The signature, and each field's bits by its key."""
    words = np.frombuffer(data[: len(data) // 4 * 4], "<u4")[STAMP_BYTES // 4 :]
    if len(words) < HEAD_WORDS or words[0] % 2**24 != MAGIC:
        raise UsageError("It isn't the stored state of a learner that pocketrl 0.2 or later exported.")
    version, (count, low, high) = int(words[0] >> 24), map(int, words[1:HEAD_WORDS])
    if version != VERSION:
        raise UsageError(f"It is a state of format {version}, and this pocketrl reads {VERSION}; upgrade it.")
    found = list(_fields(data, words[HEAD_WORDS : HEAD_WORDS + 2 * count]))
    fields, total = {name: bits for name, bits, _ in found}, sum(share(bits, offset) for _, bits, offset in found)
    stamps = np.frombuffer(data, "<u8", 2)  # the build counts from the checksum's place, since place 0 has no weight
    if len(fields) != count or (share(stamps[:1], 8) + total) % 2**64 != int(stamps[1]):
        raise UsageError("It is damaged, or was stored in the middle of a call: its checksum doesn't match.")
    return low | high << 32, fields


def _fields(data: bytes, entries: Array) -> Iterator[tuple[int, Array, int]]:
    offset = STAMP_BYTES
    for name, length in zip(map(int, entries[::2]), map(int, entries[1::2]), strict=False):
        size = 1 << name % 4
        if offset + size * length > len(data):
            raise UsageError(f"It is cut short or damaged: {len(data):,} bytes are fewer than it says it has.")
        yield name, np.frombuffer(data, f"<u{size}", length, offset), offset
        offset += size * length

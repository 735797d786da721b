"""Where each tensor lives in exported C: in the state struct if any routine changes it, or else in a const array."""

import json
import math
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pocketautograd.compiler.backends.c import c_number, c_type, scratch_arrays
from pocketautograd.dtypes import Array, DType, Shape
from pocketrl import limits
from pocketrl.export import stored
from pocketrl.export.routines import Routine
from pocketrl.export.text import identifier
from pocketrl.learner import Learner

MAX_CONSTANTS = 2**23  # numbers in one file: some 120 MB of text
MAX_STATE_BYTES = 2**31 - 1  # the loops count in 32 bits
WORK = "work_"

_BYTE = np.dtype(np.uint8)


class Constants:
    """Const arrays, each distinct one stored once."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[DType, bytes], tuple[str, Array]] = {}

    def name(self, array: Array) -> str:
        """The C name of an array that holds these values."""
        name = f"$p_constant{len(self._arrays)}"
        return self._arrays.setdefault((array.dtype, array.tobytes()), (name, array))[0]

    @property
    def bytes(self) -> int:
        """Their size in all."""
        return sum(array.nbytes for _, array in self._arrays.values())

    def __str__(self) -> str:
        count = sum(array.size for _, array in self._arrays.values())
        limits.require(count, MAX_CONSTANTS, "The C file would hold {} numbers", "use a smaller network")
        lines = []
        for name, array in self._arrays.values():
            numbers = [c_number(value, array.dtype) for value in array.ravel().tolist()]
            rows = (f"    {', '.join(numbers[start : start + 8])}," for start in range(0, len(numbers), 8))
            lines += [f"static const {c_type(array.dtype)} {name}[{array.size}] = {{", *rows, "};"]
        return "\n".join(lines)


class Field(NamedTuple):
    """An array in the state struct, `offset` bytes from its start."""

    name: str
    dtype: DType
    shape: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        """Its number of elements."""
        return math.prod(self.shape)


class Struct:
    """The state of a learner: the tensors that change, and the working memory of an update. It has no hidden padding.

    It starts with its own `layout`, and holds the `settings` that the export chose, so that it can be imported.
    """

    def __init__(
        self, routines: Iterable[Routine], update: Routine, learner: Learner, settings: dict[str, Any]
    ) -> None:
        changed = {id(each.tensors[slot]): each.tensors[slot] for each in routines for slot in sorted(each.written)}
        called = {id(tensor): identifier(name) for name, tensor in learner.state_dict().items()}
        arrays: dict[str, tuple[DType, Shape]] = {
            WORK + name: (dtype, (length,)) for name, (dtype, length) in scratch_arrays(update.program).items()
        }
        self.work = list(arrays)
        self.members: dict[int, str] = {}  # by the id of a tensor
        self.starts: dict[str, Array] = {"settings": np.frombuffer(json.dumps(settings).encode(), np.uint8)}
        arrays["settings"] = _BYTE, self.starts["settings"].shape
        for key in [*filter(changed.__contains__, called), *(key for key in changed if key not in called)]:
            name = called.get(key, "other")
            self.members[key] = name = f"{name}_{len(arrays)}" if name in arrays else name
            arrays[name] = changed[key].dtype, changed[key].shape
            self.starts[name] = changed[key].data
        if spare := -sum(dtype.itemsize * math.prod(shape) for dtype, shape in arrays.values()) % 8:
            arrays["padding"] = _BYTE, (spare,)
        self.fields: dict[str, Field] = {}
        self.bytes = stored.STAMP_BYTES
        self._add("layout", np.dtype(np.uint32), (stored.HEAD_WORDS + 2 * (1 + len(arrays)),))
        for name, (dtype, shape) in sorted(arrays.items(), key=lambda entry: -entry[1][0].itemsize):
            self._add(name, dtype, shape)
        limits.require(self.bytes, MAX_STATE_BYTES, "The learner's state takes {} bytes", "lower buffer_size")
        signature = stored.signature_of(learner, {stored.key(x.name, x.dtype.itemsize) for x in self.fields.values()})
        self.starts["layout"] = stored.layout_words(
            signature, [(x.name, x.dtype, x.size) for x in self.fields.values()]
        )
        stream = {self.members.get(id(tensor)) for tensor in learner.stream.state_dict().values()}
        self.character = [field for field in self.fields.values() if field.name in stream]

    def _add(self, name: str, dtype: DType, shape: Shape) -> None:
        self.fields[name] = Field(name, dtype, shape, self.bytes)
        self.bytes += self.fields[name].size * dtype.itemsize

    def __str__(self) -> str:
        return _typedef("$p_state", ["uint64_t build;", "uint64_t checksum;"], self.fields.values())

    def character_type(self) -> str:
        """The C struct of the fields that follow one character through its episode."""
        return _typedef("$p_character", [], self.character)


def _typedef(name: str, members: list[str], fields: Iterable[Field]) -> str:
    for field in fields:
        shape = f" /* {' x '.join(map(str, field.shape))} */" * (len(field.shape) > 1)
        members.append(f"{c_type(field.dtype)} {field.name}[{field.size}];{shape}")
    return f"typedef struct {name} {{\n" + textwrap.indent("\n".join(members), "    ") + f"\n}} {name};"

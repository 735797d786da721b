"""Where each tensor lives in exported C: in the state struct if any routine changes it, or else in a const array."""

import math
import textwrap
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pocketautograd import Tensor
from pocketautograd.compiler.backends.c import c_number, c_type, scratch_arrays
from pocketautograd.dtypes import Array, DType, Shape
from pocketrl import limits
from pocketrl.export.routines import Routine
from pocketrl.export.text import identifier

MAX_CONSTANTS = 2**23  # numbers in one file: some 120 MB of text
MAX_STATE_BYTES = 2**31 - 1  # the loops count in 32 bits
WORK = "work_"
STAMP_BYTES = 16  # the build number and the checksum, which lead the struct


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

    `names` says what the agent calls its tensors.
    """

    def __init__(self, routines: Iterable[Routine], update: Routine, names: Mapping[str, Tensor]) -> None:
        changed = {id(each.tensors[slot]): each.tensors[slot] for each in routines for slot in sorted(each.written)}
        called = {id(tensor): identifier(name) for name, tensor in names.items()}
        arrays: dict[str, tuple[DType, Shape]] = {
            WORK + name: (dtype, (length,)) for name, (dtype, length) in scratch_arrays(update.program).items()
        }
        self.work = list(arrays)
        self.members: dict[int, str] = {}  # by the id of a tensor
        self.starts: dict[str, Array] = {}
        for key in [*filter(changed.__contains__, called), *(key for key in changed if key not in called)]:
            name = called.get(key, "other")
            self.members[key] = name = f"{name}_{len(arrays)}" if name in arrays else name
            arrays[name] = changed[key].dtype, changed[key].shape
            self.starts[name] = changed[key].data
        self.fields: dict[str, Field] = {}
        self.bytes = STAMP_BYTES
        for name, (dtype, shape) in sorted(arrays.items(), key=lambda entry: -entry[1][0].itemsize):
            self._add(name, dtype, shape)
        if self.bytes % 8:
            self._add("padding", np.dtype(np.uint8), (-self.bytes % 8,))
        limits.require(self.bytes, MAX_STATE_BYTES, "The learner's state takes {} bytes", "lower buffer_size")

    def _add(self, name: str, dtype: DType, shape: Shape) -> None:
        self.fields[name] = Field(name, dtype, shape, self.bytes)
        self.bytes += self.fields[name].size * dtype.itemsize

    def __str__(self) -> str:
        members = ["uint64_t build;", "uint64_t checksum;"]
        for field in self.fields.values():
            shape = f" /* {' x '.join(map(str, field.shape))} */" * (len(field.shape) > 1)
            members.append(f"{c_type(field.dtype)} {field.name}[{field.size}];{shape}")
        return "typedef struct $p_state {\n" + textwrap.indent("\n".join(members), "    ") + "\n} $p_state;"

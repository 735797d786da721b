"""How much flash and RAM exported C needs.

Data is counted exactly. Code and stack frames depend on the compiler: they are estimated from above, at rates
measured with arm-none-eabi-gcc -Os for a Cortex-M4.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pocketautograd.compiler.codegen.code import For, Statement
from pocketautograd.compiler.codegen.loops import Call
from pocketautograd.compiler.passes.steps import walk
from pocketrl.export.layout import Struct
from pocketrl.export.routines import Routine

STATEMENT_BYTES = 4.7
CALL_BYTES = 12
ARGUMENT_BYTES = 6
FIELD_BYTES = 24
WRAPPER_BYTES = 150
FRAME_BYTES = 256  # saved registers and spills, in a policy
LEARNER_FRAME_BYTES = 1024


class Footprint(NamedTuple):
    """Sizes in bytes. `flash` leaves out the routines of libm and libgcc, which a firmware shares."""

    flash: int
    state: int
    stack: int

    @property
    def ram(self) -> int:
        """The state and the deepest stack together."""
        return self.state + self.stack


def estimate(routines: Mapping[str, Routine], struct: Struct | None, data: int) -> Footprint:
    """The footprint of `routines`, with `data` bytes of constants."""
    flash = data + (FIELD_BYTES * len(struct.fields) if struct else 0)
    for routine in routines.values():
        flash += WRAPPER_BYTES + int(STATEMENT_BYTES * sum(_length(kernel.body) for kernel in routine.program.kernels))
        for item in walk(routine.program.body):
            flash += CALL_BYTES + (ARGUMENT_BYTES * len(item.buffers) if isinstance(item, Call) else 0)
    arrays = max(sum(routine.program.arenas.values()) for name, routine in routines.items() if name != "update")
    return Footprint(flash, struct.bytes if struct else 0, arrays + (LEARNER_FRAME_BYTES if struct else FRAME_BYTES))


def _length(body: Sequence[Statement]) -> int:
    return sum(2 + _length(statement.body) if isinstance(statement, For) else 1 for statement in body)

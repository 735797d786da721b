"""What threads may share of a compiled function, as plain data that is cached beside its code."""

from typing import Any, NamedTuple

ARITIES = (6, 16, 64)  # a task's arguments are padded to one of these numbers


class Memory(NamedTuple):
    """`size` bytes, at `offset` from the pointer table's `slot`."""

    slot: int
    offset: int
    size: int
    local: bool  # to its region, which may therefore keep it elsewhere


class Use(NamedTuple):
    """An argument of a task: which `Memory`, and roughly how many of its bytes are touched."""

    memory: int
    written: bool
    traffic: int


class Task(NamedTuple):
    """A call of `kernel` or, with an `error`, a check that fails if its one argument holds true."""

    kernel: str
    cycles: int
    uses: list[Use]
    after: list[int]  # the earlier tasks of its region that it depends on
    extent: int = 0  # of the loop that threads may divide, at multiples of `grain`
    grain: int = 1
    scratch: int = -1  # the argument that each thread needs its own of
    error: int = 0


class Regions(NamedTuple):
    """For each stretch of code without loops or branches, its tasks in program order."""

    memories: list[Memory]
    tasks: list[list[Task]]

    @classmethod
    def of(cls, memories: list[Any], tasks: list[list[Any]]) -> Regions:
        """From the lists that JSON makes of it."""
        return cls(
            [Memory(*memory) for memory in memories],
            [[Task(name, cycles, [Use(*x) for x in uses], *rest) for name, cycles, uses, *rest in y] for y in tasks],
        )

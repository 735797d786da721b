"""Stage 4, plan memory: decide which results are stored, and let those that never coexist share the arena."""

import heapq
from dataclasses import dataclass

from pocketautograd.compiler.passes.fuse import Group
from pocketautograd.compiler.passes.steps import Buffer, Control, walk
from pocketautograd.compiler.passes.tiling import scratch_for
from pocketautograd.compiler.target import Target
from pocketautograd.dtypes import DType
from pocketautograd.memory import ALIGNMENT


@dataclass
class Plan:
    """The buffers that exist in memory, and the bytes of arena that those without a slot need."""

    stored: set[object]
    lifetimes: dict[Buffer, list[int]]
    arenas: dict[DType | None, int]  # by dtype where memory is typed, or else just one

    def __str__(self) -> str:
        rows = [
            f"{b}: {b.size} {b.dtype} at {b.offset}, live {life[0]}-{life[1]}" for b, life in self.lifetimes.items()
        ]
        return "\n".join([*rows, f"in all: {sum(self.arenas.values())} bytes"])


def plan(items: list[Group | Control], target: Target) -> Plan:
    """Give every temporary buffer its `offset`."""
    stored: set[object] = set()
    for item in walk(items):
        if isinstance(item, Control):
            stored |= {item.operand.source, item.counter}
        else:
            item.scratch = scratch_for(item.steps[0], target)
            stored |= {item.scratch, *(view.source for view in item.loads())}
            for step in item.steps:
                out = step.out.source
                if isinstance(out, Buffer) and (out.slot is not None or out.mutable):
                    stored.add(out)
    lifetimes: dict[Buffer, list[int]] = {}
    _mark(items, stored, lifetimes, 0)
    if not target.typed_memory:
        return Plan(stored, lifetimes, {None: _place(lifetimes)})
    arenas: dict[DType | None, int] = {}
    for dtype in dict.fromkeys(buffer.dtype for buffer in lifetimes):
        arenas[dtype] = _pack({b: life for b, life in lifetimes.items() if b.dtype == dtype})
    return Plan(stored, lifetimes, arenas)


def _mark(items: list[Group | Control], stored: set[object], lifetimes: dict[Buffer, list[int]], time: int) -> int:
    """Note the first and last time that each buffer is touched, and return the time after `items`."""
    for item in items:
        start = time = time + 1
        touched = [item.operand.source, item.counter] if isinstance(item, Control) else [*item.touched, item.scratch]
        for buffer in touched:
            if isinstance(buffer, Buffer) and buffer.slot is None and buffer in stored:
                lifetimes.setdefault(buffer, [time, time])[1] = time
        if isinstance(item, Control):
            for body in item.bodies:
                time = _mark(body, stored, lifetimes, time)
            if item.op == "loop":  # the next iteration needs again whatever came in from outside
                for life in lifetimes.values():
                    if life[0] <= start <= life[1]:
                        life[1] = time
    return time


def _place(lifetimes: dict[Buffer, list[int]]) -> int:
    """In order of birth, take the space of that size that was freed last, which is likeliest to be in cache."""
    live: list[tuple[int, int, int]] = []  # a heap of (last use, size, offset)
    free: dict[int, list[int]] = {}  # offsets, by size
    total = 0
    for buffer, (first, last) in lifetimes.items():
        while live and live[0][0] < first:
            _, size, offset = heapq.heappop(live)
            free.setdefault(size, []).append(offset)
        size = buffer.size * buffer.dtype.itemsize
        boundary = ALIGNMENT if size > 8 else 8
        size += -size % boundary
        # A larger space is taken whole, so that it serves its own size again afterwards.
        if fitting := [room for room, offsets in free.items() if offsets and size <= room <= 16 * size]:
            size = min(fitting)
            buffer.offset = free[size].pop()
        else:
            buffer.offset = total + -total % boundary
            total = buffer.offset + size
        heapq.heappush(live, (last, size, buffer.offset))
    return total + -total % ALIGNMENT


def _pack(lifetimes: dict[Buffer, list[int]]) -> int:
    """First fit, largest first: a device has little memory and no cache, and this leaves the fewest gaps."""
    placed: list[tuple[int, int, int, int]] = []  # start, end, first use, last use
    for buffer, (first, last) in sorted(lifetimes.items(), key=lambda entry: -entry[0].size):
        size, buffer.offset = buffer.size * buffer.dtype.itemsize, 0
        for start, end, *_ in sorted(other for other in placed if other[2] <= last and first <= other[3]):
            if buffer.offset + size <= start:
                break
            buffer.offset = max(buffer.offset, end)
        placed.append((buffer.offset, buffer.offset + size, first, last))
    return max(end for _, end, *_ in placed)

"""Writes each region's schedule as the words that the worker threads read."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import numpy as np

from pocketautograd.compiler.records import NO_FAILURE, SAVING, Entry, Plan
from pocketautograd.compiler.runtime.schedule import Holders, Part, Schedule, lay_out, schedule
from pocketautograd.compiler.runtime.team import workers
from pocketautograd.compiler.tasks import ARITIES, Regions, Task
from pocketautograd.dtypes import INT64, Array
from pocketautograd.memory import address, aligned_zeros

if TYPE_CHECKING:
    from pocketautograd.compiler.backends.native import Code

ALLOWANCE = 0.002  # seconds that a trial of the threads may lose

_ZERO = aligned_zeros((1,), INT64)  # what a plain number is added to


class Plans:
    """For the pointer table at `table` and up to `threads`, each region's plan, or None where one thread is as good."""

    def __init__(self, code: Code, table: int, threads: int) -> None:
        self._code, self._table, self._zero = code, table, address(_ZERO)
        self._memories, regions = Regions.of(*json.loads(code.tasks))
        holders: Holders = {}
        found: list[Schedule | None] = []
        for tasks in regions:
            found.append(latest := schedule(tasks, threads, holders))
            holders = latest.holders if latest else holders
        layouts = [lay_out(tasks, self._memories, x) if x else ({}, 0) for tasks, x in zip(regions, found, strict=True)]
        self._arena = aligned_zeros((max(size for _, size in layouts),), np.dtype(np.uint8))
        self.words = [
            x and self._plan(tasks, x, offsets) for tasks, x, (offsets, _) in zip(regions, found, layouts, strict=True)
        ]

    def _plan(self, tasks: list[Task], found: Schedule, offsets: dict[tuple[int, int], int]) -> Array:
        whole = [Part(number, 0, 0, task.extent, 0, 0) for number, task in enumerate(tasks)]
        places, size = {}, Plan.firsts + found.width
        for part in (*whole, *found.parts):
            places[part], size = size, size + Entry.arguments + 2 * (_arity(tasks[part.number]) + len(part.waits))
        plan, rate = aligned_zeros((size,), INT64), workers().ticks_per_second
        words, start = [0] * size, address(plan)
        header = {Plan.run: workers().run, Plan.failure: NO_FAILURE, Plan.width: found.width, Plan.size: size}
        header |= {Plan.allowance: int(ALLOWANCE * rate), Plan.usual: 2**62}
        header[Plan.credit] = -header[Plan.allowance] // SAVING  # it is slow at first, so time it alone for that long
        for field, value in header.items():
            words[field] = value
        for first, parts, moved in ((Plan.alone, whole, {}), (Plan.together, found.parts, offsets)):
            following, own = 0, [0] * found.width
            for part in reversed(parts):
                task, order = tasks[part.number], part.number << 32
                function = workers().check if task.error else self._code.address(task.kernel)
                entry = [function, order, following, own[part.seat], part.awaited, _arity(task), len(part.waits)]
                entry += self._arguments(task, part, moved)
                numbers = [start, order + task.error] if task.error else [part.begin, part.end]
                for number in numbers + [0] * (_arity(task) - len(task.uses) - 2):
                    entry += self._zero, number
                for other in part.waits:
                    entry += other.seat, places[other]
                following = own[part.seat] = places[part]
                words[following : following + len(entry)] = entry
            words[first], words[Plan.firsts : Plan.firsts + found.width] = following, own
        plan[:] = words
        return plan

    def _arguments(self, task: Task, part: Part, moved: dict[tuple[int, int], int]) -> list[int]:
        words, arena = list[int](), address(self._arena)
        for i, use in enumerate(task.uses):
            memory, offset = self._memories[use.memory], moved.get((use.memory, part.seat if i == task.scratch else -1))
            words += (self._table + 8 * memory.slot, memory.offset) if offset is None else (self._zero, arena + offset)
        return words


def _arity(task: Task) -> int:
    return next(arity for arity in ARITIES if arity >= len(task.uses) + 2)

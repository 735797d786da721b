"""Finds the stretches of a lowered program that are worth several threads, and what each call in them waits for."""

import itertools
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from pocketautograd.compiler.codegen.cost import cycles
from pocketautograd.compiler.codegen.loops import Call, Lowered
from pocketautograd.compiler.passes.steps import Buffer, Control, walk
from pocketautograd.compiler.target import Target
from pocketautograd.compiler.tasks import ARITIES, Memory, Regions, Task, Use

LEAST_CYCLES = 10_000  # in a region: below this, handing it out costs more than it saves


class Region(NamedTuple):
    """Calls and checks that the scheduler may run in its own way, as the `number`th of the program."""

    number: int
    items: list[Call | Control]


def find_regions(program: Lowered, target: Target, arena_slot: int) -> tuple[Lowered, Regions]:
    """`program` with its long stretches wrapped in `Region`s, and their tasks."""
    finder = _Finder(program, target, arena_slot)
    return replace(program, body=finder.wrapped(program.body)), finder.regions


def _buffers(item: Call | Control) -> list[Any]:
    return item.buffers if isinstance(item, Call) else [item.operand.source, item.counter]


def _is_task(item: Call | Control) -> bool:
    if isinstance(item, Call):
        return len(item.buffers) + 2 <= ARITIES[-1]
    return item.op == "fail" and isinstance(item.operand.source, Buffer) and not item.operand.offset


class _Finder:
    def __init__(self, program: Lowered, target: Target, arena_slot: int) -> None:
        self.cycles = {kernel.name: cycles(kernel, target) for kernel in program.kernels}
        self.touches = Counter(buffer for item in walk(program.body) for buffer in _buffers(item))
        self.regions, self.numbers, self.arena_slot = Regions([], []), dict[Buffer, int](), arena_slot

    def wrapped(self, items: list[Any]) -> list[Any]:
        found: list[Any] = []
        for straight, group in itertools.groupby(items, _is_task):
            run = list(group)
            if not straight:
                found += [x if isinstance(x, Call) else replace(x, bodies=(*map(self.wrapped, x.bodies),)) for x in run]
            elif sum(self.cycles[item.kernel.name] for item in run if isinstance(item, Call)) < LEAST_CYCLES:
                found += run
            else:
                found.append(Region(len(self.regions.tasks), run))
                self.regions.tasks.append(self.tasks(run))
        return found

    def tasks(self, items: list[Call | Control]) -> list[Task]:
        memories = self.regions.memories
        for buffer, count in Counter(buffer for item in items for buffer in _buffers(item)).items():
            if buffer is not None and buffer not in self.numbers:
                self.numbers[buffer], size = len(memories), buffer.size * buffer.dtype.itemsize
                if buffer.slot is None:
                    memories.append(Memory(self.arena_slot, buffer.offset, size, count == self.touches[buffer]))
                else:
                    memories.append(Memory(buffer.slot, 0, size, False))
        tasks = list(map(self.task, items))
        lasting = {x.memory for task in tasks for x in task.uses if not memories[x.memory].local}
        arena = [(i, memories[i]) for i in lasting if memories[i].slot == self.arena_slot]
        # The memory plan has given some of them the same place.
        aliases = {
            i: [j for j, b in arena if a.offset < b.offset + b.size and b.offset < a.offset + a.size] for i, a in arena
        }
        writer: dict[int, int] = {}
        readers: dict[int, list[int]] = {}
        checks: list[int] = []
        for number, (item, task) in enumerate(zip(items, tasks, strict=True)):
            after = set[int]()
            for use in task.uses:
                for memory in aliases.get(use.memory) or [use.memory]:
                    after.update([writer[memory]] if memory in writer else [])
                    after.update(readers.get(memory, ()) if use.written else ())
            for use in task.uses:
                if use.written:
                    writer[use.memory], readers[use.memory] = number, []
                else:
                    readers.setdefault(use.memory, []).append(number)
            if isinstance(item, Control):
                checks.append(number)
            elif item.kernel.indexed or any(
                x.written and memories[x.memory].slot != self.arena_slot for x in task.uses
            ):
                after.update(checks)  # all else is harmless after a failure
            task.after.extend(sorted(after))
        return tasks

    def task(self, item: Call | Control) -> Task:
        if isinstance(item, Control):
            return Task("", 10, [Use(self.numbers[_buffers(item)[0]], False, 1)], [], error=item.error)
        kernel, estimate = item.kernel, self.cycles[item.kernel.name]
        uses = [
            Use(self.numbers[x], i in kernel.written, min(x.size, kernel.positions) * x.dtype.itemsize)
            for i, x in enumerate(item.buffers)
        ]
        return Task(kernel.name, estimate, uses, [], kernel.extent, kernel.grain, kernel.scratch)

"""Deals a region's tasks out to threads, by HEFT (Topcuoglu et al., 2002), and lays out the memory that they use.

Each element of a result is computed by one thread, with the code that one thread alone would run. So the schedule
decides only how long it all takes.
"""

import bisect
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from pocketautograd.compiler.tasks import Memory, Task
from pocketautograd.memory import ALIGNMENT

LATENCY = 500  # cycles until another core sees that a task is done
TRANSFER = 0.1  # cycles for each byte that comes from another core's cache
LEAST_SHARE = 4000  # cycles of a region for each thread
LEAST_PART = 1500  # cycles of a divided task for each thread
LEAST_GAIN = 1.15  # that more threads must promise

type Holders = dict[int, dict[int, float]]  # by memory and seat, the share of it in that seat's cache


@dataclass(eq=False)
class Part:
    """Task `number` from `begin` to `end` of its loop, for the thread in `seat`."""

    number: int
    seat: int
    begin: int
    end: int
    start: float
    finish: float
    waits: list[Part] = field(default_factory=list)  # on other seats
    awaited: bool = False
    follows: list[float] = field(default_factory=list)  # for each seat, the latest start that is known to be done


class Schedule(NamedTuple):
    """`parts` are in an order that one thread could run them in."""

    width: int
    parts: list[Part]
    cycles: float
    holders: Holders


def schedule(tasks: list[Task], threads: int, holders: Holders) -> Schedule | None:
    """The schedule for as many of `threads` as help, if any do. `holders` are as the regions before left them."""
    total = sum(task.cycles for task in tasks)
    width, best = min(threads, total // LEAST_SHARE), None
    while width > 1:
        trial = min(
            (_Dealer(tasks, width, holders).deal(x) for x in (1, 1.2, math.inf)), key=lambda found: found.cycles
        )
        if best is not None and trial.cycles > best.cycles * LEAST_GAIN:
            break
        best, width = trial, (width + 1) // 2
    if best is None or best.cycles * LEAST_GAIN > total:
        return None
    _synchronise(tasks, best)
    return best


class _Dealer:
    def __init__(self, tasks: list[Task], width: int, holders: Holders) -> None:
        self.tasks, self.width, self.holders = tasks, width, dict(holders)
        self.parts: list[list[Part]] = [[] for _ in tasks]
        self.busy: list[list[tuple[float, float]]] = [[] for _ in range(width)]

    def deal(self, eagerness: float) -> Schedule:
        """At an `eagerness` of 1, a task is divided only as far as the other work leaves threads idle."""
        tasks, ahead = self.tasks, [0.0] * len(self.tasks)  # the longest chain that starts with each task
        for number, task in reversed(list(enumerate(tasks))):
            ahead[number] += task.cycles
            for earlier in task.after:
                ahead[earlier] = max(ahead[earlier], ahead[number])
        left = sum(task.cycles for task in tasks)
        for number in sorted(range(len(tasks)), key=lambda number: -ahead[number]):
            task = tasks[number]
            most = min(self.width, math.ceil(task.extent / task.grain), task.cycles // LEAST_PART)
            count = int(min(most, eagerness * self.width * ahead[number] / left + 0.9))
            options = [[self.whole(number, seat)] for seat in range(self.width)]
            options += [self.divided(number, count)] if count > 1 else []
            self.commit(min(options, key=lambda parts: max(part.finish for part in parts)))
            left -= task.cycles
        parts = sorted((part for parts in self.parts for part in parts), key=lambda part: part.start)
        return Schedule(self.width, parts, max(part.finish for part in parts) + LATENCY, self.holders)

    def ready(self, task: Task, seat: int) -> float:
        ends = [x.finish + LATENCY * (x.seat != seat) for earlier in task.after for x in self.parts[earlier]]
        return max(ends, default=LATENCY * (seat > 0))

    def fetching(self, task: Task, seat: int, share: float) -> float:
        """The cycles for `seat` to get that `share` of the task's data from the other caches."""
        held = self.holders
        return TRANSFER * sum(
            use.traffic * max(share - held[use.memory].get(seat, 0), 0) for use in task.uses if use.memory in held
        )

    def whole(self, number: int, seat: int) -> Part:
        task, busy = self.tasks[number], self.busy[seat]
        start, length = self.ready(task, seat), task.cycles + self.fetching(task, seat, 1)
        for first, last in busy[max(bisect.bisect(busy, (start, math.inf)) - 1, 0) :]:  # the first gap that is enough
            if start + length <= first:
                break
            start = max(start, last)
        return Part(number, seat, 0, task.extent, start, start + length)

    def divided(self, number: int, count: int) -> list[Part]:
        """Parts for the `count` seats that are free first, so sized that they end together."""
        task, starts = self.tasks[number], {}
        for seat, busy in enumerate(self.busy):
            starts[seat] = max(self.ready(task, seat), busy[-1][1] if busy else 0)
        seats = sorted(starts, key=starts.__getitem__)[:count]
        while (level := (task.cycles + sum(starts[seat] for seat in seats)) / len(seats)) <= starts[seats[-1]]:
            seats.pop()
        parts, done, begin = [], 0.0, 0
        for seat in sorted(seats):
            done += (level - starts[seat]) / task.cycles
            end = task.extent if seat == max(seats) else round(done * task.extent / task.grain) * task.grain
            if share := ((end := min(end, task.extent)) - begin) / task.extent:
                # What every part reads, such as a product's other operand, comes on top of its share.
                length = task.cycles * share + self.fetching(task, seat, min(1.5 * share, 1))
                parts.append(Part(number, seat, begin, end, starts[seat], starts[seat] + length))
            begin = end
        return parts

    def commit(self, parts: list[Part]) -> None:
        task = self.tasks[parts[0].number]
        self.parts[parts[0].number] = parts
        shares = {part.seat: (part.end - part.begin) / task.extent if task.extent else 1.0 for part in parts}
        for part in parts:
            bisect.insort(self.busy[part.seat], (part.start, part.finish))
        for use in task.uses:
            before = {} if use.written else self.holders.get(use.memory, {})
            self.holders[use.memory] = before | {seat: max(x, before.get(seat, 0)) for seat, x in shares.items()}


def _synchronise(tasks: list[Task], found: Schedule) -> None:
    """Give each part the waits that its seat's earlier ones don't imply."""
    known = [[-1.0] * found.width for _ in range(found.width)]
    done: list[list[Part]] = [[] for _ in tasks]
    for part in found.parts:
        follows = known[part.seat]
        for other in sorted((x for earlier in tasks[part.number].after for x in done[earlier]), key=lambda x: -x.start):
            if follows[other.seat] < other.start:
                part.waits.append(other)
                other.awaited, follows = True, list(map(max, follows, other.follows, strict=True))
                follows[other.seat] = other.start
        part.follows, known[part.seat] = follows, [*follows]
        known[part.seat][part.seat] = part.start
        done[part.number].append(part)


def lay_out(tasks: list[Task], memories: list[Memory], found: Schedule) -> tuple[dict[tuple[int, int], int], int]:
    """The offset of each local memory, by its number and -1 or, for scratch, its seat; and the bytes of them all.

    A place is used again only by the seats that wrote it, and only where that adds no wait.
    """
    users: dict[tuple[int, int], list[Part]] = {}
    for part in found.parts:
        task = tasks[part.number]
        for i, use in enumerate(task.uses):
            if memories[use.memory].local:
                users.setdefault((use.memory, part.seat if i == task.scratch else -1), []).append(part)
    places: dict[tuple[int, ...], list[tuple[int, list[Part]]]] = {}
    offsets, total = {}, 0
    for key, parts in users.items():
        size, writers = memories[key[0]].size, [part for part in parts if part.number == parts[0].number]
        alike = places.setdefault((size := size + -size % ALIGNMENT, *sorted(part.seat for part in writers)), [])
        for i in reversed(range(len(alike))):
            if all(writer.follows[old.seat] >= old.start for writer in writers for old in alike[i][1]):
                offsets[key] = alike.pop(i)[0]
                break
        else:
            offsets[key], total = total, total + size
        alike.append((offsets[key], parts))
    return offsets, total

"""Builds the native code by which threads follow a plan. It computes nothing itself, and is the same for every program.

Threads and locks are CPython's own, which need no GIL and exist on every system.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

from llvmlite import ir

from pocketautograd.compiler.records import NO_FAILURE, SAVING, Entry, Plan, Seat
from pocketautograd.compiler.tasks import ARITIES

TIMINGS, RETIMING = 3, 512  # a region is timed alone so many times: at first, and after every so many runs with threads
MARGIN = 12  # threads must save one part in so many, since the code around them then finds its data elsewhere
LIMIT = 10  # allowances, of credit or debt

_WORD = ir.IntType(64)


def _word(x: Any) -> Any:
    return x if isinstance(x, ir.Value) else _WORD(int(x))


class _Writer:
    """Functions of 64-bit words, in which an address is a word too."""

    def __init__(self, triple: str) -> None:
        self.module, self.x86 = ir.Module(), triple.startswith("x86")
        self.code: Any = None

    def define(self, body: Callable[..., Any]) -> Callable[..., Any]:
        kind = ir.FunctionType(_WORD, [_WORD] * len(signature(body).parameters))
        function = ir.Function(self.module, kind, body.__name__)
        self.code = ir.IRBuilder(function.append_basic_block())
        self.code.ret(_word(body(*function.args) or 0))
        return lambda *args: self.code.call(function, list(map(_word, args)))

    def call(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.code.call(self.module.globals.get(name) or ir.Function(self.module, kind, name), args)

    def op(self, name: str, a: Any, b: Any) -> Any:
        return getattr(self.code, name)(_word(a), _word(b))

    def test(self, a: Any, relation: str, b: Any) -> Any:
        return self.code.icmp_signed(relation, _word(a), _word(b))

    def at(self, record: Any, words: Any) -> Any:
        return self.op("add", record, self.op("shl", words, 3))

    def pointer(self, record: Any, field: Any) -> Any:
        return self.code.inttoptr(self.at(record, field), _WORD.as_pointer())

    def get(self, record: Any, field: Any = 0, order: str = "acquire") -> Any:
        return self.code.load_atomic(self.pointer(record, field), order, 8)

    def set(self, record: Any, field: Any, value: Any) -> None:
        self.code.store_atomic(_word(value), self.pointer(record, field), "release", 8)

    def add(self, record: Any, field: Any, amount: Any) -> Any:
        """For a word that only this thread writes."""
        self.set(record, field, total := self.op("add", self.get(record, field), amount))
        return total

    def exchange(self, op: str, record: Any, field: Any, value: Any) -> Any:
        return self.code.atomic_rmw(op, self.pointer(record, field), _word(value), "seq_cst")

    def clock(self) -> Any:
        return self.call("llvm.readcyclecounter", _WORD)

    def pause(self) -> None:
        if self.x86:
            self.call("llvm.x86.sse2.pause", ir.VoidType())
        else:
            self.call("llvm.aarch64.hint", ir.VoidType(), ir.IntType(32)(1))

    def when(self, a: Any, relation: str = "!=", b: Any = 0) -> Any:
        return self.code.if_then(self.test(a, relation, b))

    def leave(self, a: Any, relation: str, b: Any, result: Any = 0) -> None:
        with self.when(a, relation, b):
            self.code.ret(_word(result))

    @contextmanager
    def loop(self, first: Any, going: Callable[[Any], Any], step: Callable[[Any], Any]) -> Iterator[Any]:
        code, before = self.code, self.code.block
        head, body, done = (code.append_basic_block() for _ in range(3))
        code.branch(head)
        code.position_at_end(head)
        (value := code.phi(_WORD)).add_incoming(_word(first), before)
        code.cbranch(going(value), body, done)
        code.position_at_end(body)
        yield value
        value.add_incoming(step(value), code.block)
        code.branch(head)
        code.position_at_end(done)

    def count(self, first: Any, stop: Any) -> Any:
        return self.loop(first, lambda i: self.test(i, "<", stop), lambda i: self.op("add", i, 1))

    def forever(self) -> Any:
        return self.loop(0, lambda _: ir.IntType(1)(1), lambda x: x)

    def entries(self, plan: Any, first: Any, link: Entry) -> Any:
        return self.loop(first, lambda at: self.test(at, "!=", 0), lambda at: self.get(self.at(plan, at), link))

    def seat(self, team: Any, number: Any) -> Any:
        return self.at(team, self.op("mul", number, Seat.size))


def _waiting(w: _Writer) -> tuple[Callable[..., Any], ...]:
    @w.define
    def spin(seat: Any, counter: Any, count: Any, patience: Any) -> Any:
        """Whether the counter reached `count` within `patience` ticks.

        It soon yields, in case the thread that it waits for is on the same core. The system then sees two that are
        ready to run and parts them, which it wouldn't if they slept by turns.
        """
        w.leave(w.get(counter), ">=", count, 1)
        began, brief = w.clock(), w.op("udiv", w.get(seat, Seat.patience), 8)

        def since(_: Any) -> Any:
            return w.op("sub", w.clock(), began)

        with w.loop(0, lambda ticks: w.code.icmp_unsigned("<", ticks, patience), since) as ticks:
            w.leave(w.get(counter), ">=", count, 1)
            w.pause()
            with w.when(ticks, ">", brief):
                w.call("sched_yield", ir.IntType(32))

    @w.define
    def await_order(seat: Any) -> None:
        orders, count = w.at(seat, Seat.orders), w.add(seat, Seat.seen, 1)
        with w.forever():
            w.leave(spin(seat, orders, count, w.get(seat, Seat.patience)), "!=", 0)
            w.set(seat, Seat.awake, 0)
            w.exchange("xchg", seat, Seat.asleep, 1)
            with w.when(w.get(orders, 0, "seq_cst"), ">=", count), w.when(w.exchange("xchg", seat, Seat.asleep, 0)):
                w.set(seat, Seat.awake, 1)
                w.code.ret(_word(0))
            w.call("PyThread_acquire_lock", ir.IntType(32), w.get(seat, Seat.lock), ir.IntType(32)(1))
            w.set(seat, Seat.awake, 1)

    @w.define
    def wake(seat: Any) -> None:
        with w.when(w.get(seat, Seat.asleep, "seq_cst")), w.when(w.exchange("xchg", seat, Seat.asleep, 0)):
            w.call("PyThread_release_lock", ir.VoidType(), w.get(seat, Seat.lock))

    @w.define
    def order(seat: Any) -> None:
        w.exchange("add", seat, Seat.orders, 1)
        wake(seat)

    return lambda seat, other, count: spin(seat, w.at(other, Seat.done), count, -1), await_order, wake, order


def _work(w: _Writer, wait: Any) -> tuple[Callable[..., Any], ...]:
    @w.define
    def check(wrong: Any, plan: Any, failure: Any) -> None:
        with w.when(w.code.zext(w.code.load(w.code.inttoptr(wrong, ir.IntType(8).as_pointer())), _WORD)):
            w.exchange("min", plan, Plan.failure, failure)

    @w.define
    def perform(plan: Any, at: Any) -> None:
        entry = w.at(plan, at)
        w.leave(w.get(entry, Entry.order), ">", w.get(plan, Plan.failure))
        for arity in ARITIES:  # in the C convention, a function ignores the arguments beyond its own
            with w.when(w.get(entry, Entry.arity), "==", arity):
                fields = range(Entry.arguments, Entry.arguments + 2 * arity, 2)
                arguments = [w.op("add", w.get(w.get(entry, x)), w.get(entry, x + 1)) for x in fields]
                kind = ir.FunctionType(ir.VoidType(), [_WORD] * arity).as_pointer()
                w.code.call(w.code.inttoptr(w.get(entry, Entry.function), kind), arguments)

    @w.define
    def work(seat: Any, plan: Any, start: Any, base: Any) -> None:
        """Do a seat's parts, but for those before `start`, which the caller has done alone."""
        team, first = w.get(seat, Seat.team), w.get(w.at(plan, Plan.firsts), w.get(seat, Seat.number))
        with w.entries(plan, first, Entry.own) as at, w.when(at, ">=", start):
            entry = w.at(plan, at)
            waits = w.at(w.at(entry, Entry.arguments), w.op("shl", w.get(entry, Entry.arity), 1))
            with w.count(0, w.get(entry, Entry.waits)) as i:
                pair = w.at(waits, w.op("shl", i, 1))
                with w.when(other := w.get(pair, 1), ">=", start):
                    wait(seat, w.seat(team, w.get(pair)), w.op("add", base, other))
            perform(plan, at)
            with w.when(w.get(entry, Entry.awaited)):
                w.set(seat, Seat.done, w.op("add", base, at))

    return perform, work


def _helpers(w: _Writer, await_order: Any, order: Any, work: Any) -> Callable[..., Any]:
    @w.define
    def dismiss(seat: Any) -> None:
        w.add(seat, Seat.dismissals, 1)
        order(seat)

    @w.define
    def serve(seat: Any) -> None:
        """Sit down, and follow orders until dismissed."""
        w.set(seat, Seat.awake, 1)
        sitting = w.add(seat, Seat.sittings, 1)
        with w.forever():
            await_order(seat)
            w.leave(w.get(seat, Seat.dismissals), ">=", sitting)
            plan, base, job = w.get(seat, Seat.plan), w.get(seat, Seat.base), w.get(seat, Seat.job)
            with w.code.if_else(w.test(job, "!=", 0)) as (whole, share):
                with whole:
                    function = w.code.inttoptr(job, ir.FunctionType(ir.IntType(32), [_WORD]).as_pointer())
                    w.set(seat, Seat.result, w.code.zext(w.code.call(function, [plan]), _WORD))
                    dismiss(w.get(seat, Seat.guest))
                with share:
                    work(seat, plan, w.get(seat, Seat.start), base)
                    w.set(seat, Seat.done, w.op("add", base, w.get(plan, Plan.size)))

    @w.define
    def live(seat: Any) -> None:
        serve(seat)
        w.set(seat, Seat.running, 0)

    @w.define
    def spawn(seat: Any) -> Any:
        """Start the seat's thread, unless that has been tried. Returns whether it has one."""
        with w.when(w.get(seat, Seat.spawned), "==", 0):
            w.set(seat, Seat.spawned, 1)
            w.set(seat, Seat.running, 1)
            started = w.call("PyThread_start_new_thread", ir.IntType(32), w.module.globals["live"], seat)
            with w.when(w.code.sext(started, _WORD), "==", -1):
                w.set(seat, Seat.running, 0)
        return w.get(seat, Seat.running)

    @w.define
    def launch(seat: Any) -> Any:
        """Have the seat's thread do its job. Returns whether there is such a thread."""
        w.leave(spawn(seat), "==", 0)
        order(seat)
        return 1

    @w.define
    def attend(seat: Any) -> None:
        """Serve as the guest of the job that `seat` was last sent on, unless that has been seen to its end."""
        guest = w.get(seat, Seat.guest)
        with w.when(w.get(guest, Seat.sittings), "<", w.get(seat, Seat.orders)):
            serve(guest)

    return spawn


def _leader(w: _Writer, spawn: Any, wake: Any, order: Any, wait: Any, perform: Any, work: Any) -> None:
    @w.define
    def wake_team(team: Any, width: Any) -> Any:
        """Start or wake the threads that aren't ready for an order, and return how many those are."""
        missing = w.code.alloca(_WORD)
        w.leave(w.clock(), "<", w.get(team, Seat.opening), 1)
        w.code.store(_word(0), missing)
        with w.count(1, width) as number:
            seat = w.seat(team, number)
            spawn(seat)
            there = w.op("sub", w.get(seat, Seat.sittings), w.get(seat, Seat.dismissals))
            with w.when(w.op("mul", there, w.get(seat, Seat.awake)), "<=", 0):
                wake(seat)
                w.code.store(w.op("add", w.code.load(missing), 1), missing)
        return w.code.load(missing)

    @w.define
    def together(team: Any, plan: Any) -> None:
        """Never waits for a thread to turn up: until all have, it does their parts too."""
        width, size = w.get(plan, Plan.width), w.get(plan, Plan.size)
        with w.entries(plan, w.get(plan, Plan.together), Entry.following) as at:
            with w.when(wake_team(team, width), "==", 0):
                end = w.add(team, Seat.seen, size)
                base = w.op("sub", end, size)
                with w.count(1, width) as number:
                    seat = w.seat(team, number)
                    for field, value in ((Seat.plan, plan), (Seat.start, at), (Seat.base, base)):
                        w.set(seat, field, value)
                    order(seat)
                work(team, plan, at, base)
                with w.count(1, width) as number:
                    wait(team, w.seat(team, number), end)
                w.add(plan, Plan.shared, 1)
                w.code.ret(_word(0))
            perform(plan, at)

    @w.define
    def run(team: Any, plan: Any) -> Any:
        """Run a region with threads for as long as they save time, and else alone. Returns an error code or 0."""
        began, usual, credit = w.clock(), w.get(plan, Plan.usual), w.get(plan, Plan.credit)
        timed = w.test(w.get(plan, Plan.timings), ">=", TIMINGS)

        def trial(usual: Any) -> Any:
            return w.op("add", w.get(plan, Plan.allowance), w.op("lshr", usual, 2))

        with w.code.if_else(w.op("and_", timed, w.test(credit, ">", 0))) as (helped, alone):
            with helped:
                together(team, plan)
                allowance = trial(usual)
                saved = w.op("sub", w.op("sub", usual, w.op("udiv", usual, MARGIN)), w.op("sub", w.clock(), began))
                with w.when(w.add(plan, Plan.credit, saved), "<=", 0):
                    w.add(plan, Plan.credit, w.code.neg(allowance))
                w.exchange("min", plan, Plan.credit, w.op("mul", allowance, LIMIT))
                w.exchange("max", plan, Plan.credit, w.op("mul", allowance, -LIMIT))
                with w.when(w.op("urem", w.add(plan, Plan.trials, 1), RETIMING), "==", 0):
                    w.set(plan, Plan.timings, 0)
            with alone:
                with w.entries(plan, w.get(plan, Plan.alone), Entry.following) as at:
                    perform(plan, at)
                # It falls at once and rises slowly, so that an interruption doesn't flatter the threads.
                ticks, most = w.op("sub", w.clock(), began), w.op("add", w.op("add", usual, 1), w.op("lshr", usual, 6))
                w.set(plan, Plan.usual, usual := w.code.select(w.code.icmp_unsigned("<", ticks, most), ticks, most))
                w.add(plan, Plan.timings, 1)
                earned = w.op("add", w.op("udiv", usual, SAVING), 1)
                with w.when(credit, "<=", 0), w.when(w.add(plan, Plan.credit, earned), ">", 0):
                    w.set(plan, Plan.credit, trial(usual))
        w.leave(failure := w.get(plan, Plan.failure), "==", NO_FAILURE)
        w.set(plan, Plan.failure, NO_FAILURE)
        return w.op("and_", failure, 2**32 - 1)


def print_workers(triple: str) -> str:
    """A module that defines `run(team, plan)`, `check`, `clock()`, and `launch`, `attend` and `dismiss` of a seat."""
    w = _Writer(triple)
    wait, await_order, wake, order = _waiting(w)
    perform, work = _work(w, wait)
    _leader(w, _helpers(w, await_order, order, work), wake, order, wait, perform, work)
    w.define(w.clock)
    return str(w.module)

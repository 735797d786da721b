"""The records that Python and the worker threads share. Each field is the number of a 64-bit word in its record."""

from enum import IntEnum, auto

LINE = 16  # words that processors fetch together, so that what different threads write must lie this far apart
MOST_THREADS = 64
NO_FAILURE = 2**63 - 1
SAVING = 64  # of a region's time alone, one part in so many may be lost on the next trial of the threads


class Seat(IntEnum):
    """One thread's. A team is an array of them, and the caller's is the first."""

    orders = 0  # so far
    asleep = auto()  # whoever clears this must release `lock`
    plan = auto()  # the latest order: to do its parts of `plan` from `start` on, and count them from `base`
    start = auto()
    base = auto()
    awake = auto()
    sittings = auto()  # a thread is there while this exceeds `dismissals`
    dismissals = auto()
    spawned = auto()  # whether it has or had a thread
    running = auto()
    job = auto()  # or else its orders are to call this function with `plan`, and then to dismiss the seat `guest`
    guest = auto()
    result = auto()
    done = LINE  # `base` plus its latest entry that another seat waits for
    number = 2 * LINE
    team = auto()
    lock = auto()  # held, so that taking it sleeps
    patience = auto()  # ticks to spin before it sleeps
    seen = 3 * LINE  # orders; or in the first seat, the next `base`
    opening = auto()  # in the first seat, the tick from which threads may be started
    size = 4 * LINE


class Plan(IntEnum):
    """A region's schedule. Its entries follow it, and are named by their distance from it in words; 0 is none."""

    run = 0
    failure = auto()  # the least `Entry.order` plus error code of a failed check
    width = auto()
    size = auto()
    alone = auto()  # the first entry of the whole tasks in program order
    together = auto()  # the first entry of all parts
    allowance = auto()  # ticks that a trial of the threads may lose, besides a quarter of `usual`
    credit = LINE  # ticks that the threads have saved; they are used while it is positive
    usual = auto()  # ticks that it takes alone
    timings = auto()
    trials = auto()  # of the threads
    shared = auto()  # how often others have taken part
    firsts = 2 * LINE  # each seat's first entry


class Entry(IntEnum):
    """A call. Each argument is two words, an address and what to add to the word there; each wait, a seat and entry."""

    function = 0
    order = auto()  # its place in the program, times 2**32
    following = auto()
    own = auto()  # the next entry of the same seat
    awaited = auto()
    arity = auto()
    waits = auto()
    arguments = auto()

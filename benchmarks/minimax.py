"""Fixed opponents for Connect Four and tic-tac-toe, which no agent meets in training."""

from functools import cache

import numpy as np

# A bitboard has 7 bits for each column, from the bottom up; the last stays empty.
BITS = (1 << (7 * np.arange(7) + np.arange(5, -1, -1)[:, None])).astype(np.int64)
BOTTOMS, COLUMNS = BITS[-1][:, None], BITS.sum(axis=0)[:, None]
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def connect4(depth, seed=0):
    """Looks `depth` plies ahead, its own move included. It knows only wins and losses, and breaks ties at random."""
    rng = np.random.default_rng(seed)

    def play(obs, mask):
        own, other = (np.array([BITS[obs[..., plane] > 0].sum()]) for plane in (0, 1))
        values = _move_values(own, other, depth)[:, 0]
        return int(rng.choice(np.flatnonzero(values == values.max())))

    return play


def _move_values(own, other, depth):
    """[7, n] for n positions: 1, 0 or -1, and -2 for a full column."""
    stone = ((own | other) + BOTTOMS) & COLUMNS
    after, won = own | stone, np.zeros(stone.shape, bool)
    for step in (1, 6, 7, 8):
        pairs = after & (after >> step)
        won |= pairs & (pairs >> 2 * step) != 0
    values = np.where(stone == 0, -2, won).astype(np.int8)
    if depth > 1:
        open_ = values == 0
        reply = _move_values(np.broadcast_to(other, after.shape)[open_], after[open_], depth - 1).max(axis=0)
        values[open_] = np.where(reply == -2, 0, -reply)
    return values


@cache
def perfect_moves(own, other):
    """The value of a tic-tac-toe position for the mover, and the moves that keep it. Both are frozensets of cells."""
    if any(other.issuperset(line) for line in LINES):
        return -1, ()
    values = {cell: -perfect_moves(other, own | {cell})[0] for cell in set(range(9)) - own - other}
    best = max(values.values(), default=0)
    return best, tuple(cell for cell, value in values.items() if value == best)

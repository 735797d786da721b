"""Put into words what the opponent's network has picked up."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pocketdemos.duel.opponent import STRIKES_REMEMBERED
from pocketdemos.duel.rules import LINES, following
from pocketrl.agent import Agent

SITUATIONS = np.array(list(product(range(3), repeat=4)))
FEWEST_STRIKES = 25  # before it claims anything
CONVINCED = 0.6  # the chance from which a tendency counts as a habit
SIGMAS = 3.5  # how far above luck, given the strikes that bear on it, a habit must be


class Habits(NamedTuple):
    """`after[i, j]` is the expected chance of strike j after strike i. `notes` has the clearest habits first."""

    after: np.ndarray
    notes: list[tuple[str, float]]


def chances(scores: np.ndarray) -> np.ndarray:
    """Q-values [..., 3] as the chances of each strike."""
    positive = np.maximum(scores, 0.01)
    return np.asarray(positive / positive.sum(-1, keepdims=True))


def read_habits(agent: Agent) -> Habits:
    """Ask the network about every situation, and weigh each by how often the player that it imagines gets there."""
    expected = chances(agent.batch_scores(SITUATIONS))
    weights = _visits(expected)
    last = SITUATIONS[:, 2]
    after = np.array([np.average(expected, 0, weights * (last == line)) for line in range(3)])
    if agent.steps < FEWEST_STRIKES * len(LINES):
        return Habits(after, [])

    strikes = min(agent.steps // len(LINES), STRIKES_REMEMBERED)
    habits = []
    for text, where, odds in _claims(expected):
        chance, seen = float(np.average(odds[where], None, weights[where])), strikes * weights[where].sum()
        if chance > max(CONVINCED, 1 / 3 + SIGMAS * np.sqrt(2 / 9 / seen)):
            habits.append((text, chance, where))

    # Each next note is the habit that explains the most play that the earlier notes don't.
    notes: list[tuple[str, float]] = []
    explained = np.full(len(SITUATIONS), 1 / 3)
    while habits and len(notes) < 3:
        gains = [weights[where] @ np.maximum(chance - explained[where], 0) for _, chance, where in habits]
        if max(gains) < 0.02:
            break
        text, chance, where = habits[int(np.argmax(gains))]
        notes.append((text, chance))
        explained[where] = 1
    return Habits(after, notes)


def _claims(expected: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Things to say: the words, the situations that they are about, and their chance of holding in each."""
    _, earlier, last, guard = SITUATIONS.T
    hit, again, at_shield = last != guard, np.choose(last, expected.T), np.choose(guard, expected.T)
    for a, name in enumerate(LINES):
        yield f"You favour {name}", np.ones(len(last), bool), expected[:, a]
    yield "After a hit, you strike there again", hit, again
    yield "After a parry, you strike there again", ~hit, again
    yield "After a hit, you aim at its shield", hit, at_shield
    yield "After a hit, you try the third line", hit, 1 - again - at_shield
    for a, b in product(range(3), repeat=2):
        yield f"After {LINES[a]}, you go {LINES[b]}", last == a, expected[:, b]
    for a, b, c in product(range(3), repeat=3):
        yield f"After {LINES[a]}, {LINES[b]}, you go {LINES[c]}", (earlier == a) & (last == b), expected[:, c]


def _visits(expected: np.ndarray) -> np.ndarray:
    """The long-run share of each situation, if strikes follow `expected` and the guard goes to the likeliest."""
    moves = np.zeros((len(SITUATIONS), len(SITUATIONS)))
    guards, rows = expected.argmax(1), np.arange(len(SITUATIONS))
    for strike in range(3):
        after = following(tuple(SITUATIONS.T), strike, guards)
        moves[rows, np.ravel_multi_index(np.broadcast_arrays(*after), (3, 3, 3, 3))] = expected[:, strike]
    # The slight pull toward the uniform keeps a strict cycle from having no single answer.
    visits = np.linalg.solve(np.eye(len(rows)) - 0.99 * moves.T, np.ones(len(rows)))
    return np.asarray(visits / visits.sum())

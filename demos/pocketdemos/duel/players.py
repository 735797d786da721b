"""Scripted players with habits, for recordings and for measuring the opponent."""

import random
from collections.abc import Callable

from pocketdemos.duel.opponent import fight
from pocketdemos.duel.rules import Duel, Situation
from pocketrl.agent import Agent

HABITS: dict[str, Callable[[Situation], int]] = {
    "favours low": lambda seen: 2,
    "sweeps down": lambda seen: (seen[2] + 1) % 3,
    "sweeps up": lambda seen: (seen[2] - 1) % 3,
    "stays until parried": lambda seen: seen[2] if seen[2] != seen[3] else (seen[2] + 1) % 3,
    "strikes in pairs": lambda seen: seen[2] if seen[2] != seen[1] else (seen[2] - 1) % 3,
}


def scripted(habit: str, seed: int | None, whim: float = 0.3) -> Callable[[Situation], int]:
    """A player who follows one of `HABITS`, but for a share `whim` of strikes, which are random."""
    rng = random.Random(seed)
    return lambda seen: rng.randrange(3) if rng.random() < whim else HABITS[habit](seen)


def sparred(agent: Agent, player: Callable[[Situation], int], strikes: int) -> Agent:
    """`agent`, after learning from so many of `player`'s strikes."""
    duel = Duel()
    for _ in range(strikes):
        fight(agent, duel, player(duel.situation))
    return agent


def parry_rate(agent: Agent, habit: str, strikes: int = 500, seed: int = 99) -> float:
    """The share of a scripted player's strikes that `agent` parries, with no more learning."""
    duel, player, parries = Duel(), scripted(habit, seed), 0
    for _ in range(strikes):
        duel.exchange(player(duel.situation), int(agent.policy(duel.situation)))
        parries += duel.parries[-1]
    return parries / strikes

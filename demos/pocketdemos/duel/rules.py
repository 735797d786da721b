"""The rules: strike high, middle or low, and push the opponent off the beam before it pushes you."""

from collections import deque
from dataclasses import dataclass, field

LINES = ("high", "middle", "low")
EDGE = 8  # steps from the centre to either end
HIT, PARRY = 1, -2  # steps won. A blind guard parries one strike in three, so against it the game is even.
RECENT = 40

Situation = tuple[int, int, int, int]  # the player's last three strikes, oldest first, and the latest guard


def following(situation: Situation, strike: int, guard: int) -> Situation:
    """The situation after one more exchange."""
    return situation[1], situation[2], strike, guard


@dataclass
class Duel:
    """A match of any number of bouts. `position` is how many steps the player has pushed the opponent back."""

    situation: Situation = (1, 1, 1, 1)
    position: int = 0
    streak: int = 0
    wins: int = 0
    losses: int = 0
    parries: deque[bool] = field(default_factory=lambda: deque(maxlen=RECENT))

    @property
    def over(self) -> bool:
        """Whether someone has just gone over the edge."""
        return abs(self.position) >= EDGE

    def exchange(self, strike: int, guard: int) -> None:
        """Play one strike against one guard. After a fall, it opens the next bout."""
        parried = strike == guard
        self.position = (0 if self.over else self.position) + (PARRY if parried else HIT)
        self.streak = 0 if parried else self.streak + 1
        self.situation = following(self.situation, strike, guard)
        self.parries.append(parried)
        self.wins += self.position >= EDGE
        self.losses += self.position <= -EDGE

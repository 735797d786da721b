"""Everything on screen: the arena, the score, and what the opponent has learned."""

import math

from pocketdemos.duel import arena
from pocketdemos.duel.habits import FEWEST_STRIKES, chances, read_habits
from pocketdemos.duel.rules import LINES, RECENT, Duel
from pocketdemos.widgets import key_hint, panel
from pocketenvs.colours import AMBER, BACKGROUND, BLUE, GREEN, INK, MUTED, RED, TILE, Colour, mix
from pocketenvs.drawing import Area, Canvas
from pocketrl.agent import Agent

SIZE = (1100, 720)
STAGE = Area(0, 0, SIZE[0], 500)
PAUSE = 1.5  # seconds between a fall and the next bout
CONFIRM = 3.0  # seconds in which to press F again


class View:
    """Animates a duel. Tell it of each exchange, and how much time has passed."""

    def __init__(self, duel: Duel, agent: Agent, name: str = "You") -> None:
        self.duel, self.agent, self.name = duel, agent, name
        self.peeking = False
        self.habits = read_habits(agent)
        self._expected = chances(agent.scores(duel.situation))
        self._returning = agent.steps > 0
        self._time, self._age, self._asked = 0.0, math.inf, -math.inf
        self._position, self._shield = 0.0, float(arena.HEIGHTS[1])

    @property
    def ready(self) -> bool:
        """Whether the player may strike: not while someone is falling."""
        return not self.duel.over or self._age > PAUSE

    def exchanged(self) -> None:
        """Start to show the duel's latest exchange."""
        self._age = 0.0
        self.habits = read_habits(self.agent)
        self._expected = chances(self.agent.scores(self.duel.situation))

    def confirm_forgetting(self) -> bool:
        """Whether this is the second request in a row. The first only asks."""
        confirmed, self._asked = self._time - self._asked < CONFIRM, self._time
        return confirmed

    def advance(self, seconds: float) -> None:
        """Let time pass."""
        self._time, self._age = self._time + seconds, self._age + seconds
        if self.duel.over and self.ready:
            self._position = 0.0
        elif self._age > 0.06:
            self._position += (self.duel.position - self._position) * (1 - math.exp(-14 * seconds))
        self._shield += (arena.HEIGHTS[self.duel.situation[3]] - self._shield) * (1 - math.exp(-50 * seconds))

    def draw(self, window: Canvas) -> None:
        """Draw one frame."""
        window.surface.fill(BACKGROUND)
        canvas = window.fit(Area(0, 0, *SIZE))
        canvas.surface.set_clip(canvas.rect(STAGE))
        self._draw_stage(canvas)
        canvas.surface.set_clip(None)
        strikes = self.agent.steps // len(LINES)
        self._draw_notes(
            canvas, panel(canvas, Area(16, 514, 470, 160), "What it has picked up", f"{strikes:,} strikes")
        )
        self._draw_table(canvas, panel(canvas, Area(498, 514, 330, 160), "Where it expects you next"))
        self._draw_rate(canvas, panel(canvas, Area(840, 514, 244, 160), "It parries", f"of the last {RECENT}"))
        x, asking = 16.0, self._time - self._asked < CONFIRM
        hints = ("Up / W", "high"), ("Right / D", "middle"), ("Down / S", "low"), ("Tab", "peek at its guess")
        for key, meaning in (*hints, ("F", "make it forget"), ("Esc", "quit")):
            x = key_hint(canvas, x, 697, key, meaning)
        if asking:
            canvas.text("Press F again to wipe its memory", (SIZE[0] - 16, 697), 14, AMBER, "midright", bold=True)

    def _draw_stage(self, canvas: Canvas) -> None:
        duel, age, middle = self.duel, self._age, STAGE.centre[0]
        _, _, strike, guard = duel.situation
        parried, falling = strike == guard, not self.ready
        lunge = min(age / 0.04, 1) * max(1 - max(age - 0.11, 0) / 0.17, 0)
        fall = max(age - 0.2, 0) if falling else 0.0
        pose = arena.Pose(self._position, arena.HEIGHTS[strike], self._shield, lunge, parried, age, fall, self._time)
        arena.draw_backdrop(canvas, STAGE)
        shake = 6 * math.sin(90 * age) * (1 - age / 0.2) if parried and age < 0.2 else 0
        arena.draw_fighters(canvas, middle + shake, pose)

        canvas.text(f"{duel.wins} : {duel.losses}", (middle, 38), 34, INK, "center", bold=True)
        canvas.text(self.name, (middle - 70, 40), 17, BLUE, "midright", bold=True)
        canvas.text("Robot", (middle + 70, 40), 17, RED, bold=True)
        x = middle + self._position * arena.STEP
        if falling:
            won = duel.position > 0
            _banner(canvas, "Over the edge!" if won else "It read you.", "", GREEN if won else RED)
        elif not duel.parries:
            advice = "Strike where its shield won't be. A hit wins one step, and a parry costs you two."
            _banner(canvas, "It remembers you" if self._returning else "Push it off the beam", advice, INK)
        elif duel.over:
            _banner(canvas, f"Bout {duel.wins + duel.losses + 1}", "Strike when ready.", INK)
        elif age < 0.7:
            words = "Parried" if parried else f"{duel.streak} in a row" if duel.streak > 2 else "Hit"
            canvas.text(words, (x, arena.FLOOR - 215 - 30 * age), 22, AMBER if parried else BLUE, "center", bold=True)
        if self.peeking and not falling:
            for height, chance in zip(arena.HEIGHTS, self._expected, strict=True):
                tag = Area(min(x + arena.GAP + 56, STAGE.right - 60), arena.FLOOR + height - 12, 54, 24)
                _cell(canvas, tag, chance)

    def _draw_notes(self, canvas: Canvas, area: Area) -> None:
        for i, (text, chance) in enumerate(self.habits.notes):
            y = area.y + 16 + 36 * i
            canvas.text(text, (area.x, y), 17, INK)
            canvas.text(f"{chance:.0%}", (area.right, y), 17, AMBER, "midright", bold=True)
            _meter(canvas, Area(area.right - 140, y - 3, 86, 6), chance, AMBER)
        if not self.habits.notes:
            watching = self.agent.steps < FEWEST_STRIKES * len(LINES)
            canvas.text(
                "Still watching you." if watching else "No clear habit, so far.", (area.x, area.y + 16), 17, MUTED
            )

    def _draw_table(self, canvas: Canvas, area: Area) -> None:
        left, width = area.x + 92, (area.width - 92) / 3
        for i, name in enumerate(LINES):
            canvas.text(name, (left + (i + 0.5) * width - 2, area.y + 4), 12, MUTED, "center")
            latest = bool(self.duel.parries) and i == self.duel.situation[2]
            canvas.text(f"after {name}", (area.x, area.y + 31 + 30 * i), 13, INK if latest else MUTED, bold=latest)
            for j, chance in enumerate(self.habits.after[i]):
                known = self.agent.updates > 0
                _cell(canvas, Area(left + j * width, area.y + 18 + 30 * i, width - 4, 26), chance if known else None)

    def _draw_rate(self, canvas: Canvas, area: Area) -> None:
        parries = self.duel.parries
        rate = sum(parries) / max(len(parries), 1)
        canvas.text(f"{rate:.0%}" if parries else "–", (area.x, area.y + 20), 36, INK, bold=True)
        bar = Area(area.x, area.y + 52, area.width, 8)
        _meter(canvas, bar, rate, RED if rate > 1 / 3 else BLUE)
        canvas.box(Area(bar.x + bar.width / 3 - 1, bar.y - 4, 2, 16), INK)
        canvas.text("luck: 33%", (bar.x + bar.width / 3, bar.y + 22), 11, MUTED, "center")
        for i, parried in enumerate(parries):
            canvas.box(Area(area.x + i * area.width / RECENT, area.bottom - 12, 4, 12), RED if parried else BLUE, 1)


def _banner(canvas: Canvas, title: str, advice: str, colour: Colour) -> None:
    canvas.text(title, (STAGE.centre[0], 110), 38, colour, "center", bold=True)
    canvas.text(advice, (STAGE.centre[0], 152), 15, mix(MUTED, INK, 0.6), "center")


def _meter(canvas: Canvas, area: Area, share: float, colour: Colour) -> None:
    canvas.box(area, TILE, 4)
    canvas.box(area._replace(width=area.width * share), colour, 4)


def _cell(canvas: Canvas, area: Area, chance: float | None) -> None:
    heat = 0.0 if chance is None else round((chance - 0.25) / 0.55, 1)
    canvas.box(area, mix(TILE, AMBER, heat), 5)
    text = "?" if chance is None else f"{chance:.0%}"
    canvas.text(text, area.centre, 13, BACKGROUND if heat > 0.5 else INK, "center", bold=heat > 0.5)

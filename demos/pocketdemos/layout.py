"""Draws the demo's window."""

import math
import time
from functools import partial

import pygame

from pocketdemos import captions
from pocketdemos.charts import draw_gauges, draw_learning
from pocketdemos.exhibits import EXHIBITS, Exhibit
from pocketdemos.game import Thought
from pocketdemos.lesson import EVERY_MOVE, SPEEDS, Lesson
from pocketdemos.mind import draw_move, draw_network
from pocketdemos.screen import window_canvas
from pocketdemos.widgets import banner, key_hint, panel
from pocketdemos.window import Window
from pocketenvs import WORLDS
from pocketenvs.colours import AMBER, BACKGROUND, GREEN, INK, MUTED, PANEL, VIOLET, mix
from pocketenvs.drawing import Area, Canvas
from pocketenvs.drawing.scenes import stage

SIZE = (1200, 760)
GAP = 12
KEYS = {
    "Space": "pause",
    "N": "step",
    "1–4": "speed",
    "Arrows": "teach it",
    "R": "restart",
    "E": "seed",
    "S": "save",
    "Tab": "world",
    "A": "agent",
}
LOWEST_RATE, DECADES = -5, 4  # the learning rate's slider, in powers of ten
EXPLORATION = {"dqn": ("epsilon", 0, 1), "sac": ("target entropy", -4, 0.5)}
ENTROPY = ("entropy bonus", 0, 0.1)


class Layout:
    """Redraws the game every frame. The other panels take turns or wait for a change, which leaves time to train."""

    def __init__(self, window: Window) -> None:
        self.window = window
        self._frames = 0
        self._thought: Thought | None = None
        self._scene: tuple[object, ...] = (None,)
        self._bars: tuple[object, ...] = ()

    def draw(self, surface: pygame.Surface, everything: bool = False) -> None:
        """Draw one frame on a surface that still holds the last."""
        window, canvas = self.window, window_canvas(SIZE, surface)
        exhibit, whole = window.exhibit, canvas.area
        scene = (exhibit, window.world, window.waiting_for, surface, surface.get_size())
        self._frames = self._frames + 1 if scene[0] is self._scene[0] else 1  # in step with the exhibit's own count
        everything, self._scene = everything or scene != self._scene, scene
        middle = Area(GAP + 4, 58, whole.width - 2 * GAP - 8, whole.height - 58 - 86)
        if everything:
            surface.fill(BACKGROUND)
            window.controls.clear()
        status = window.message or (_explanation(exhibit.lesson) if exhibit else "")
        bars = (
            window.controls.mouse,
            window.agent,
            window.seed,
            window.typed_seed,
            window.speed,
            window.paused,
            status,
        )
        if everything or bars != self._bars:
            self._bars = bars
            self._draw_menu(canvas, Area(0, 0, whole.width, 58))
            self._draw_transport(canvas, Area(0, whole.bottom - 86, whole.width, 86), status)
        if exhibit is None:
            self._draw_waiting(canvas, middle, everything)
            return

        left = middle._replace(width=min(middle.height - 76, middle.width - 600))
        right = Area(left.right + GAP, middle.y, middle.width - left.width - GAP, middle.height)
        self._draw_game(canvas, left, exhibit)
        lesson = exhibit.lesson
        sliders = Area(right.x, right.bottom - 104, right.width, 104)
        curve = right._replace(height=(right.height - sliders.height - 2 * GAP) * 0.51)
        move = Area(right.x, curve.bottom + GAP, right.width * 0.3, sliders.y - curve.bottom - 2 * GAP)
        network = move._replace(x=move.right + GAP, width=right.width - move.width - GAP)
        if everything:
            panel(canvas, sliders)
        inside = sliders.inset(14, 12)
        self._draw_sliders(canvas, inside._replace(x=inside.right - 250, width=250), lesson)
        if everything or self._frames % 8 == 0:
            draw_learning(canvas, curve, lesson)
        if everything or self._frames % 8 == 4:
            draw_gauges(canvas, inside._replace(width=inside.width - 280), lesson)
        if everything or (self._frames % 4 == 1 and lesson.thought is not self._thought):
            self._thought = lesson.thought
            draw_move(canvas, move, lesson.agent, lesson.game, lesson.thought)
            draw_network(canvas, network, lesson.agent, lesson.game, lesson.thought)

    def _draw_menu(self, canvas: Canvas, area: Area) -> None:
        window, button = self.window, self.window.controls.button
        canvas.box(area, BACKGROUND)
        width = canvas.text("pocket", (20, 29), 21, INK, bold=True)
        canvas.text("rl", (20 + width, 29), 21, GREEN, bold=True)
        for i, name in enumerate(EXHIBITS):
            choose = partial(window.choose_world, name)
            button(canvas, Area(140 + 100 * i, 13, 96, 32), WORLDS[name].__name__, choose, name == window.world, GREEN)
        left = 552
        for name in window.agents:
            place = Area(left, 13, 32 + 8 * len(name), 32)
            button(canvas, place, name.upper(), partial(window.choose_agent, name), name == window.agent, VIOLET)
            left = int(place.right) + 4
        typing = window.typed_seed is not None
        seed = f"Seed {window.typed_seed}_" if typing else f"Seed {window.seed}"
        button(canvas, Area(area.right - 314, 13, 130, 32), seed, window.ask_seed, typing, AMBER)
        button(canvas, Area(area.right - 180, 13, 80, 32), "Restart", window.restart)
        button(canvas, Area(area.right - 96, 13, 80, 32), "Save", window.save if window.exhibit else None)

    def _draw_transport(self, canvas: Canvas, area: Area, status: str) -> None:
        window, button, y = self.window, self.window.controls.button, area.y + GAP
        canvas.box(area, BACKGROUND)
        button(
            canvas,
            Area(16, y, 80, 32),
            "Resume" if window.paused else "Pause",
            window.toggle_pause,
            window.paused,
            AMBER,
        )
        button(canvas, Area(100, y, 64, 32), "Step", window.step)
        for i, speed in enumerate(SPEEDS):
            choose = partial(window.choose_speed, speed)
            button(canvas, Area(184 + 100 * i, y, 96, 32), speed.name, choose, speed is window.speed)
        canvas.text(status, (600, y + 16), 13, AMBER if window.message else MUTED)
        x = 16.0
        for key, meaning in (KEYS | EXHIBITS[window.world].keys | {"Q": "quit"}).items():
            x = key_hint(canvas, x, area.bottom - 21, key, meaning)

    def _draw_waiting(self, canvas: Canvas, area: Area, everything: bool) -> None:
        x, y = area.centre
        if everything:
            panel(canvas, area)
            heading, line = self.window.waiting_for
            canvas.text(heading, (x, y + 10), 17, INK, "center", bold=True)
            canvas.text(line, (x, y + 38), 13, MUTED, "center")
        canvas.box(Area(x, y - 50, 0, 0).inset(-34), PANEL)
        for i in range(12):
            angle, age = i * math.tau / 12, (i / 12 - time.monotonic()) % 1
            canvas.disc((x + 26 * math.sin(angle), y - 50 - 26 * math.cos(angle)), 4, mix(PANEL, GREEN, round(age, 1)))

    def _draw_game(self, canvas: Canvas, area: Area, exhibit: Exhibit) -> None:
        window, lesson = self.window, exhibit.lesson
        teaching = f"You are teaching it: {captions.moves(len(lesson.moves))}"
        player = teaching if lesson.person else f"{lesson.agent.name.upper()} is playing"
        inside = panel(canvas, area, player, captions.standing(lesson.game))
        room = canvas.part(inside._replace(height=inside.height - 50))
        window.stage, window.game_rect = stage(lesson.world, exhibit.room(room)), canvas.rect(exhibit.room(room).area)
        exhibit.draw(room, window.stage.locate(window.controls.mouse))
        exhibit.draw_tools(canvas, Area(inside.x, inside.bottom - 36, inside.width, 36), window.controls)
        banner(room, captions.ending(lesson.game) if lesson.game.blend == 1 else "")

    def _draw_sliders(self, canvas: Canvas, area: Area, lesson: Lesson) -> None:
        canvas.box(area.inset(-4), PANEL)
        agent, slider = lesson.agent, self.window.controls.slider
        lowest = LOWEST_RATE + 2 * (agent.name == "stream")
        share = (math.log10(max(agent.settings.lr, 1e-9)) - lowest) / DECADES

        def set_rate(share: float) -> None:
            agent.configure(lr=float(f"{10 ** (lowest + share * DECADES):.1e}"), lr_halflife=0)

        slider(canvas, area._replace(height=36), "Learning rate", f"{agent.settings.lr:.2g}", share, set_rate)
        name, low, high = EXPLORATION.get(agent.name, ENTROPY)
        value = lesson.exploration
        place = area._replace(y=area.bottom - 36, height=36)
        shown = f"{name} {value:.3f}".replace("-", "−")
        slider(
            canvas,
            place,
            "Exploration",
            shown,
            (value - low) / (high - low),
            lambda share: lesson.explore(low + share * (high - low)),
        )


def _explanation(lesson: Lesson) -> str:
    if lesson.person:
        return "Steer with the arrow keys. Enter has it learn your moves, and hands the game back."
    if lesson.speed is EVERY_MOVE:
        return "It learns from the moves that you see, and from nothing else."
    return "It trains out of sight, faster than the eye; its latest weights play this game."

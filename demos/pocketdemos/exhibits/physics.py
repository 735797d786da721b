"""CartPole and Pendulum: shove them, and change their length and gravity."""

import math
import time
from functools import partial
from typing import Any, ClassVar

from pocketautograd import Tensor
from pocketdemos.exhibits.base import Exhibit
from pocketdemos.exhibits.phase import PhaseMap
from pocketdemos.widgets import Controls
from pocketenvs import CartPole, Pendulum, SimulatorEnv
from pocketenvs.colours import INK, MUTED, PANEL, VIOLET, mix
from pocketenvs.drawing import Area, Canvas
from pocketenvs.drawing.canvas import Point
from pocketenvs.drawing.scenes import draw_cart, draw_track, stage
from pocketenvs.worlds.pendulum import MAX_SPIN

GUST_SECONDS = 0.4
MAP_HEIGHT = 170


class PhysicsExhibit(Exhibit):
    """A click pushes the pole away from the pointer, and a drag pushes it along."""

    keys: ClassVar = {"Click": "shove"}
    lengths: ClassVar[tuple[float, float]]
    push: ClassVar[float]
    """The spin that a click adds, in rad/s."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert isinstance(self.lesson.world, CartPole | Pendulum)
        self.world = self.lesson.world
        self._phases = PhaseMap(self.lesson)
        self._gust = (0.0, 0.0), (1.0, 0.0), -math.inf

    def room(self, canvas: Canvas) -> Canvas:
        return canvas.part(canvas.area._replace(height=canvas.area.height - MAP_HEIGHT - 8))

    def draw(self, canvas: Canvas, mouse: Point) -> None:
        self._phases.draw(canvas, canvas.area._replace(y=canvas.area.bottom - MAP_HEIGHT, height=MAP_HEIGHT))
        canvas = self.room(canvas)
        scene, moment = stage(self.world, canvas), (self.game.now, self.game.before, self.game.blend)
        if isinstance(self.world, CartPole):
            draw_track(self.world, scene, *moment)
            self._draw_gust(canvas, scene)
            draw_cart(self.world, scene, *moment)
        else:
            self._draw_gust(canvas, scene)
            super().draw(canvas, mouse)
        canvas.text("Click beside it to shove it", (canvas.area.x, canvas.area.y + 8), 12, MUTED)

    def _draw_gust(self, canvas: Canvas, scene: Canvas) -> None:
        """It fades to the panel's colour, so it must pass behind the pole."""
        (x, y), (right, down), start = self._gust
        if (age := (time.monotonic() - start) / GUST_SECONDS) < 1:
            canvas.surface.set_clip(canvas.rect(canvas.area))
            for i in range(3):
                far = (18 * i + 40 * age) / scene.scale * canvas.scale
                colour = mix(mix(VIOLET, INK, i / 4), PANEL, round(age, 1))
                size = 22 / scene.scale * canvas.scale
                scene.arrow((x + right * far, y + down * far), math.atan2(right, -down), size, colour)
            canvas.surface.set_clip(None)

    def draw_tools(self, canvas: Canvas, area: Area, controls: Controls) -> None:
        sliders = [("Length", self.world.length, self.lengths, "m"), ("Gravity", self.world.gravity, (1, 25), "m/s²")]
        for i, (name, setting, (low, high), unit) in enumerate(sliders):
            room = Area(area.x + i * (area.width / 2 + 12), area.y, area.width / 2 - 12, area.height)
            value = setting.item()
            change = partial(self._slide, name.lower(), setting, low, high)
            controls.slider(canvas, room, name, f"{value:.2f} {unit}", (value - low) / (high - low), change)

    def click(self, point: Point, button: int) -> None:
        (x, y), (right, down) = self._tip(), self._tangent()
        side = math.copysign(1, (x - point[0]) * right + (y - point[1]) * down)
        self._gust = point, (side * right, side * down), time.monotonic()
        self._shove(side * self.push)

    def drag(self, point: Point, moved: Point) -> None:
        right, down = self._tangent()
        self._shove(2 * self.push * (moved[0] * right + moved[1] * down))

    def _shove(self, spin: float) -> None:
        assert isinstance(self.game.env, SimulatorEnv)
        state = self.game.env.runner.state["spin"]
        state.assign((state + spin).clip(-MAX_SPIN, MAX_SPIN))
        self.lesson.changed()

    def _slide(self, name: str, setting: Tensor, low: float, high: float, share: float) -> None:
        setting.assign(round(low + share * (high - low), 2))
        self.lesson.changed(name)

    def _tip(self) -> Point:
        angle, length = float(self.game.now["angle"]), self.world.length.item()
        return float(self.game.now.get("x", 0)) + length * math.sin(angle), -length * math.cos(angle)

    def _tangent(self) -> Point:
        """The way the tip moves as the angle grows."""
        return math.cos(self.game.now["angle"]), math.sin(self.game.now["angle"])


class CartPoleExhibit(PhysicsExhibit):
    lengths = 0.15, 1.5
    push = 0.6


class PendulumExhibit(PhysicsExhibit):
    lengths = 0.5, 1.6
    push = 2.5

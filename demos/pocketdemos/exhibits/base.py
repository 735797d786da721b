"""The part that every exhibit shares."""

from collections.abc import Callable
from typing import ClassVar

from pocketdemos.lesson import Lesson
from pocketdemos.widgets import Controls
from pocketenvs.drawing import Area, Canvas, draw
from pocketenvs.drawing.canvas import Point


class Exhibit:
    """A lesson's world on stage. `say` shows a message; `rebuild(**arguments)` starts again in a changed world."""

    keys: ClassVar[dict[str, str]] = {}
    """The keys of this exhibit and what they do, for the screen."""

    def __init__(self, lesson: Lesson, say: Callable[[str], None], rebuild: Callable[..., None]) -> None:
        self.lesson, self.game, self.say, self.rebuild = lesson, lesson.game, say, rebuild

    def room(self, canvas: Canvas) -> Canvas:
        """Return the part of the exhibit's canvas in which the world itself is drawn."""
        return canvas

    def draw(self, canvas: Canvas, mouse: Point) -> None:
        """Draw the game in the canvas's room. `mouse` is in the units of the world's stage."""
        draw(self.lesson.world, canvas, self.game.now, self.game.before, self.game.blend)

    def draw_tools(self, canvas: Canvas, area: Area, controls: Controls) -> None:
        """Draw the controls under the game."""

    def click(self, point: Point, button: int) -> None:
        """Answer a mouse button at a point of the world's stage."""

    def drag(self, point: Point, moved: Point) -> None:
        """Answer the mouse moving on, with the button of the last `click` still down."""

    def key(self, key: int) -> None:
        """Answer a key that the window has no use for."""

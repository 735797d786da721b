"""Panels, buttons and sliders. Each is drawn anew every frame, and answers the mouse where it was last drawn."""

from collections.abc import Callable
from typing import NamedTuple

import pygame

from pocketenvs.colours import BACKGROUND, BLUE, INK, MUTED, PANEL, RAISED, STONE, TILE, Colour, mix
from pocketenvs.drawing import Area, Canvas

PADDING = 14


def panel(canvas: Canvas, area: Area, title: str = "", note: str = "") -> Area:
    """Draw a card with a title at its top left and a note at its top right. Return the room inside."""
    canvas.box(area, PANEL, 10)
    inside = area.inset(PADDING)
    if not title:
        return inside
    canvas.text(title, (inside.x, inside.y + 6), 13, INK, bold=True)
    canvas.text(note, (inside.right, inside.y + 6), 12, MUTED, "midright")
    return Area(inside.x, inside.y + 26, inside.width, inside.height - 26)


def key_hint(canvas: Canvas, x: float, y: float, key: str, meaning: str) -> float:
    """Draw a key cap and what it does, centred on `y`. Return the x at which the next one can start."""
    width = max(canvas.measure(key, 11, bold=True) + 12, 20)
    canvas.box(Area(x, y - 10, width, 20), RAISED, 5)
    canvas.text(key, (x + width / 2, y), 11, INK, "center", bold=True)
    return x + width + 6 + canvas.text(meaning, (x + width + 6, y), 12, MUTED) + 16


def banner(canvas: Canvas, text: str) -> None:
    """Write a few words, if there are any, on a pill near the top of the canvas's room."""
    if text:
        x, y = canvas.area.centre[0], canvas.area.y + 44
        canvas.box(Area(x, y, 0, 0).inset(-canvas.measure(text, 15, bold=True) / 2 - 18, -17), BACKGROUND, 17)
        canvas.text(text, (x, y), 15, INK, "center", bold=True)


class _Target(NamedTuple):
    rect: pygame.Rect
    press: Callable[[tuple[int, int]], object]
    drags: bool


class Controls:
    """Call `clear()` before drawing a frame's controls, and give every event to `handle`."""

    def __init__(self) -> None:
        self.targets: dict[str, _Target] = {}
        self.mouse = (-1, -1)
        self._held: _Target | None = None

    def clear(self) -> None:
        """Forget the controls of the last frame."""
        self.targets.clear()

    def release(self) -> None:
        """Let go of a slider that is being dragged."""
        self._held = None

    def handle(self, event: pygame.event.Event) -> bool:
        """Press or drag the control under the mouse. Return whether the event went to one."""
        if event.type == pygame.MOUSEMOTION:
            self.mouse = event.pos
            if self._held is not None:
                self._held.press(event.pos)
                return True
        elif event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT:
            self._held = None
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            for target in self.targets.values():
                if target.rect.collidepoint(event.pos):
                    self._held = target if target.drags else None
                    target.press(event.pos)
                    return True
        return False

    def button(
        self,
        canvas: Canvas,
        area: Area,
        label: str,
        action: Callable[[], object] | None,
        active: bool = False,
        accent: Colour = BLUE,
    ) -> None:
        """Draw a button, lit if `active`, and greyed out if it has no action."""
        rect = canvas.rect(area)
        hovered = action is not None and rect.collidepoint(self.mouse)
        canvas.box(area, accent if active else RAISED if hovered else TILE, 7)
        colour = BACKGROUND if active else INK if action is not None else STONE
        canvas.text(label, area.centre, 13, colour, "center", bold=active)
        if action is not None:
            self.targets[label] = _Target(rect, lambda _: action(), drags=False)

    def slider(
        self, canvas: Canvas, area: Area, label: str, shown: str, share: float, change: Callable[[float], object]
    ) -> None:
        """Draw a slider, about 36 high, with its knob `share` (0 to 1) along. Dragging calls `change(share)`."""
        canvas.text(label, (area.x, area.y + 8), 12, MUTED)
        canvas.text(shown, (area.right, area.y + 8), 12, INK, "midright")
        track = Area(area.x + 6, area.bottom - 11, area.width - 12, 4)
        filled = track._replace(width=track.width * min(max(share, 0), 1))
        rect, pixels = canvas.rect(area), canvas.rect(track)
        canvas.box(track, RAISED, 2)
        canvas.box(filled, BLUE, 2)
        canvas.disc((filled.right, track.centre[1]), 7, INK if rect.collidepoint(self.mouse) else mix(BLUE, INK, 0.6))

        def press(pixel: tuple[int, int]) -> None:
            change(min(max((pixel[0] - pixels.x) / max(pixels.width, 1), 0.0), 1.0))

        self.targets[label] = _Target(rect, press, drags=True)

"""A one-line text field."""

from bisect import bisect_right

import pygame

from pocketdemos.playground.expression import MAX_CHARACTERS
from pocketenvs.colours import BLUE, INK, PANEL, TILE, Colour, mix
from pocketenvs.drawing import Area, Canvas

SIZE = 22


class Field:
    """Text with a caret. While it is all `selected`, typing replaces it."""

    def __init__(self, text: str) -> None:
        self.text, self.caret, self.selected = text, len(text), False
        self._drawn: tuple[Canvas, Area, float] | None = None

    def handle(self, event: pygame.event.Event) -> bool:
        """Apply typing, an editing key or a click. Returns whether the text changed."""
        before = self.text
        if event.type == pygame.TEXTINPUT:
            self._replace(self.caret, self.caret, event.text)
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            self._click(event.pos)
        elif event.type == pygame.KEYDOWN:
            moves = {pygame.K_LEFT: self.caret - 1, pygame.K_RIGHT: self.caret + 1, pygame.K_HOME: 0}
            moves[pygame.K_END] = len(self.text)
            if event.key in moves:
                self.caret, self.selected = min(max(moves[event.key], 0), len(self.text)), False
            elif event.key == pygame.K_BACKSPACE:
                self._replace(max(self.caret - 1, 0), self.caret, "")
            elif event.key == pygame.K_DELETE:
                self._replace(self.caret, self.caret + 1, "")
            elif event.key == pygame.K_a and event.mod & (pygame.KMOD_CTRL | pygame.KMOD_META):
                self.selected = True
        return self.text != before

    def _replace(self, start: int, end: int, text: str) -> None:
        if self.selected:
            start, end, self.selected = 0, len(self.text), False
        if len(self.text) - (end - start) + len(text) <= MAX_CHARACTERS:
            self.text, self.caret = self.text[:start] + text + self.text[end:], start + len(text)

    def _click(self, pixel: tuple[int, int]) -> None:
        if self._drawn is not None and self._drawn[0].rect(self._drawn[1]).collidepoint(pixel):
            canvas, _, left = self._drawn
            x = canvas.locate(pixel)[0] - left + SIZE / 4
            after = bisect_right(range(len(self.text) + 1), x, key=lambda n: canvas.measure(self.text[:n], SIZE))
            self.caret, self.selected = max(after - 1, 0), False

    def draw(self, canvas: Canvas, area: Area, edge: Colour, blink: bool) -> None:
        """Draw the field, scrolled so that the caret shows."""
        canvas.box(area, edge, 10)
        canvas.box(area.inset(1.5), PANEL, 9)
        inside = area.inset(16, 10)
        caret = canvas.measure(self.text[: self.caret], SIZE)
        left = inside.x - max(caret - inside.width + 4, 0)
        self._drawn = canvas, area, left
        canvas.surface.set_clip(canvas.rect(inside))
        if self.selected:
            canvas.box(inside._replace(width=canvas.measure(self.text, SIZE)), mix(TILE, BLUE, 0.4))
        canvas.text(self.text, (left, inside.centre[1]), SIZE, INK)
        if blink and not self.selected:
            canvas.box(Area(left + caret, inside.y + 2, 2, inside.height - 4), BLUE)
        canvas.surface.set_clip(None)

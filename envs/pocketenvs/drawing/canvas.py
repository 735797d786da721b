"""Smooth shapes and text on a pygame surface, in units of the caller's choice. Works with pygame and pygame-ce."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pygame

from pocketenvs.colours import INK, Colour

Point = tuple[float, float]
BUNDLED_FONT = Path(pygame.__file__).with_name(pygame.font.get_default_font())
FONTS = "inter,segoeui,helveticaneue,opensans,notosans,liberationsans,nimbussans,arial"
OVERSAMPLING = 3


class Area(NamedTuple):
    """A rectangle in a canvas's units."""

    x: float
    """The left edge."""
    y: float
    """The top edge."""
    width: float
    """From left to right."""
    height: float
    """From top to bottom."""

    @property
    def right(self) -> float:
        """The x of the right edge."""
        return self.x + self.width

    @property
    def bottom(self) -> float:
        """The y of the bottom edge."""
        return self.y + self.height

    @property
    def centre(self) -> Point:
        """The (x, y) of the middle."""
        return self.x + self.width / 2, self.y + self.height / 2

    def inset(self, across: float, down: float | None = None) -> Area:
        """Return this area less a margin on every side."""
        down = across if down is None else down
        return Area(self.x + across, self.y + down, self.width - 2 * across, self.height - 2 * down)


class Canvas:
    """Draws on `surface` with `scale` pixels to a unit. `area` is the room there is; y points down."""

    def __init__(
        self, surface: pygame.Surface, scale: float = 1.0, origin: Point = (0, 0), area: Area | None = None
    ) -> None:
        self.surface, self.scale, self.origin = surface, scale, origin
        self.area = area or Area(0, 0, surface.get_width() / scale, surface.get_height() / scale)
        """The room to draw in, in this canvas's units."""

    def part(self, area: Area) -> Canvas:
        """Return a canvas in the same units, with only `area` as its room."""
        return Canvas(self.surface, self.scale, self.origin, area)

    def fit(self, area: Area) -> Canvas:
        """Return a canvas in new units, such that `area` is centred in this one's room and as large as fits."""
        scale = self.scale * min(self.area.width / area.width, self.area.height / area.height)
        x, y = self.pixel(self.area.centre)
        return Canvas(self.surface, scale, (x - area.centre[0] * scale, y - area.centre[1] * scale), area)

    def pixel(self, point: Point) -> Point:
        """Return the pixel at a point."""
        return self.origin[0] + point[0] * self.scale, self.origin[1] + point[1] * self.scale

    def locate(self, pixel: Point) -> Point:
        """Return the point at a pixel, such as the mouse's."""
        return (pixel[0] - self.origin[0]) / self.scale, (pixel[1] - self.origin[1]) / self.scale

    def rect(self, area: Area) -> pygame.Rect:
        """Return the pixels of an area."""
        left, top = map(round, self.pixel((area.x, area.y)))
        right, bottom = map(round, self.pixel((area.right, area.bottom)))
        return pygame.Rect(left, top, max(right - left, 0), max(bottom - top, 0))

    def box(self, area: Area, colour: Colour, radius: float = 0) -> None:
        """Fill an area, with round corners."""
        rect = self.rect(area)
        corner = min(round(radius * self.scale), rect.width // 2, rect.height // 2)
        if corner < 1:
            pygame.draw.rect(self.surface, colour, rect)
            return
        disc, left, top = _disc(2 * corner, colour), rect.right - 2 * corner, rect.bottom - 2 * corner
        self.surface.blits([(disc, (x, y)) for x in (rect.x, left) for y in (rect.y, top)], doreturn=False)
        pygame.draw.rect(self.surface, colour, (rect.x + corner, rect.y, rect.width - 2 * corner, rect.height))
        pygame.draw.rect(self.surface, colour, (rect.x, rect.y + corner, rect.width, rect.height - 2 * corner))

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        """Fill a circle."""
        self._stamp(_disc(max(round(2 * radius * self.scale), 1), colour), centre)

    def dots(self, centres: np.ndarray, radius: float, colour: Colour) -> None:
        """Fill many circles alike; `centres` is (count, 2)."""
        disc = _disc(max(round(2 * radius * self.scale), 1), colour)
        corners = np.round(centres * self.scale + self.origin - disc.get_width() / 2)
        self.surface.blits([(disc, corner) for corner in corners.tolist()], doreturn=False)

    def glow(self, centre: Point, radius: float, colour: Colour) -> None:
        """Add a soft light that fades out at `radius`."""
        self._stamp(_glow(max(round(2 * radius * self.scale), 1), colour), centre)

    def polygon(self, points: Sequence[Point], colour: Colour) -> None:
        """Fill a polygon."""
        pixels = [self.pixel(point) for point in points]
        left, top = math.floor(min(x for x, _ in pixels)), math.floor(min(y for _, y in pixels))
        corners = tuple((int((x - left) * OVERSAMPLING), int((y - top) * OVERSAMPLING)) for x, y in pixels)
        self.surface.blit(_polygon(corners, colour), (left, top))

    def line(self, start: Point, end: Point, colour: Colour, width: float = 0) -> None:
        """Draw a line with round ends; width 0 is one pixel."""
        length = math.dist(start, end)
        if width * self.scale < 1.5:
            pygame.draw.aaline(self.surface, colour, self.pixel(start), self.pixel(end))
            return
        if length:
            half = width / 2
            x, y = (start[1] - end[1]) / length * half, (end[0] - start[0]) / length * half
            sides = ((start, 1), (end, 1), (end, -1), (start, -1))
            self.polygon([(px + x * side, py + y * side) for (px, py), side in sides], colour)
        self.disc(start, width / 2, colour)
        self.disc(end, width / 2, colour)

    def curve(self, points: Sequence[Point] | np.ndarray, colour: Colour, bold: bool = False) -> None:
        """Join points, (count, 2), with a thin line."""
        if len(points) > 1:
            pixels = np.asarray(points) * self.scale + self.origin
            for shift in ((0, -0.5), (0.7, 0), (0, 0.5)) if bold else ((0, 0),):
                pygame.draw.aalines(self.surface, colour, False, (pixels + shift).tolist())

    def arrow(self, centre: Point, angle: float, size: float, colour: Colour) -> None:
        """Draw an arrowhead that points `angle` radians clockwise from up."""
        sin, cos = math.sin(angle) * size, math.cos(angle) * size
        outline = ((0, -0.55), (0.5, 0.45), (0, 0.2), (-0.5, 0.45))
        self.polygon([(centre[0] + x * cos - y * sin, centre[1] + x * sin + y * cos) for x, y in outline], colour)

    def text(
        self, text: str, at: Point, size: float, colour: Colour = INK, anchor: str = "midleft", bold: bool = False
    ) -> float:
        """Write a line with its `anchor` ("midleft", "center", "midright", ...) at a point. Return its width."""
        picture = _lettering(text, max(round(size * self.scale), 1), colour, bold)
        x, y = self.pixel(at)
        self.surface.blit(picture, picture.get_rect(**{anchor: (round(x), round(y))}))
        return picture.get_width() / self.scale

    def measure(self, text: str, size: float, bold: bool = False) -> float:
        """Return the width that `text` would take."""
        return _lettering(text, max(round(size * self.scale), 1), INK, bold).get_width() / self.scale

    def _stamp(self, picture: pygame.Surface, centre: Point) -> None:
        x, y = self.pixel(centre)
        self.surface.blit(picture, (round(x - picture.get_width() / 2), round(y - picture.get_height() / 2)))


@lru_cache(maxsize=64)
def _from_centre(diameter: int) -> np.ndarray:
    """Each pixel's distance from the centre of a square."""
    offsets = np.arange(diameter) - (diameter - 1) / 2
    return np.asarray(np.hypot(offsets[:, None], offsets))


def _tinted(opacity: np.ndarray, colour: Colour) -> pygame.Surface:
    picture = pygame.Surface(opacity.shape, pygame.SRCALPHA)
    picture.fill(colour)
    pygame.surfarray.pixels_alpha(picture)[:] = 255 * opacity
    return picture


@lru_cache(maxsize=2048)
def _disc(diameter: int, colour: Colour) -> pygame.Surface:
    return _tinted(np.clip(diameter / 2 + 0.5 - _from_centre(diameter), 0, 1), colour)


@lru_cache(maxsize=256)
def _polygon(corners: tuple[tuple[int, int], ...], colour: Colour) -> pygame.Surface:
    """Drawn large and shrunk, which smooths its edges."""
    width, height = (max(values) // OVERSAMPLING + 1 for values in zip(*corners, strict=True))
    large = pygame.Surface((width * OVERSAMPLING, height * OVERSAMPLING), pygame.SRCALPHA)
    large.fill((*colour, 0))
    pygame.draw.polygon(large, colour, corners)
    return pygame.transform.smoothscale(large, (width, height))


@lru_cache(maxsize=16)
def _glow(diameter: int, colour: Colour) -> pygame.Surface:
    return _tinted(0.5 * np.clip(1 - 2 * _from_centre(diameter) / diameter, 0, 1) ** 2, colour)


@lru_cache(maxsize=1024)
def _lettering(text: str, size: int, colour: Colour, bold: bool) -> pygame.Surface:
    if not pygame.font.get_init():
        pygame.font.init()
        _font.cache_clear()
    return _font(size, bold).render(text, True, colour)


@lru_cache(maxsize=32)
def _font(size: int, bold: bool) -> pygame.font.Font:
    pygame.register_quit(_font.cache_clear)  # pygame.quit(), whoever calls it, frees every font.
    return pygame.font.Font(pygame.font.match_font(FONTS, bold) or BUNDLED_FONT, size)

"""Opening and closing the one window that a demo has."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pygame

from pocketenvs.drawing import Canvas

HEADLESS_DRIVERS = ("dummy", "offscreen")


def has_display() -> bool:
    """Whether a window would be seen by anyone."""
    if sys.platform == "linux" and not (os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"}):
        return False
    already = pygame.display.get_init()
    try:
        pygame.display.init()
        return pygame.display.get_driver() not in HEADLESS_DRIVERS
    except pygame.error:
        return False
    finally:
        if not already:
            pygame.display.quit()


@contextmanager
def open_window(title: str, size: tuple[int, int]) -> Iterator[None]:
    """Show a resizable window of `size` pixels, or less on a small desktop, and close it afterwards."""
    pygame.display.init()
    try:
        if pygame.display.get_driver() == "x11":
            # Shared memory is as quick as OpenGL here, and many times quicker where OpenGL has no GPU behind it.
            os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        desktop = pygame.display.get_desktop_sizes()[0]
        shrink = 1 if not has_display() else min(1, 0.96 * desktop[0] / size[0], 0.9 * desktop[1] / size[1])
        pygame.display.set_caption(title)
        pygame.display.set_mode((round(size[0] * shrink), round(size[1] * shrink)), pygame.RESIZABLE)
        yield
    finally:
        pygame.display.quit()


def window_canvas(size: tuple[int, int], surface: pygame.Surface | None = None) -> Canvas:
    """Return a canvas on the window (or `surface`), scaled so that its area is at least `size` units each way."""
    surface = surface or pygame.display.get_surface()
    assert surface is not None, "open_window comes first"
    return Canvas(surface, max(min(surface.get_width() / size[0], surface.get_height() / size[1]), 0.05))


def wants_to_quit(event: pygame.event.Event) -> bool:
    """Whether the event is the window's close button, Esc or Q."""
    return event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key in (pygame.K_ESCAPE, pygame.K_q))

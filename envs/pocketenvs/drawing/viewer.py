"""Gymnasium's two ways to render: into an array, or into a window."""

import threading
import time
from typing import ClassVar

import numpy as np
import pygame

from pocketenvs.colours import PANEL
from pocketenvs.drawing.canvas import Canvas
from pocketenvs.drawing.scenes import Snapshot, draw
from pocketenvs.simulator import Simulator
from pocketenvs.worlds.cartpole import CartPole

MARGIN = 12


class Viewer:
    """Shows one environment. pygame has one display, so the viewers on screen share a window, side by side.

    A window that the program opened itself is drawn into, but its size, its events and its closing are left alone.
    """

    _showing: ClassVar[list[Viewer]] = []
    _window: ClassVar[pygame.Surface | None] = None

    def __init__(self, simulator: Simulator, on_screen: bool) -> None:
        if draw.dispatch(type(simulator)) is draw.dispatch(object):
            raise ValueError(
                f"{type(simulator).__name__} has no drawing. Register one with pocketenvs.drawing.draw.register."
            )
        self.simulator, self.on_screen = simulator, on_screen
        self.size = (640, 400) if isinstance(simulator, CartPole) else (480, 480)
        self._dismissed = False
        self._last_shown = 0.0

    def show(self, state: Snapshot) -> np.ndarray | None:
        """Return the picture, (height, width, 3) uint8; on screen, show it at the world's pace and return None."""
        if self._dismissed:
            return None
        picture = pygame.Surface(self.size)
        picture.fill(PANEL)
        canvas = Canvas(picture)
        draw(self.simulator, canvas.part(canvas.area.inset(MARGIN)), state, state, 1.0)
        if not self.on_screen:
            return np.ascontiguousarray(pygame.surfarray.pixels3d(picture).swapaxes(0, 1))

        window = self._open()
        window.blit(picture, (sum(viewer.size[0] for viewer in self._showing[: self._showing.index(self)]), 0))
        pygame.display.flip()
        if window is Viewer._window and any(event.type == pygame.QUIT for event in pygame.event.get()):
            for viewer in list(self._showing):
                viewer.close()
                viewer._dismissed = True
        time.sleep(max(self._last_shown + 1 / self.simulator.render_fps - time.monotonic(), 0))
        self._last_shown = time.monotonic()
        return None

    def close(self) -> None:
        """Leave the window, and close it if it is ours and nobody else is in it."""
        if self in self._showing:
            self._showing.remove(self)
            if not self._showing and Viewer._window is not None:
                if pygame.display.get_surface() is Viewer._window:
                    pygame.display.quit()
                Viewer._window = None

    def _open(self) -> pygame.Surface:
        if threading.current_thread() is not threading.main_thread():
            raise RuntimeError("A window works only on the main thread. Use render_mode='rgb_array' on others.")
        if self not in self._showing:
            self._showing.append(self)
        window = pygame.display.get_surface()
        size = sum(viewer.size[0] for viewer in self._showing), max(viewer.size[1] for viewer in self._showing)
        if window is None or (window is Viewer._window and window.get_size() != size):
            pygame.display.init()
            pygame.display.set_caption("pocketrl")
            window = Viewer._window = pygame.display.set_mode(size)
        return window

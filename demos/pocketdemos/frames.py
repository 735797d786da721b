"""Runs the demo: in a window at 60 frames a second, or out of sight for a recording."""

import time

import pygame

from pocketdemos.layout import SIZE, Layout
from pocketdemos.lesson import SECONDS
from pocketdemos.recording import Recorder
from pocketdemos.screen import open_window, window_canvas
from pocketdemos.window import Window

FRAME = 1 / 60
SPARE = 0.002  # seconds of each frame kept for what the training overshoots
LEAST_TRAINING = 0.002
ENCORE = 6.0  # seconds that a recording goes on once training is done


def run_window(window: Window, seconds: float | None = None) -> None:
    """Show the window until it is closed, or for `seconds`."""
    layout = Layout(window)
    with open_window("pocketrl", SIZE):
        start = last = due = time.perf_counter()
        while window.open and (seconds is None or last - start < seconds):
            now = time.perf_counter()
            elapsed, last = min(now - last, 0.1), now
            exposed = False
            for event in pygame.event.get():
                exposed |= event.type in (pygame.WINDOWEXPOSED, pygame.WINDOWSIZECHANGED)
                window.handle(event)
            layout.draw(window_canvas(SIZE).surface, everything=exposed)
            pygame.display.flip()
            due = max(due + FRAME, now)  # A frame that runs long is made up for in the next.
            window.advance(elapsed, max(due - SPARE - time.perf_counter(), LEAST_TRAINING))
            time.sleep(max(due - time.perf_counter(), 0))


def record(window: Window, recorder: Recorder, seconds: float | None = None) -> None:
    """Film the window with no display, on a clock of its own, so that the film is the same on any machine."""
    layout, surface = Layout(window), pygame.Surface(SIZE)
    window.wait()
    for _ in recorder.frames(seconds or SECONDS + ENCORE):
        layout.draw(surface, everything=True)
        recorder.add(surface)
        window.advance(1 / recorder.fps, None)

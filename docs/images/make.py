"""Make the pictures of the four worlds' demos, from real runs with seed 0. Needs no display.

python docs/images/make.py
"""

from contextlib import closing
from pathlib import Path

import pygame

from pocketdemos import captions
from pocketdemos.charts import draw_learning
from pocketdemos.layout import SIZE, Layout
from pocketdemos.recording import Recorder
from pocketdemos.widgets import banner, panel
from pocketdemos.window import Window
from pocketenvs.colours import BACKGROUND
from pocketenvs.drawing import Area, Canvas

HERE = Path(__file__).parent


def run(window: Window, seconds: float) -> None:
    window.wait()
    for _ in range(round(20 * seconds)):
        window.advance(1 / 20, None)


def photograph(window: Window, frames: int = 24) -> None:
    layout, surface = Layout(window), pygame.Surface(SIZE)
    for _ in range(frames):
        window.advance(1 / 60, None)
        layout.draw(surface)
    window.wait().game.settle()
    layout.draw(surface, everything=True)
    pygame.image.save(surface, HERE / f"{window.world}.png")


def snake_film() -> None:
    """The window's main panels, without its controls."""
    recorder, surface = Recorder(HERE / "snake.gif", fps=12.5), pygame.Surface((800, 400))
    surface.fill(BACKGROUND)
    canvas = Canvas(surface)
    with closing(Window("snake", {}, None, 0)) as window:
        exhibit = window.wait()
        lesson, game = exhibit.lesson, exhibit.game
        for frame in range(round(20 * recorder.fps)):
            room = canvas.part(panel(canvas, Area(8, 8, 358, 384), "DQN, from random weights", captions.standing(game)))
            exhibit.draw(room, (-1, -1))
            banner(room, captions.ending(game) if game.blend == 1 else "")
            if frame % 4 == 0:  # The dots shift at every redraw, which is most of the file's size.
                draw_learning(canvas, Area(374, 8, 418, 384), lesson)
            recorder.add(surface)
            window.advance(1 / recorder.fps, None)
    recorder.save()


def stills() -> None:
    with closing(Window("snake", {"view": "room"}, None, 0)) as window:
        run(window, 20)
        game = window.wait().game
        for _ in range(2000):  # until a long snake has just eaten
            if game.info["score"] >= 35 and game.now["hunger"] == 2:
                break
            window.wait().lesson.play(1 / 15)
        photograph(window, frames=1)
    with closing(Window("gridworld", {}, None, 0)) as window:
        run(window, 20)
        window.wait().tool = "G"
        window.wait().click((7.5, 0.5), pygame.BUTTON_LEFT)
        run(window, 14)
        window.wait().game.restart()
        photograph(window)
    for world, frames in (("cartpole", 5), ("pendulum", 12)):  # while the shove is still drawn
        with closing(Window(world, {}, None, 0)) as window:
            run(window, 19)
            window.wait().click((-1.0, -0.7), pygame.BUTTON_LEFT)
            photograph(window, frames)


if __name__ == "__main__":
    snake_film()
    stills()

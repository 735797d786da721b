"""Snake: the little that the agent senses, drawn round its head."""

import math
from functools import partial
from typing import Any, ClassVar

import pygame

from pocketdemos.exhibits.base import Exhibit
from pocketdemos.widgets import Controls
from pocketenvs import Snake
from pocketenvs.colours import AMBER, BLUE, INK, MUTED, RED, TILE, mix
from pocketenvs.drawing import Area, Canvas
from pocketenvs.drawing.canvas import Point
from pocketenvs.drawing.scenes import between_cells, draw_board, draw_snake, stage
from pocketenvs.worlds.maps import MOVES
from pocketenvs.worlds.snake import FEATURES, TURNS


class SnakeExhibit(Exhibit):
    keys: ClassVar = {"V": "view"}

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert isinstance(self.lesson.world, Snake)
        self.world = self.lesson.world

    def draw(self, canvas: Canvas, mouse: Point) -> None:
        board, game = stage(self.world, canvas), self.game
        draw_board(self.world, board)
        draw_snake(self.world, board, game.now, game.before, game.blend)
        if not game.ended and self.world.view != "board":
            canvas.surface.set_clip(board.rect(board.area.inset(-0.2)))
            self._draw_senses(board)
            canvas.surface.set_clip(None)

    def draw_tools(self, canvas: Canvas, area: Area, controls: Controls) -> None:
        y = area.centre[1]
        for i, view in enumerate(FEATURES):
            button = Area(area.x + 74 * i, area.y + 3, 70, 30)
            controls.button(canvas, button, view.title(), partial(self.rebuild, view=view), view == self.world.view)
        legend = [("danger", RED), ("food", AMBER)] + [("room", BLUE)] * (self.world.view == "room")
        if self.world.view == "board":
            canvas.text("It sees every cell", (area.right, y), 12, INK, "midright")
            return
        x = area.right
        for name, colour in reversed(legend):
            x -= canvas.text(name, (x, y), 12, MUTED, "midright") + 9
            canvas.disc((x, y), 4, colour)
            x -= 16
        canvas.text("It senses", (x, y), 12, INK, "midright")

    def key(self, key: int) -> None:
        if key == pygame.K_v:
            views = list(FEATURES)
            self.rebuild(view=views[(views.index(self.world.view) + 1) % len(views)])

    def _draw_senses(self, board: Canvas) -> None:
        """All of it is read from the observation, so it is just what the agent gets."""
        senses = dict(zip(FEATURES[self.world.view], self.game.obs, strict=True))
        x, y = between_cells(self.world, self.game.before["head"], self.game.now["head"], self.game.blend)
        for way, name in enumerate(("up", "right", "down", "left")):
            if senses[f"food {name}"]:
                down, right = MOVES[way]
                board.arrow((x + 0.58 * right, y + 0.58 * down), way * math.pi / 2, 0.22, AMBER)
        for move, turn in zip(("straight", "left", "right"), TURNS, strict=True):
            down, right = MOVES[(int(self.game.now["heading"]) + turn) % 4]
            if senses[f"danger {move}"]:
                board.box(
                    Area(x + 0.5 * right, y + 0.5 * down, 0, 0).inset(
                        -0.06 - 0.3 * abs(down), -0.06 - 0.3 * abs(right)
                    ),
                    RED,
                    0.06,
                )
            elif self.world.view == "room":
                centre, room = (x + 1.05 * right, y + 1.05 * down), float(senses[f"room {move}"])
                board.disc(centre, 0.3, mix(TILE, BLUE, 0.55 if senses[f"tail {move}"] else 0.15))
                board.text(f"{100 * room:.0f}", centre, 0.24, INK, "center", bold=True)

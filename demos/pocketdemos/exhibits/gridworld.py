"""GridWorld: a heat map of values with the policy's arrows, and a map to paint on."""

import math
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pygame

from pocketdemos.exhibits.base import Exhibit
from pocketdemos.survey import Survey, heat
from pocketdemos.widgets import Controls
from pocketenvs import GridWorld
from pocketenvs.colours import INK, MUTED, mix
from pocketenvs.drawing import Area, Canvas
from pocketenvs.drawing.canvas import Point
from pocketenvs.drawing.scenes import draw_map, draw_walker, stage
from pocketenvs.worlds.maps import LETTERS

TOOLS = {"#": "Wall", "X": "Pit", "G": "Goal", ".": "Erase"}
TOOL_KEYS = {pygame.K_w: "#", pygame.K_x: "X", pygame.K_g: "G"}
SMALLEST_ARROW = 14  # pixels a cell


class GridWorldExhibit(Exhibit):
    keys: ClassVar = {"W X G": "wall, pit, goal"}

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert isinstance(self.lesson.world, GridWorld)
        self.world = self.lesson.world
        self.survey = Survey(self.world, self.lesson.agent)
        self.tool = self._brush = "#"
        self._painted: tuple[int, int] | None = None
        self._picture: pygame.Surface | None = None
        self._frames = 0

    def draw(self, canvas: Canvas, mouse: Point) -> None:
        board = stage(self.world, canvas)
        rect = board.rect(board.area)
        self._frames += 1
        if self._frames % 4 == 2 or self._picture is None:
            self.survey.look()
        stale = self._frames % (8 * (1 + self.world.cells.size // 200)) == 3
        if stale or self._picture is None or self._picture.get_size() != rect.size:
            self._draw_map(board)
            self._picture = pygame.Surface(rect.size)
            self._picture.blit(canvas.surface, (0, 0), rect)
        canvas.surface.blit(self._picture, rect)
        if cell := self._cell(mouse):
            pygame.draw.rect(canvas.surface, INK, board.rect(Area(cell[1], cell[0], 1, 1)), 1)
        draw_walker(board, self.game.now, self.game.before, self.game.blend)

    def draw_tools(self, canvas: Canvas, area: Area, controls: Controls) -> None:
        x = area.x + canvas.text("Click to add", (area.x, area.centre[1]), 12, MUTED) + 10
        for letter, name in TOOLS.items():
            choose = partial(setattr, self, "tool", letter)
            controls.button(canvas, Area(x, area.y + 3, 58, 30), name, choose, self.tool == letter)
            x += 62
        legend = Area(area.right - 130, area.y + 22, 130, 8)
        for i in range(26):
            canvas.box(Area(legend.x + 5 * i, legend.y, 5, legend.height), heat(i / 12.5 - 1))
        for label, x, anchor in (
            ("−1", legend.x, "midleft"),
            ("value", legend.centre[0], "center"),
            ("+1", legend.right, "midright"),
        ):
            canvas.text(label, (x, area.y + 10), 11, MUTED, anchor)

    def click(self, point: Point, button: int) -> None:
        self._brush, self._painted = self.tool if button == pygame.BUTTON_LEFT else ".", None
        if cell := self._cell(point):
            letter = LETTERS[self.world.cells.data[cell]]
            if letter in ("G", self._brush):
                self._brush = "G" if letter == "G" else "."  # The goal can be dragged, and a second click erases.
        self.drag(point, (0, 0))

    def drag(self, point: Point, moved: Point) -> None:
        cell = self._cell(point)
        if cell is None or cell == self._painted or LETTERS[self.world.cells.data[cell]] == self._brush:
            return
        self._painted = cell
        try:
            self.world.put(*cell, self._brush)
        except ValueError:
            self.say(
                "The start must stay clear." if cell == self.world.start else "That would leave no way to the goal."
            )
            return
        if cell == (int(self.game.now["row"]), int(self.game.now["column"])):
            self.game.restart()
        if len(self.lesson.moves):
            self.say("The moves that you recorded were for the old map, so it won't learn them.")
        self.lesson.changed("goal moved" if self._brush == "G" else "map edited", relearn=True)
        self._picture = None

    def key(self, key: int) -> None:
        self.tool = TOOL_KEYS.get(key, self.tool)

    def _draw_map(self, board: Canvas) -> None:
        cells = self.survey.floor()
        draw_map(self.world, board, {cell: heat(self.survey.values[cell]) for cell in cells})
        if board.scale >= SMALLEST_ARROW:
            for row, column in cells:
                x, y = board.locate(tuple(np.round(board.pixel((column + 0.5, row + 0.5)))))
                board.arrow((x, y), self.survey.actions[row, column] * math.pi / 2, 0.26, mix(MUTED, INK, 0.6))

    def _cell(self, point: Point) -> tuple[int, int] | None:
        row, column = math.floor(point[1]), math.floor(point[0])
        return (row, column) if 0 <= row < self.world.rows and 0 <= column < self.world.columns else None

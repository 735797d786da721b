"""The worlds as text. Shapes carry the meaning, so they read without colour too."""

import math
from itertools import pairwise, product

import numpy as np
from rich.color import Color
from rich.style import Style
from rich.text import Text

from pocketdemos.game import Game
from pocketdemos.survey import Survey, heat
from pocketenvs import CartPole, GridWorld, Pendulum, Snake
from pocketenvs.colours import AMBER, BLUE, GREEN, INK, RED, STONE, TEAL, Colour, mix
from pocketenvs.worlds.cartpole import TRACK
from pocketenvs.worlds.maps import GOAL, PIT, WALL

Tile = tuple[str, Style]
"""One cell: two characters, which are doubled each way if there is room."""

BRAILLE = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])


def style(colour: Colour, background: Colour | None = None) -> Style:
    """A terminal style in the window's colours."""
    return Style(color=Color.from_rgb(*colour), bgcolor=background and Color.from_rgb(*background))


def sketch(game: Game, width: int, height: int, survey: Survey | None = None) -> Text:
    """Draw the game of a bundled world in at most `width` × `height` characters."""
    world = game.world
    if isinstance(world, Snake):
        return _snake(world, game, width, height)
    if isinstance(world, GridWorld):
        return _gridworld(world, game, width, height, survey)
    dots = _Dots(width, height)
    if isinstance(world, CartPole):
        _cartpole(game, dots)
    elif isinstance(world, Pendulum):
        _pendulum(game, dots)
    return dots.text()


def _snake(world: Snake, game: Game, width: int, height: int) -> Text:
    """Where there is room, the cells stand apart and the body is linked across the gaps, so that its coils show."""
    pitch = 2 if 2 * world.size - 1 <= min(width // 2, height) else 1
    side, length = pitch * (world.size - 1) + 1, int(game.now["length"])
    tiles = {(y, x): ("  ", Style()) for y, x in product(range(side), repeat=2) if y % pitch or x % pitch}

    def place(cell: np.ndarray) -> tuple[int, int]:
        return pitch * (int(cell) // world.size), pitch * (int(cell) % world.size)

    bright = RED if game.terminated and game.now["food"] >= 0 else GREEN
    path = [place(cell) for cell in np.argsort(game.now["body"])[-length:]]
    for i, (back, front) in enumerate(pairwise(path)):
        link = (back[0] + front[0]) // 2, (back[1] + front[1]) // 2
        tiles[back] = tiles[link] = "▓▓", style(mix(TEAL, bright, i / length))
    tiles[path[-1]] = "██", style(bright)
    if game.now["food"] >= 0:
        tiles[place(game.now["food"])] = "()", style(RED) + Style(bold=True)
    return _board(tiles, (side, side), path[-1], width, height)


def _gridworld(world: GridWorld, game: Game, width: int, height: int, survey: Survey | None) -> Text:
    tiles: dict[tuple[int, int], Tile] = {}
    if survey is not None:
        survey.look()
        for cell in survey.floor():
            tiles[cell] = "↑→↓←"[survey.actions[cell]] + " ", style(INK, heat(survey.values[cell]))
    for kind, tile in {WALL: ("▒▒", style(STONE)), PIT: ("XX", style(RED)), GOAL: ("**", style(AMBER))}.items():
        for row, column in np.argwhere(world.cells.data == kind).tolist():
            tiles[row, column] = tile
    here = int(game.now["row"]), int(game.now["column"])
    tiles[here] = "██", style(BLUE)
    return _board(tiles, (world.rows, world.columns), here, width, height)


def _board(
    tiles: dict[tuple[int, int], Tile], shape: tuple[int, int], focus: tuple[int, int], width: int, height: int
) -> Text:
    """A board that is too large for its room is shown round `focus`."""
    large = 4 * shape[1] <= width and 2 * shape[0] <= height

    def visible(size: int, room: int, centre: int) -> range:
        first = max(min(centre - room // 2, size - room), 0)
        return range(first, min(first + room, size))

    lines, empty = [], ("· ", style(STONE))
    for row in visible(shape[0], height, focus[0]):
        for half in range(1 + large):
            lines.append(line := Text())
            for column in visible(shape[1], width // 2, focus[1]):
                letters, look = tiles.get((row, column), empty)
                if large:
                    letters = letters * 2 if letters[1] != " " else "    " if half else f" {letters} "
                line.append(letters, look)
    return Text("\n").join(lines)


class _Dots:
    """A picture in braille: 2 × 4 dots to a character, which makes the dots about square."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = 2 * width, 4 * height
        self._lit = np.zeros((self.height, self.width), bool)
        self._styles: dict[tuple[int, int], Style] = {}

    def line(self, start: tuple[float, float], end: tuple[float, float], radius: float, colour: Colour) -> None:
        y, x = np.indices(self._lit.shape) - np.array(start[::-1])[:, None, None]
        right, down = end[0] - start[0], end[1] - start[1]
        along = np.clip((x * right + y * down) / max(right**2 + down**2, 1e-9), 0, 1)
        near = np.hypot(x - along * right, y - along * down) <= radius
        self._lit |= near
        self._styles |= dict.fromkeys(map(tuple, (np.argwhere(near) // (4, 2)).tolist()), style(colour))

    def text(self) -> Text:
        codes = (self._lit.reshape(self.height // 4, 4, -1, 2) * BRAILLE[:, None, :]).sum(axis=(1, 3))
        lines = [Text() for _ in codes]
        for (row, column), code in np.ndenumerate(codes):
            lines[row].append(chr(0x2800 + code) if code else " ", self._styles.get((row, column)))
        return Text("\n").join(lines)


def _cartpole(game: Game, dots: _Dots) -> None:
    x, y = dots.width / 2 * (1 + 0.86 * float(game.now["x"]) / TRACK), round(0.72 * dots.height)
    angle, length = float(game.now["angle"]), 0.5 * dots.height
    dots.line((0, y + 8), (dots.width, y + 8), 0.5, STONE)
    dots.line(
        (x, y), (x + length * math.sin(angle), y - length * math.cos(angle)), 1.1, RED if game.terminated else AMBER
    )
    dots.line((x - 5, y + 2), (x + 5, y + 2), 3.2, BLUE)


def _pendulum(game: Game, dots: _Dots) -> None:
    x, y, angle = dots.width / 2, dots.height / 2, float(game.now["angle"])
    length = 0.85 * min(x, y)
    dots.line((x, y - 1.12 * length), (x, y - 1.12 * length), 1.2, GREEN)
    colour = GREEN if math.cos(angle) > 0.97 else AMBER
    dots.line((x, y), (x + length * math.sin(angle), y - length * math.cos(angle)), 1.6, colour)
    dots.line((x, y), (x, y), 3, BLUE)

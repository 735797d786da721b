"""How each bundled world looks, at any size and at any moment between two steps."""

import math
from collections.abc import Mapping
from functools import singledispatch
from itertools import pairwise

import numpy as np

from pocketenvs.colours import AMBER, BACKGROUND, BLUE, GREEN, INK, PANEL, RAISED, RED, STONE, TEAL, TILE, Colour, mix
from pocketenvs.drawing.canvas import Area, Canvas, Point
from pocketenvs.simulator import Simulator
from pocketenvs.worlds.cartpole import TILT, TRACK, CartPole
from pocketenvs.worlds.connect4 import COLUMNS, LINES, ROWS, ConnectFour
from pocketenvs.worlds.gridworld import GridWorld
from pocketenvs.worlds.maps import GOAL, MOVES, PIT, WALL
from pocketenvs.worlds.pendulum import MAX_TORQUE, Pendulum
from pocketenvs.worlds.snake import Snake

STONES = (AMBER, RED)  # of Connect Four's seats

Snapshot = Mapping[str, np.ndarray]
"""The state of one copy, as `Runner.snapshot` returns it."""


@singledispatch
def draw(world: Simulator, canvas: Canvas, now: Snapshot, before: Snapshot, blend: float) -> None:
    """Draw a world `blend` (0 to 1) of the way from `before` to `now`. Add your own with `@draw.register`."""
    raise NotImplementedError(
        f"{type(world).__name__} cannot be drawn yet. Register a function for it with pocketenvs.drawing.draw.register."
    )


def stage(world: Simulator, canvas: Canvas) -> Canvas:
    """Return the canvas in a bundled world's own units: cells from the top left, or metres from the pivot."""
    if isinstance(world, GridWorld):
        return canvas.fit(Area(0, 0, world.columns, world.rows))
    if isinstance(world, Snake):
        return canvas.fit(Area(0, 0, world.size, world.size))
    if isinstance(world, ConnectFour):
        return canvas.fit(Area(-0.2, -0.2, COLUMNS + 0.4, ROWS + 0.4))
    if isinstance(world, CartPole):
        height = max(2.25 * world.length.item(), 1.9)
        return canvas.fit(Area(-TRACK - 0.4, -height, 2 * TRACK + 0.8, height + 0.9))
    reach = max(world.length.item() if isinstance(world, Pendulum) else 0, 1.2) * 1.2
    return canvas.fit(Area(-reach, -reach, 2 * reach, 2 * reach))


def between(now: Snapshot, before: Snapshot, blend: float, name: str) -> float:
    """Return a number of the state, `blend` of the way from `before` to `now`."""
    return float(before[name]) + (float(now[name]) - float(before[name])) * blend


def between_cells(world: Snake, start: np.ndarray, end: np.ndarray, blend: float) -> Point:
    """Return the point of Snake's stage that lies `blend` of the way from one cell's centre to another's."""
    return _along(_centre(world, start), _centre(world, end), blend)


@draw.register
def _gridworld(world: GridWorld, canvas: Canvas, now: Snapshot, before: Snapshot, blend: float) -> None:
    board = stage(world, canvas)
    draw_map(world, board, {})
    draw_walker(board, now, before, blend)


def draw_map(world: GridWorld, board: Canvas, floors: Mapping[tuple[int, int], Colour]) -> None:
    """Draw the cells on the world's stage, those in `floors` with the colour given."""
    for row, kinds in enumerate(world.cells.tolist()):
        for column, kind in enumerate(kinds):
            tile = Area(column, row, 1, 1).inset(0.03)
            if kind == WALL:
                board.box(tile, mix(STONE, PANEL, 0.45), 0.12)
                board.box(tile._replace(height=0.83), STONE, 0.12)
                continue
            board.box(tile, floors.get((row, column), TILE), 0.12)
            if kind == PIT:
                board.disc(tile.centre, 0.36, RED)
                board.disc(tile.centre, 0.31, mix(RED, BACKGROUND, 0.75))
                board.disc((column + 0.5, row + 0.54), 0.25, BACKGROUND)
            elif kind == GOAL:
                board.glow(tile.centre, 0.5, AMBER)
                rays = [(i * math.pi / 5, 0.16 if i % 2 else 0.36) for i in range(10)]
                board.polygon([_towards((column + 0.5, row + 0.53), angle, size) for angle, size in rays], AMBER)
    board.text("S", (world.start[1] + 0.2, world.start[0] + 0.22), 0.22, INK, "center", bold=True)


def draw_walker(board: Canvas, now: Snapshot, before: Snapshot, blend: float) -> None:
    """Draw GridWorld's agent on the world's stage."""
    x, y = (between(now, before, blend, name) + 0.5 for name in ("column", "row"))
    right, down = (0.05 * float(now[name] - before[name]) for name in ("column", "row"))
    board.disc((x, y + 0.03), 0.3, BACKGROUND)
    board.disc((x, y), 0.29, INK)
    for side in (-0.1, 0.1):
        board.disc((x + side + right, y - 0.03 + down), 0.05, BACKGROUND)


@draw.register
def _snake(world: Snake, canvas: Canvas, now: Snapshot, before: Snapshot, blend: float) -> None:
    board = stage(world, canvas)
    draw_board(world, board)
    draw_snake(world, board, now, before, blend)


def draw_board(world: Snake, board: Canvas) -> None:
    """Draw Snake's empty board on the world's stage."""
    board.box(board.area, TILE)
    shade = mix(TILE, RAISED, 0.3)
    for row in range(world.size):
        for column in range(row % 2, world.size, 2):
            board.box(Area(column, row, 1, 1), shade)


def draw_snake(world: Snake, board: Canvas, now: Snapshot, before: Snapshot, blend: float) -> None:
    """Draw the snake and its food on the world's stage."""

    def tail_to_head(state: Snapshot) -> list[Point]:
        return [_centre(world, cell) for cell in np.argsort(state["body"])[-int(state["length"]) :]]

    food = now["food"] if blend > 0.6 else before["food"]
    if food >= 0:
        x, y = _centre(world, food)
        board.glow((x, y), 0.5, RED)
        board.disc((x, y + 0.02), 0.29, RED)
        board.disc((x - 0.1, y - 0.08), 0.06, mix(RED, INK, 0.7))
        board.line((x + 0.02, y - 0.27), (x + 0.13, y - 0.36), GREEN, 0.1)

    path = tail_to_head(now)
    moved = now["head"] != before["head"]
    if moved and blend < 1:
        path[-1] = _along(path[-2], path[-1], blend)
        path.insert(0, _along(tail_to_head(before)[0], path[0], blend))
    crashed = not moved and now["hunger"] > before["hunger"]
    bright = RED if crashed else GREEN
    for i, (a, b) in enumerate(pairwise(path)):
        link = Area(min(a[0], b[0]), min(a[1], b[1]), abs(a[0] - b[0]), abs(a[1] - b[1]))
        board.box(link.inset(-0.35), mix(TEAL, bright, round(24 * (i + 1) / (len(path) - 1)) / 24), 0.35)

    (x, y), (down, right) = path[-1], MOVES[int(now["heading"])]
    board.disc((x, y), 0.41, bright)
    for side in (-0.18, 0.18):
        eye = x + 0.1 * right + side * down, y + 0.1 * down + side * right
        board.disc(eye, 0.12, INK)
        board.disc((eye[0] + 0.04 * right, eye[1] + 0.04 * down), 0.065, BACKGROUND)


@draw.register
def _cartpole(world: CartPole, canvas: Canvas, now: Snapshot, before: Snapshot, blend: float) -> None:
    scene = stage(world, canvas)
    draw_track(world, scene, now, before, blend)
    draw_cart(world, scene, now, before, blend)


def draw_track(world: CartPole, scene: Canvas, now: Snapshot, before: Snapshot, blend: float) -> None:
    """Draw the track, and the wedge that the pole must stay in, on the world's stage."""
    x, length = between(now, before, blend, "x"), 2 * world.length.item()
    scene.box(Area(-TRACK - 0.35, 0.31, 2 * TRACK + 0.7, 0.05), STONE, 0.025)
    for metre in range(-2, 3):
        scene.box(Area(metre - 0.008, 0.4, 0.016, 0.08), STONE)
        scene.text(f"{metre} m".replace("-", "−"), (metre, 0.6), 0.12, STONE, "center")
    for side in (-1, 1):
        scene.box(Area(side * TRACK - 0.025, 0.31, 0.05, 0.22), RED, 0.025)
    scene.polygon([(x, 0), *(_towards((x, 0), TILT * i / 4, length * 1.12) for i in range(-4, 5))], TILE)


def draw_cart(world: CartPole, scene: Canvas, now: Snapshot, before: Snapshot, blend: float) -> None:
    """Draw the cart and its pole on the world's stage."""
    x, angle = between(now, before, blend, "x"), between(now, before, blend, "angle")
    length = 2 * world.length.item()
    scene.box(Area(x - 0.33, -0.04, 0.66, 0.26), BLUE, 0.06)
    for wheel in (x - 0.19, x + 0.19):
        scene.disc((wheel, 0.22), 0.095, INK)
        scene.disc((wheel, 0.22), 0.07, RAISED)
        scene.disc(_towards((wheel, 0.22), x / 0.095, 0.04), 0.017, INK)
    scene.line((x, 0), _towards((x, 0), angle, length), mix(AMBER, RED, round((angle / TILT) ** 2, 1)), 0.085)
    scene.disc((x, 0), 0.055, INK)
    scene.disc((x, 0), 0.025, RAISED)


@draw.register
def _pendulum(world: Pendulum, canvas: Canvas, now: Snapshot, before: Snapshot, blend: float) -> None:
    scene = stage(world, canvas)
    angle, length = between(now, before, blend, "angle"), world.length.item()
    for i in range(1, 48):
        scene.disc(_towards((0, 0), i * math.tau / 48, length), 0.012, STONE)
    scene.glow((0, -length), 0.24, GREEN)
    scene.disc((0, -length), 0.035, GREEN)

    sweep = float(now["torque"]) / MAX_TORQUE * 2.2
    if abs(sweep) > 0.15:
        for a, b in pairwise(np.linspace(angle, angle + sweep, 12)):
            scene.line(_towards((0, 0), a, 0.27), _towards((0, 0), b, 0.27), BLUE, 0.03)
        scene.arrow(
            _towards((0, 0), angle + sweep, 0.27), angle + sweep + math.copysign(math.pi / 2, sweep), 0.14, BLUE
        )
    colour = mix(AMBER, GREEN, round(8 * math.cos(angle) - 7, 1))
    scene.line((0, 0), _towards((0, 0), angle, length), colour, 0.12)
    scene.disc((0, 0), 0.1, INK)
    scene.disc((0, 0), 0.045, RAISED)


@draw.register
def _connect4(world: ConnectFour, canvas: Canvas, now: Snapshot, before: Snapshot, blend: float) -> None:
    board, cells = stage(world, canvas), now["board"]
    board.box(Area(-0.2, -0.2, COLUMNS + 0.4, ROWS + 0.4), RAISED, 0.3)
    for row, column in np.ndindex(cells.shape):
        board.disc((column + 0.5, row + 0.5), 0.42, BACKGROUND)
    for row, column in np.argwhere(cells):
        fallen = 1 if before["board"][row, column] else blend**2
        board.disc((column + 0.5, 0.5 + row * fallen), 0.39, STONES[cells[row, column] - 1])
    lines = cells.reshape(-1)[LINES]
    for cell in LINES[:, (lines > 0).all(axis=0) & (lines == lines[0]).all(axis=0) & (blend >= 1)].flat:
        board.disc((cell % COLUMNS + 0.5, cell // COLUMNS + 0.5), 0.13, BACKGROUND)


def _centre(world: Snake, cell: np.ndarray) -> Point:
    return int(cell) % world.size + 0.5, int(cell) // world.size + 0.5


def _towards(start: Point, angle: float, distance: float) -> Point:
    """The point at a distance and at an angle clockwise from up."""
    return start[0] + math.sin(angle) * distance, start[1] - math.cos(angle) * distance


def _along(start: Point, end: Point, share: float) -> Point:
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share

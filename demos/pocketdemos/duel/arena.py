"""Draws the fight: two figures on a beam above a city at night."""

import math
import random
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import pygame

from pocketdemos.duel.rules import EDGE
from pocketenvs.colours import AMBER, BACKGROUND, BLUE, INK, RED, STONE, Colour, mix
from pocketenvs.drawing import Area, Canvas
from pocketenvs.drawing.canvas import Point

FLOOR = 392  # the top of the beam
STEP = 44  # from one position to the next
GAP = 96  # from the middle of the fight to each fighter
HEIGHTS = (-158, -108, -52)  # of the three lines, above the floor
SKY: tuple[Colour, Colour] = (17, 18, 46), (116, 58, 110)
STEEL: Colour = (196, 205, 224)


class Pose(NamedTuple):
    """One frame of the fight. Heights are relative to the floor, and shares run from 0 to 1."""

    position: float  # in steps
    sword: float  # the height of its tip
    shield: float
    lunge: float
    parried: bool
    age: float  # seconds since the latest exchange
    fall: float  # seconds that the loser has been falling
    time: float


def draw_backdrop(canvas: Canvas, area: Area) -> None:
    """The sky, the city and the beam."""
    rect = canvas.rect(area)
    canvas.surface.blit(_backdrop(rect.size, area), rect)


@lru_cache(maxsize=1)
def _backdrop(pixels: tuple[int, int], area: Area) -> pygame.Surface:
    surface = pygame.Surface(pixels)
    canvas, rng, middle = Canvas(surface, max(pixels[0], 1) / area.width), random.Random(4), area.width / 2
    for y in range(pixels[1]):
        surface.fill(mix(*SKY, (y / pixels[1]) ** 1.6), (0, y, pixels[0], 1))
    for _ in range(90):
        star = rng.uniform(0, area.width), rng.uniform(0, 300)
        if abs(star[0] - middle) > 310 or star[1] > 170:  # clear of the lettering
            canvas.disc(star, rng.uniform(0.6, 1.4), mix(SKY[0], INK, rng.uniform(0.3, 0.9)))
    canvas.glow((middle + 425, 96), 190, (255, 196, 170))
    canvas.disc((middle + 425, 96), 50, (255, 230, 205))
    for shade, tallest in (0.38, 190), (0.72, 120):
        x, colour = -20.0, mix(SKY[1], BACKGROUND, shade)
        while x < area.width:
            width, height = rng.uniform(40, 90), rng.uniform(0.35, 1) * tallest
            canvas.box(Area(x, area.height - height, width, height + 1), colour)
            for _ in range(int(width * height / 900)):
                column, row = rng.randrange(int(width / 11) - 1), rng.randrange(int(height / 13))
                canvas.box(
                    Area(x + 9 + 11 * column, area.height - height + 9 + 13 * row, 4, 5), mix(colour, AMBER, 0.4)
                )
            x += width + rng.uniform(0, 10)
    half = (EDGE - 0.6) * STEP + GAP
    for side in -1, 1:
        x = middle + side * (half - 150)
        canvas.box(Area(x - 9, FLOOR, 18, area.height), (24, 24, 42))
        canvas.line((x, FLOOR + 90), (x + side * 90, FLOOR + 14), (24, 24, 42), 8)
        canvas.line((x, FLOOR + 90), (x - side * 90, FLOOR + 14), (24, 24, 42), 8)
    canvas.box(Area(middle - half, FLOOR, 2 * half, 18), (32, 34, 56), 4)
    canvas.box(Area(middle - half, FLOOR, 2 * half, 3), STONE)
    for step in range(1 - EDGE, EDGE):
        danger = max(abs(step) - EDGE + 4, 0) / 3
        x = middle + step * STEP + math.copysign(GAP, step) * bool(step)
        canvas.disc((x, FLOOR + 10), 2.5, mix(STONE, RED, danger))
    return surface


def draw_fighters(canvas: Canvas, middle: float, pose: Pose) -> None:
    """The player on the left, the robot on the right, and the sparks between them."""
    x, drop = middle + pose.position * STEP, 900 * pose.fall**2
    drift, tumble = 90 * pose.fall, 2.6 * pose.fall
    player = (x - GAP - drift, FLOOR + drop, -tumble) if pose.position < 0 else (x - GAP, FLOOR, 0.0)
    robot = (x + GAP + drift, FLOOR + drop, tumble) if pose.position > 0 else (x + GAP, FLOOR, 0.0)
    _robot(_Puppet(canvas, *robot), pose)
    _player(_Puppet(canvas, *player), pose)
    if pose.age < 0.45:
        impact = (x + GAP - (66 if pose.parried else 14), FLOOR + pose.sword)
        _sparks(canvas, impact, pose.age, AMBER if pose.parried else BLUE, seed=round(pose.time - pose.age, 1))


class _Puppet(NamedTuple):
    """Draws about a point between a figure's feet, turned by `tilt` radians."""

    canvas: Canvas
    x: float
    y: float
    tilt: float

    def at(self, point: Point) -> Point:
        sin, cos, (x, y) = math.sin(self.tilt), math.cos(self.tilt), point
        return self.x + x * cos - y * sin, self.y + x * sin + y * cos

    def stroke(self, colour: Colour, width: float, *points: Point) -> None:
        for start, end in pairwise(points):
            self.canvas.line(self.at(start), self.at(end), colour, width)

    def limb(self, colour: Colour, width: float, start: Point, end: Point, length: float, bend: int) -> None:
        """Two bones of `length` each, with the joint to one side."""
        dx, dy = end[0] - start[0], end[1] - start[1]
        span = max(math.hypot(dx, dy), 1)
        out = bend * math.sqrt(max(length**2 - span**2 / 4, 0)) / span
        self.stroke(colour, width, start, (start[0] + dx / 2 + dy * out, start[1] + dy / 2 - dx * out), end)


def _player(puppet: _Puppet, pose: Pose) -> None:
    lunge, bob, shade = pose.lunge, 2.5 * math.sin(4 * pose.time), mix(BLUE, BACKGROUND, 0.4)
    crouch = lunge * (8 + (pose.sword - HEIGHTS[0]) * 0.16)
    hip = (-6 + 26 * lunge, -68 + crouch + bob)
    neck = (hip[0] + 5 + 16 * lunge, hip[1] - 54 + 4 * lunge)
    head = (neck[0] + 3, neck[1] - 23)
    scarf = [(neck[0] - 9 * i, neck[1] - 4 + i * (1.2 + 1.1 * math.sin(7 * pose.time - i))) for i in range(7)]
    puppet.stroke(AMBER, 7, *scarf)
    puppet.limb(shade, 13, hip, (-38, -6), 40, 1)
    puppet.limb(shade, 10, (neck[0] - 2, neck[1] + 8), (hip[0] - 34 - 14 * lunge, hip[1] - 16), 28, -1)
    puppet.limb(BLUE, 14, hip, (28 + 44 * lunge, -7), 40, 1)
    puppet.stroke(BLUE, 25, (hip[0], hip[1] - 4), (neck[0], neck[1] + 10))
    puppet.canvas.disc(puppet.at(head), 17, INK)
    puppet.stroke(BACKGROUND, 9, (head[0] + 3, head[1] - 2), (head[0] + 11, head[1] - 2))
    puppet.stroke(AMBER, 8, (neck[0] - 8, neck[1] - 3), (neck[0] + 9, neck[1] - 2))
    reach = 2 * GAP - (66 if pose.parried else 10)
    tip = (104 + (reach - 104) * lunge, -150 + bob + (pose.sword + 150) * lunge)
    hand = (34 + (reach - 116) * lunge, -98 + bob + (0.55 * (pose.sword + 108) + 2) * lunge)
    puppet.limb(mix(BLUE, INK, 0.25), 10, (neck[0], neck[1] + 10), hand, 27, -1)
    for share in 0.25, 0.55, 0.85:
        glow = hand[0] + (tip[0] - hand[0]) * share, hand[1] + (tip[1] - hand[1]) * share
        puppet.canvas.glow(puppet.at(glow), 34, BLUE)
    puppet.stroke((150, 215, 255), 6, hand, tip)
    puppet.stroke((255, 255, 255), 2.5, hand, tip)
    puppet.canvas.disc(puppet.at(hand), 7, STEEL)


def _robot(puppet: _Puppet, pose: Pose) -> None:
    hurt = 0.0 if pose.parried else max(1 - pose.age / 0.3, 0)
    push = pose.lunge if pose.parried else 0.0
    body, bob = mix(RED, (255, 255, 255), hurt), 2 * math.sin(3 * pose.time + 1)
    shade = mix(body, BACKGROUND, 0.45)
    hip = (4 + 8 * hurt - 8 * push, -66 + bob + (pose.shield - HEIGHTS[0]) * 0.07)
    neck = (hip[0] - 3 + 18 * hurt - 8 * push, hip[1] - 56)
    head = (neck[0] - 2 + 5 * hurt, neck[1] - 24)
    puppet.limb(shade, 15, hip, (36, -7), 38, -1)
    puppet.limb(shade, 11, (neck[0] + 8, neck[1] + 12), (hip[0] + 30, hip[1] - 6), 27, 1)
    puppet.limb(body, 16, hip, (-28, -8), 38, -1)
    puppet.stroke(body, 38, (hip[0], hip[1] - 14), (neck[0], neck[1] + 17))
    aerial = (head[0] + 12, head[1] - 33)
    puppet.stroke(STEEL, 3, head, aerial)
    puppet.canvas.glow(puppet.at(aerial), 14 + 22 * max(1 - pose.age / 0.4, 0), AMBER)  # flares as it learns
    puppet.canvas.disc(puppet.at(aerial), 4, AMBER)
    puppet.stroke(STEEL, 34, (head[0] - 6, head[1]), (head[0] + 6, head[1]))
    puppet.stroke(BACKGROUND, 16, (head[0] - 11, head[1]), (head[0] + 3, head[1]))
    puppet.canvas.disc(puppet.at((head[0] - 10, head[1])), 4.5, mix(RED, INK, hurt))
    grip = (-56, pose.shield + bob)
    puppet.limb(STEEL, 10, (neck[0] - 6, neck[1] + 16), grip, 36, 1)
    puppet.canvas.glow(puppet.at(grip), 58, AMBER)
    rim = [(grip[0] - 9 + 11 * (i / 3) ** 2, grip[1] + 9 * i) for i in range(-3, 4)]
    puppet.stroke(mix(AMBER, (255, 255, 255), push), 9, *rim)


def _sparks(canvas: Canvas, centre: Point, age: float, colour: Colour, seed: float) -> None:
    rng = random.Random(seed)
    if age < 0.15:
        canvas.glow(centre, 80, mix(colour, INK, 0.5))
    for _ in range(16):
        angle, speed = rng.uniform(0, math.tau), rng.uniform(120, 420)
        ends = [
            (centre[0] + math.cos(angle) * speed * t, centre[1] + math.sin(angle) * speed * t + 420 * t * t)
            for t in (age * 0.8, age + 0.015)
        ]
        canvas.line(ends[0], ends[1], mix((255, 255, 255), colour, age * 6), 3 * (1 - age / 0.45))

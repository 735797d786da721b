"""Redraw duel.png, connect4.png and playground.png, with no display: `python docs/images/draw_engine_demos.py`."""

import random
from pathlib import Path

import pygame

from pocketdemos.connect4 import window as board
from pocketdemos.connect4.sparring import Sparring
from pocketdemos.duel import view
from pocketdemos.duel.opponent import fight, newcomer
from pocketdemos.duel.players import scripted
from pocketdemos.duel.rules import Duel
from pocketdemos.playground import window
from pocketdemos.playground.expression import Expression
from pocketdemos.playground.sheet import Sheet
from pocketdemos.screen import window_canvas
from pocketrl import make_agent


def save(scene, size, name):
    surface = pygame.Surface(size)
    scene.draw(window_canvas(size, surface))
    pygame.image.save(surface, Path(__file__).with_name(name))


def duel():
    """The first parry near the middle of the beam, once a scripted player has struck 80 times."""
    agent, game, player = newcomer(0), Duel(), scripted("sweeps down", 0)
    scene = view.View(game, agent, name="Scripted player")
    while agent.steps < 3 * 80 or game.streak or abs(game.position) > 2:
        scene.advance(2)
        fight(agent, game, player(game.situation))
        scene.exchanged()
    scene.advance(0.1)
    save(scene, view.SIZE, "duel.png")


def connect4():
    """A random player's game, three moves in, after 400,000 moves of self-play."""
    sparring, rng = Sparring(make_agent("connect4"), 10**9), random.Random(0)
    for _ in range(40):
        sparring.study(3600, 10_000)
    scene = board.Window(sparring, "A random player")
    for _ in range(3):
        scene.drop(rng.choice(sparring.legal))
        scene.advance(1)
    scene.advance(1)
    save(scene, board.SIZE, "connect4.png")


def playground():
    sheet = Sheet(Expression("(w*x + b - 10)**2"), {"x": 2, "w": 3, "b": 1})
    sheet.finish()
    save(window.Playground(sheet), window.SIZE, "playground.png")


if __name__ == "__main__":
    duel()
    connect4()
    playground()

import math
import subprocess
import sys

import pygame
import pytest

import pocketrl
from pocketdemos.connect4.sparring import Sparring
from pocketdemos.connect4.terminal import obey
from pocketdemos.connect4.window import SIZE, Window
from pocketdemos.screen import window_canvas
from pocketenvs.drawing.scenes import STONES


@pytest.fixture(scope="module")
def agent():
    return pocketrl.make_agent("connect4")


def click(window, pixel):
    window.handle(pygame.event.Event(pygame.MOUSEBUTTONDOWN, pos=pixel, button=pygame.BUTTON_LEFT))


def test_a_click_drops_a_stone_and_the_agent_replies_once_it_has_landed(agent):
    window, surface = Window(sparring := Sparring(agent, 0)), pygame.Surface(SIZE)
    window.draw(window_canvas(SIZE, surface))
    click(window, (80, 300))
    click(window, (250, 300))  # not their turn
    window.advance(0.1)
    assert sparring.now["board"].sum() == sparring.now["board"][5, 0] == 1
    window.advance(1)
    window.draw(window_canvas(SIZE, surface))
    assert (sparring.now["board"] == 2).sum() == 1
    assert surface.get_at((83, 573))[:3] == STONES[0]


def test_it_learns_meanwhile_and_offers_its_earlier_selves(agent):
    window = Window(sparring := Sparring(agent, 60_000))
    assert obey(sparring, "easy") == "It has no weaker selves yet."
    while sparring.learning:
        sparring.study(0.5)
    window.draw(window_canvas(SIZE, pygame.Surface(SIZE)))
    click(window, window.controls.targets["Easy"].rect.center)
    assert (sparring.level, 0 < sparring.opponent.rating < agent.rating) == (0, True)


def test_games_are_counted_and_the_first_move_alternates():
    sparring = Sparring(pocketrl.make_agent("connect4"), 0)
    for seat in (0, 1):
        assert sparring.seat == seat
        while sparring.result is None:
            sparring.reply() is not None or obey(sparring, str(sparring.legal[-1] + 1))
        assert obey(sparring, "1") == "The game is over."
        last_mover = (sparring.now["moves"] - 1) % 2
        assert sparring.result == ("won" if last_mover == seat else "lost")
        obey(sparring, "")
    assert sparring.results.total() == 2
    assert Sparring(sparring.agent, math.inf).learning


def test_it_is_played_through_a_pipe():
    command = [sys.executable, "-m", "pocketrl", "demo", "connect4", "--terminal"]
    done = subprocess.run(command, input="4\r\n9\nQUIT\n", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Type a column") == 2
    assert " X" in done.stdout.split("It played")[1].split("Your move")[0]

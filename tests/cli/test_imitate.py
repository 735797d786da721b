"""From a person at the keyboard to a saved agent."""

import gymnasium
import numpy as np
import pygame
import pytest

import pocketrl
from pocketdemos import screen, showing
from pocketdemos.game import Game
from pocketdemos.keyboard import Bindings
from pocketrl.loops import imitation


@pytest.fixture
def person(monkeypatch):
    """Has each of a list of keys tapped in turn, a tenth of a second apart, in place of the window's own loop."""
    monkeypatch.setattr(screen, "has_display", lambda: True)

    def person(*keys):
        def run(show):
            show.advance(5)  # nothing happens before the first key
            for key in keys:
                for kind in (pygame.KEYDOWN, pygame.KEYUP):
                    show.handle(pygame.event.Event(kind, key=key))
                show.advance(0.1)
            show.draw(pygame.Surface(showing.SIZE))

        monkeypatch.setattr(showing, "show_in_window", run)

    return person


def test_a_person_is_recorded_and_imitated(run, refused, person, folder, monkeypatch):
    monkeypatch.setattr(imitation, "ROUND", 20)
    (folder / "map.txt").write_text("S..\n..G\n")
    person(pygame.K_DOWN, pygame.K_RIGHT, pygame.K_RIGHT)
    for name in ("me", "me-2"):
        out = run("play gridworld --env-arg layout=map.txt --keyboard me.safetensors").out
        assert f"pocketrl imitate {name}.safetensors --env gridworld --env-arg layout=map.txt" in out
    result = run("imitate me.safetensors me-2.safetensors --env gridworld --env-arg layout=map.txt --hidden 16 --json")
    assert result.json.items() >= {"file": "gridworld-dqn.safetensors", "steps": 6, "episodes": 2, "error": 0}.items()
    scored = pocketrl.load("gridworld-dqn.safetensors").evaluate(episodes=1)
    assert (scored.lengths[0], scored.infos[0]["success"]) == (3, True)

    assert "Add --env" in refused("imitate me.safetensors")
    assert "observations are" in refused("imitate me.safetensors --env cartpole")
    assert "no file" in refused("imitate you.safetensors --env cartpole")
    assert "saved agent, not" in refused("imitate gridworld-dqn.safetensors --env gridworld")
    assert "pocketrl imitate" in refused("eval me.safetensors")
    assert "would replace" in refused("imitate me.safetensors --env gridworld --out me.safetensors")
    assert "replace a recording" in refused("train gridworld --out me.safetensors")
    assert len(list(folder.glob("*.safetensors"))) == 3


def test_mistakes_in_recording(run, refused, person, monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "0")
    car = "play MountainCar-v0 --keyboard me.safetensors"
    assert "each of the 3 actions" in refused(car)
    assert "twice" in refused(f"{car} --keys a,a,b")
    assert "can't use 'lefty'" in refused(f"{car} --keys lefty,a,b")
    assert "--record doesn't go" in refused(f"{car} --record x.gif")
    assert "end in .safetensors" in refused("play snake --keyboard me.gif")
    assert "--keyboard" in refused("play snake --keys a,b,c")
    person()
    assert "nothing was saved" in run(f"{car} --keys left,none,right").out
    monkeypatch.setattr(screen, "has_display", lambda: False)
    assert "needs a display" in refused(f"{car} --keys left,none,right")


@pytest.mark.parametrize(
    ("env", "keys", "actions"),
    [
        ("MountainCar-v0", "a,none,left", [1, 2, 0, 0]),
        ("MountainCar-v0", "a,s,left", [None, 2, 0, 0]),
        ("Pendulum-v1", "a,left", [[0], [2], [0], [-2]]),
    ],
)
def test_what_the_keys_ask_for(env, keys, actions):
    game = Game(gymnasium.make(env), 0)
    keyboard, found = Bindings(keys, game.env.action_space), []
    down, up = pygame.KEYDOWN, pygame.KEYUP
    for kind, key in ((down, pygame.K_z), (down, pygame.K_LEFT), (down, pygame.K_a), (up, pygame.K_LEFT)):
        keyboard.handle(pygame.event.Event(kind, key=key))
        found.append(np.asarray(keyboard.move(game)).tolist())
    assert found == actions

"""`pocketrl demo` and `pocketrl play`, as typed."""

import re
import subprocess
import sys

import numpy as np
import pygame
import pytest
from PIL import Image, ImageSequence

from pocketdemos import recording, screen
from pocketdemos.showing import SIZE, Showing
from pocketenvs import CartPole, SimulatorEnv
from pocketrl import make_agent
from pocketrl.cli import main

OWN_ENVIRONMENT = """
import gymnasium, numpy as np

class Corridor(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 25}
    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        self.place = 0
        return 0, {"action_mask": np.array([0, 1])}

    def step(self, action):
        assert action == 1, "only 1 is legal"
        self.place += 1
        return self.place, 1.0, self.place == 3, False, {"action_mask": np.array([0, self.place < 3])}

    def render(self):
        return np.full((4, 4, 3), (250, 0, 250), np.uint8)
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POCKETRL_JIT", "0")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(line):
        status = main(line.split())
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def frames_of(path):
    with Image.open(path) as gif:
        return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]


def test_with_no_display_the_demo_learns_snake_in_plain_text_and_ends(run, monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "1")
    status, output = run("demo --steps 60k")
    assert status == 0
    assert "\x1b" not in output
    assert "▓▓" in output
    assert float(re.search(r"mean score ([\d.]+) over 100", output)[1]) > 10


def test_a_recording_needs_no_display_and_loads_a_map(run, tmp_path):
    (tmp_path / "maze.txt").write_bytes(b"\xef\xbb\xbfs..\r\n#.g\r\n")
    assert run("demo gridworld --env-arg layout=maze.txt --record out.gif --seconds 0.4") == (0, "Recorded out.gif\n")
    frames = frames_of(tmp_path / "out.gif")
    assert len(frames) == 5
    assert not np.array_equal(frames[0], frames[-1])
    assert not pygame.display.get_init()


@pytest.mark.parametrize("world", ["gridworld", "duel"])
def test_a_recording_that_is_cut_short_says_so(run, world, monkeypatch):
    monkeypatch.setattr(recording, "MAX_FRAMES", 1)
    status, output = run(f"demo {world} --record out.gif --seconds 100")
    assert (status, "cut at its limit" in output) == (0, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("demo snek", "'snake'"),
        ("demo --agent dqm", "'dqn'"),
        ("demo pendulum --agent dqn", "SAC"),
        ("demo --env-arg sise=5", "'size'"),
        ("demo gridworld --env-arg layout=maze.txt", "maze.txt"),
        ("demo --record out.mp4", ".gif"),
        ("demo --record nowhere/out.gif", "nowhere"),
        ("demo --seconds 0", "--seconds"),
        ("demo --forget", "--forget"),
        ("demo duel --terminal", "--terminal"),
        ("play missing.safetensors", "missing.safetensors"),
    ],
)
def test_a_mistake_gets_one_line(run, line, message):
    status, output = run(line)
    assert (status, output.count("\n")) == (2, 1)
    assert message in output


@pytest.mark.parametrize(("name", "picture"), [("snake", "██"), ("FrozenLake-v1", "FFFH")])
def test_play_in_the_terminal(run, name, picture):
    make_agent(name).save("agent.safetensors")
    status, output = run("play agent.safetensors --episodes 2 --seed 0")
    assert status == 0
    assert picture in output
    assert "over 2 episodes" in output


def test_an_agent_with_memory_plays_each_episode_as_it_would_in_a_game():
    agent, env = make_agent("cartpole", "ppo", recurrent=True, hidden=(4,)), SimulatorEnv(CartPole())
    agent.network.layers[-1].weight.data[...] *= 100
    showing, surface = Showing(agent, env, 0, None), pygame.Surface(SIZE)
    for _ in range(2):
        life = agent.episode(learn=False)
        while not showing.game.ended:
            assert showing.thought.scores.tolist() == life.scores(showing.game.obs).tolist()
            assert showing.thought.action == life.act(showing.game.obs)
            showing.step()
        showing.draw(surface)
        showing.step()


def test_play_records_gymnasiums_own_environment_but_cannot_show_it_as_text(run, tmp_path):
    make_agent("CartPole-v1").save("agent.safetensors", policy_only=True)
    status, output = run("play agent.safetensors")
    assert (status, "--record" in output) == (2, True)
    assert run("play agent.safetensors --record out.gif --seed 0")[0] == 0
    assert (frames_of(tmp_path / "out.gif")[0] > 245).all(axis=2).mean() > 0.2, "its white picture is in the frame"


def test_play_honours_the_masks_of_a_users_environment_and_imports_it_only_when_told(run, tmp_path, monkeypatch):
    (tmp_path / "corridor_to_play.py").write_text(OWN_ENVIRONMENT)
    monkeypatch.syspath_prepend(tmp_path)
    make_agent("corridor_to_play:Corridor").save("agent.safetensors")
    del sys.modules["corridor_to_play"]
    status, output = run("play agent.safetensors --record out.gif")
    assert (status, "--env" in output, "corridor_to_play" in sys.modules) == (2, True, False)
    assert "Mean return 3.00" in run("play agent.safetensors --record out.gif --env corridor_to_play:Corridor")[1]
    assert np.abs(frames_of(tmp_path / "out.gif")[0][250, 230] - np.array([250, 0, 250])).max() < 10


@pytest.mark.parametrize("line", ["demo", "play agent.safetensors"])
def test_closing_the_window_ends_the_command_cleanly(run, line, monkeypatch):
    make_agent("pendulum").save("agent.safetensors")
    monkeypatch.setattr(screen, "has_display", lambda: True)
    pygame.display.init()
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    assert run(line) == (0, "")
    assert not pygame.display.get_init()


def test_the_commands_are_light_to_import():
    code = "import sys, pocketdemos.commands; sys.exit(bool({'numpy', 'pygame'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

"""The window, driven by real pygame events."""

import threading
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pygame
import pytest

import pocketrl
from pocketdemos import lesson as lesson_module
from pocketdemos import window as window_module
from pocketdemos.exhibits import EXHIBITS, physics
from pocketdemos.frames import run_window
from pocketdemos.layout import SIZE, Layout
from pocketdemos.lesson import EVERY_MOVE, FLAT_OUT
from pocketdemos.window import Window
from pocketenvs import WORLDS, SimulatorEnv
from pocketenvs.colours import AMBER
from pocketenvs.drawing import Canvas


class Person:
    """Sits at a window: posts events, and lets frames go by."""

    def __init__(self, world, agent=None, **arguments):
        self.surface = pygame.display.set_mode(SIZE)
        self.window = Window(world, arguments, agent, seed=0, steps=3000)
        self.layout = Layout(self.window)
        self.frame()

    @property
    def lesson(self):
        return self.window.wait().lesson

    def frame(self, seconds=0.0):
        for event in pygame.event.get():
            self.window.handle(event)
        self.window.wait()
        self.window.advance(seconds, None)
        self.layout.draw(self.surface)

    def post(self, kind, **details):
        pygame.event.post(pygame.event.Event(kind, **details))

    def press(self, *keys):
        for key in keys:
            self.post(pygame.KEYDOWN, key=key)
            self.post(pygame.KEYUP, key=key)
        self.frame()

    def drag(self, *pixels, button=1):
        self.post(pygame.MOUSEBUTTONDOWN, pos=pixels[0], button=button)
        for last, pixel in pairwise(pixels):
            self.post(pygame.MOUSEMOTION, pos=pixel, rel=(pixel[0] - last[0], pixel[1] - last[1]))
        self.post(pygame.MOUSEBUTTONUP, pos=pixels[-1], button=button)
        self.frame()

    def click(self, label):
        self.drag(self.window.controls.targets[label].rect.center)

    def slide_to_the_right(self, label):
        rect = self.window.controls.targets[label].rect
        self.drag(rect.center, (rect.right + 40, 0))

    def at(self, x, y):
        return tuple(map(round, self.window.stage.pixel((x, y))))


@pytest.fixture(autouse=True)
def display(monkeypatch, tmp_path):
    monkeypatch.setenv("POCKETRL_JIT", "0")
    monkeypatch.chdir(tmp_path)
    pygame.display.init()
    yield
    pygame.display.quit()


@pytest.mark.parametrize("world", EXHIBITS)
def test_the_menu_offers_every_world_with_each_agent_that_fits(world):
    person = Person("snake")
    person.click(WORLDS[world].__name__)
    for agent in person.window.agents:
        person.click(agent.upper())
        person.frame(0.4)
        assert (person.lesson.agent.name, person.lesson.agent.env_name) == (agent, world)
        assert person.lesson.game.moves > 0


def test_keys_switch_world_agent_and_view():
    person = Person("snake", size=6)
    person.press(pygame.K_v)
    assert (person.lesson.world.view, person.lesson.world.size, len(person.lesson.game.obs)) == ("room", 6, 20)
    person.frame(0.2)
    person.press(pygame.K_a)
    assert (person.lesson.agent.name, person.lesson.world.view) == ("ppo", "room")
    person.press(pygame.K_TAB)
    assert (person.lesson.agent.name, person.lesson.agent.env_name) == ("dqn", "gridworld")


def test_pause_stops_everything_and_a_step_makes_one_move():
    person = Person("cartpole")
    person.press(pygame.K_SPACE)
    person.frame(1.0)
    assert (person.lesson.agent.steps, person.lesson.game.moves) == (0, 0)
    person.press(pygame.K_n)
    person.click("Step")
    person.frame(1.0)
    assert (person.lesson.agent.steps, person.lesson.game.moves) == (2, 2)
    person.click("Resume")
    person.frame(1.0)
    assert person.lesson.agent.steps > 2


def test_at_every_move_it_learns_only_from_the_game_on_show():
    person = Person("pendulum")
    person.press(pygame.K_1)
    assert person.lesson.speed is EVERY_MOVE
    person.frame(1.0)
    assert person.lesson.agent.steps == person.lesson.game.moves == 6
    person.click("Flat out")
    assert person.lesson.speed is FLAT_OUT


def test_restart_with_a_seed():
    person = Person("snake")

    def weights():
        return person.lesson.agent.network.layers[0].weight.tolist()

    first = weights()
    person.frame(1.0)
    person.press(pygame.K_r)
    assert (person.lesson.agent.steps, weights()) == (0, first)
    person.press(pygame.K_e, pygame.K_4, pygame.K_7, pygame.K_BACKSPACE, pygame.K_q, pygame.K_2, pygame.K_RETURN)
    assert (person.lesson.agent.seed, person.window.open) == (42, True)
    assert weights() != first
    person.press(pygame.K_e, pygame.K_RETURN)
    assert person.lesson.agent.seed == 43


@pytest.mark.parametrize(
    ("world", "agent", "setting", "value"),
    [("snake", "dqn", "epsilon_end", 1), ("snake", "ppo", "entropy", 0.1), ("pendulum", "sac", "target_entropy", 0.5)],
)
def test_the_sliders_configure_the_agent(world, agent, setting, value):
    person = Person(world, agent)
    person.slide_to_the_right("Learning rate")
    person.slide_to_the_right("Exploration")
    settings = person.lesson.agent.settings
    assert (settings.lr, getattr(settings, setting), person.lesson.exploration) == (0.1, value, value)


def test_saving_overwrites_nothing(tmp_path):
    person = Person("snake", size=6)
    person.press(pygame.K_s)
    person.frame(1.0)
    person.click("Save")
    first, second = (pocketrl.load(tmp_path / name) for name in ("snake.safetensors", "snake-2.safetensors"))
    assert (first.steps, second.steps, second.env_args["size"]) == (0, person.lesson.agent.steps, 6)
    assert "snake-2.safetensors" in person.window.message


def test_the_arrow_keys_take_over_and_enter_hands_back(monkeypatch):
    monkeypatch.setattr(lesson_module, "TEACHING_SECONDS", 0)
    person = Person("gridworld")
    person.press(pygame.K_RIGHT, pygame.K_RIGHT, pygame.K_LEFT)
    person.frame(1.0)
    game = person.lesson.game
    assert (game.moves, game.now["row"], game.now["column"]) == (3, 0, 1)
    person.press(pygame.K_RETURN)
    person.frame(0.2)
    assert game.moves > 3


def test_taking_over_teaches_the_agent():
    person = Person("gridworld", layout="S..\n..G")
    person.press(pygame.K_1, pygame.K_DOWN, pygame.K_RIGHT, pygame.K_RIGHT)
    person.frame(0.21)
    env = SimulatorEnv(person.lesson.world)
    route = [env.reset()[0], env.step(2)[0], env.step(1)[0]]
    missed = np.mean(person.lesson.agent.batch_policy(route) != [2, 1, 1])
    person.press(pygame.K_RETURN)
    assert person.lesson.agent.batch_policy(route).tolist() == [2, 1, 1]
    assert missed > 0
    assert person.window.message == f"It learned your 3 moves. Its error on your play was {missed:.0%}, and is now 0%."
    assert (person.lesson.person, person.lesson.marks, len(person.lesson.moves)) == (None, [(0, "your moves")], 0)


def test_an_edit_says_that_it_drops_the_moves_recorded_before_it():
    person = Person("gridworld", layout="S...\n....\n...G")
    person.press(pygame.K_1, pygame.K_DOWN)
    person.frame(0.1)
    assert len(person.lesson.moves) == 1
    person.drag(person.at(2.5, 0.5))
    assert (len(person.lesson.moves), "old map" in person.window.message) == (0, True)


def test_a_person_steers_the_snake_by_the_compass_and_cannot_reverse():
    person = Person("snake")
    for key, heading in [(pygame.K_LEFT, 1), (pygame.K_UP, 0), (pygame.K_LEFT, 3), (pygame.K_DOWN, 2)]:
        person.press(key)
        person.frame(0.15)
        assert person.lesson.game.now["heading"] == heading


@pytest.mark.parametrize(("world", "variable"), [("cartpole", "speed"), ("pendulum", "torque")])
def test_a_held_key_keeps_pushing(world, variable):
    person = Person(world)
    person.post(pygame.KEYDOWN, key=pygame.K_LEFT)
    person.frame(0.35)
    assert person.lesson.game.now[variable] < -0.7


def test_clicks_edit_the_maze_and_a_restart_or_a_save_keeps_the_edits():
    person = Person("gridworld", layout="S...\n....\n...G")
    world = person.lesson.world
    person.drag(person.at(1.5, 0.5), person.at(1.5, 1.5), person.at(1.5, 2.5))
    assert world.layout == "S#..\n.#..\n...G\n"
    assert "no way" in person.window.message
    person.press(pygame.K_x)
    person.drag(person.at(2.5, 0.5))
    person.drag(person.at(1.5, 1.5), button=3)
    person.drag(person.at(3.5, 2.5), person.at(3.5, 0.5))
    assert world.layout == "S#XG\n....\n....\n"
    assert person.lesson.game.obs[1] == 3
    assert list(person.surface.get_at(person.at(3.5, 0.5)))[:3] == pytest.approx(AMBER, abs=5)
    person.drag(person.at(2.5, 0.5))
    person.press(pygame.K_s, pygame.K_r)
    assert person.lesson.world.layout == "S#.G\n....\n....\n"
    assert pocketrl.load("gridworld.safetensors").env_args["layout"] == person.lesson.world.layout


@pytest.mark.parametrize("world", ["cartpole", "pendulum"])
def test_shoves_and_sliders_reach_the_physics(world):
    person = Person(world)
    state = person.lesson.game.env.runner.state
    state["angle"].assign(0), state["spin"].assign(0)
    person.lesson.changed()
    person.drag(person.at(-0.8, -0.6))
    assert person.lesson.game.obs[-1] == pytest.approx(person.window.exhibit.push)
    person.drag(person.at(0.8, -0.6), person.at(0.3, -0.6))
    assert state["spin"].item() < -0.5
    person.slide_to_the_right("Gravity")
    person.slide_to_the_right("Length")
    trained_in = person.lesson.agent.runner.simulator
    assert (trained_in.gravity.item(), trained_in.length.item()) == (25, person.window.exhibit.lengths[1])


@pytest.mark.parametrize("size", [(1, 1), (300, 900), (1900, 500)])
@pytest.mark.parametrize("world", ["gridworld", "cartpole"])
def test_any_size_of_window_keeps_the_controls_inside(world, size):
    person = Person(world)
    person.surface = pygame.display.set_mode(size)
    person.frame(0.1)
    if size != (1, 1):
        assert all(person.surface.get_rect().contains(t.rect) for t in person.window.controls.targets.values())
        person.click("Pause")
        assert person.window.paused


def test_weights_that_blow_up_stop_the_lesson_but_not_the_window():
    person = Person("gridworld")
    person.lesson.agent.configure(warmup=0)
    person.lesson.agent.network.layers[-1].bias.assign(np.nan)
    for _ in range(8):
        person.frame(0.2)
    assert "blew up" in person.window.message
    person.press(pygame.K_r)
    assert not person.window.message


def test_the_window_answers_and_closes_while_the_lesson_is_being_built(monkeypatch):
    built_on, release = [], threading.Event()
    monkeypatch.setattr(
        window_module, "Lesson", lambda *_: (built_on.append(threading.current_thread()), release.wait(20))
    )
    window = Window("snake", {}, None, 0)
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_4))
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    run_window(window)
    assert (window.open, window.exhibit, window.speed, pygame.display.get_init()) == (False, None, FLAT_OUT, False)
    window.close(), release.set()
    assert threading.main_thread() not in built_on


@pytest.mark.parametrize("world", ["cartpole", "pendulum"])
def test_a_fading_shove_passes_behind_the_pole(world, monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "0")
    exhibit = EXHIBITS[world](lesson_module.Lesson(WORLDS[world]()), print, print)
    exhibit.game.now["angle"][...] = 0.02 if world == "cartpole" else 3.0

    def picture():
        surface = pygame.Surface((500, 500))
        exhibit.draw(Canvas(surface), (0, 0))
        return pygame.surfarray.array3d(surface)[:, :300]

    before = picture()
    monkeypatch.setattr(physics, "time", SimpleNamespace(monotonic=lambda: 0.2))
    exhibit._gust = (-0.5, -0.5 if world == "cartpole" else 0.5), (1.0, 0.0), 0.0
    after, pole = picture(), (abs(before - np.array(AMBER)) < 6).all(axis=2)
    assert pole.sum() > 100
    assert (after != before).any()
    assert abs(after[pole] - np.array(AMBER)).max() < 12

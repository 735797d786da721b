from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pygame
import pytest

from pocketenvs import WORLDS, CartPole, Runner, SimulatorEnv, make_env
from pocketenvs.colours import AMBER, BLUE, INK
from pocketenvs.drawing import Canvas, draw
from pocketenvs.drawing.scenes import stage


@pytest.fixture(autouse=True)
def no_window_left(monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "0")
    yield
    pygame.display.quit()


def on_screen(name):
    env = make_env(name, render_mode="human")
    env.simulator.render_fps = 1000
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("name", [name for name, world in WORLDS.items() if world.seats == 1])
def test_the_picture_follows_the_state_and_opens_no_window(name):
    env = make_env(name, render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    assert (first.dtype, first.ndim, first.shape[2]) == (np.uint8, 3, 3)
    assert np.array_equal(first, env.render())
    for _ in range(4):
        env.step([2.0] if name == "pendulum" else 1 if name != "snake" else 0)
    assert not np.array_equal(first, env.render())
    assert pygame.display.get_surface() is None


def test_the_maze_is_not_transposed():
    env = make_env("gridworld", render_mode="rgb_array", layout="S.G\n...\n...")
    env.reset()
    assert env.render()[88, 392].tolist() == pytest.approx(AMBER, abs=5)


@pytest.mark.parametrize("size", [(300, 200), (900, 1000)])
def test_a_frame_between_two_steps_at_any_size(size):
    world, surface = CartPole(), pygame.Surface(size)
    state = Runner(world).snapshot()
    draw(world, Canvas(surface), state | {"x": np.array(2.0)}, state | {"x": np.array(-2.0)}, 0.75)
    cart = np.argwhere((pygame.surfarray.array3d(surface) == BLUE).all(axis=2)).mean(axis=0)
    assert stage(world, Canvas(surface)).locate(cart)[0] == pytest.approx(1.0, abs=0.03)


def test_a_vector_environment_draws_each_copy():
    envs = gymnasium.make_vec("pocket/Pendulum-v0", 2, render_mode="rgb_array")
    envs.reset(seed=0)
    assert not np.array_equal(*envs.render())


def test_closing_one_of_two_environments_leaves_the_other_its_window():
    first, second = on_screen("snake"), on_screen("gridworld")
    assert pygame.display.get_surface().get_size() == (960, 480)
    first.close(), first.close()
    second.step(1)
    assert pygame.display.get_surface().get_size() == (480, 480)
    second.close()
    assert not pygame.display.get_init()


def test_the_programs_own_window_is_left_alone():
    pygame.display.init()
    window = pygame.display.set_mode((500, 500))
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_a))
    on_screen("snake").close()
    assert pygame.display.get_surface() is window
    assert window.get_size() == (500, 500)
    assert [event.key for event in pygame.event.get(pygame.KEYDOWN)] == [pygame.K_a]


def test_the_close_button_closes_the_window_for_good():
    env = on_screen("gridworld")
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    env.step(1)
    assert env.step(1)[0][0] == 2
    assert pygame.display.get_surface() is None


def test_drawing_survives_someone_elses_quit():
    env = on_screen("cartpole")
    pygame.quit()
    env.step(0)
    assert Canvas(pygame.display.get_surface()).text("never drawn before", (0, 20), 13) > 50
    env.close()


def test_a_window_is_refused_off_the_main_thread():
    with ThreadPoolExecutor() as pool, pytest.raises(RuntimeError, match="main thread"):
        pool.submit(on_screen, "snake").result()


def test_a_users_simulator_can_be_drawn(counter_class):
    class Drawn(counter_class):
        pass

    with pytest.raises(ValueError, match=r"draw\.register"):
        SimulatorEnv(Drawn(), "rgb_array")
    draw.register(Drawn, lambda world, canvas, now, before, blend: canvas.box(canvas.area, INK))
    env = SimulatorEnv(Drawn(), "rgb_array")
    env.reset()
    assert tuple(env.render()[240, 240]) == INK

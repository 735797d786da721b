"""Redraw the tutorials' pictures from their own files: `python docs/images/draw_tutorials.py`.

It needs matplotlib, pocketrl[cross], Playwright and Chromium, and no display.
"""

import runpy
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import pocketrl
from pocketenvs import SimulatorEnv

HERE = Path(__file__).resolve().parent
FOLLOW = runpy.run_path(str(HERE.parent / "tutorials" / "follow.py"))["follow"]
BLUE, RED, GREY = "royalblue", "crimson", "darkgrey"


@contextmanager
def files_of(name):
    """Work in a folder that holds the tutorial's files. Yields its commands."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        sys.path.insert(0, folder)
        yield list(FOLLOW(name, Path(folder)))
        sys.path.remove(folder)


@contextmanager
def panels(name, widths):
    figure = Figure(figsize=(10, 3), dpi=100, layout="constrained")
    axes = figure.subplots(1, len(widths), width_ratios=widths)
    yield axes
    for panel in axes:
        if panel.get_xticks().size:
            panel.spines[["top", "right"]].set_visible(False)
        if panel.get_legend_handles_labels()[1]:
            panel.legend(frameon=False)
    figure.savefig(HERE / f"tutorial-{name}.png")


def curve(panel, history, values, colour, label=None):
    """Each episode's value, as a mean over the last 20, against thousands of steps."""
    means = np.convolve(values, np.ones(20) / 20, "valid")
    panel.plot(np.array(history.ends)[19:] / 1000, means, color=colour, label=label, linewidth=1.2)
    panel.set_xlabel("thousands of training steps")


def enemy():
    with files_of("enemy") as commands, panels("enemy", [1.7, 1, 1, 1]) as (learning, *rinks):
        agent, env = runpy.run_path("train.py")["agent"], runpy.run_path("tag_env.py")["TagEnv"]()
        curve(learning, agent.history, np.array(agent.history.lengths) / 30, RED)
        learning.set(title="Seconds that a chase lasts", ylim=(0, None))
        for seed, rink in enumerate(rinks):
            (obs, _), over = env.reset(seed=seed), False
            places = [env.game.player + env.game.enemy]
            while not over:
                obs, _, caught, out_of_time, _ = env.step(agent.policy(obs))
                places.append(env.game.player + env.game.enemy)
                over = caught or out_of_time
            paths = np.array(places).T.reshape(2, 2, -1)
            for path, colour, who in zip(paths, (BLUE, RED), ("player", "enemy"), strict=True):
                rink.plot(*path, "o-", markevery=[-1], markersize=8, color=colour, label=None if seed else who)
            rink.set(xlim=(-0.03, 1.03), ylim=(1.03, -0.03), xticks=[], yticks=[], aspect=1, facecolor="aliceblue")
            rink.set_title(f"{'Caught' if caught else 'Missed'} after {env.ticks / 30:.1f} s")

        next(command for command in commands if "--to web" in command.line).run(Path.cwd())
        example_page = runpy.run_path(str(HERE.parents[1] / "benchmarks" / "browser.py"))["example_page"]
        with example_page(Path.cwd(), viewport={"width": 496, "height": 544}) as (page, _, _):
            page.wait_for_function("() => document.getElementById('caught').textContent >= 1")
            page.wait_for_timeout(700)
            page.screenshot(path=HERE / "tutorial-enemy-web.png")


def robot():
    with files_of("robot"), panels("robot", [1, 1.5]) as (learning, tilt):
        world = runpy.run_path("robot.py")["Balancer"]
        for frames, colour, label in (1, RED, "one frame"), (8, BLUE, "eight frames"):
            agent = pocketrl.PPO.for_env(world(), frames=frames, hidden=(32, 32), n_envs=16)
            history = agent.train(steps=100_000)
            curve(learning, history, np.array(history.lengths) * 0.02, colour, label)
            env, life = SimulatorEnv(world()), agent.episode(learn=False)
            (obs, _), readings, over = env.reset(seed=0), [], False
            while not over:
                obs, _, fallen, out_of_time, _ = env.step(life.act(obs))
                readings.append(np.degrees(obs[0]))
                over = fallen or out_of_time
            marks = "x-" if fallen else "-"
            tilt.plot(0.02 * np.arange(len(readings)), readings, marks, markevery=[-1], color=colour, linewidth=1)
        learning.set(title="Seconds upright, while training", ylim=(0, None))
        tilt.set(title="The tilt sensor in one episode, in degrees (×: it rolled away)", xlabel="seconds")


def backpropagation():
    with files_of("backpropagation"), panels("backpropagation", [1, 1, 1.3]) as (sine, slots, pole):
        fit = runpy.run_path("curve.py")
        x = fit["x"].numpy()
        sine.plot(x, np.sin(x), color=GREY, linewidth=5, label="sine")
        sine.plot(x, fit["network"](fit["x"]).numpy(), color=BLUE, label="network")
        sine.set(title="Step 2: the fit", xlabel="x")

        game = runpy.run_path("slots.py")
        for chances, pays, colour in zip(np.array(game["history"]).T, game["pays"], (RED, GREY, BLUE), strict=True):
            slots.plot(chances, color=colour, label=f"pays {pays:.0%}")
        slots.set(title="Step 3: each machine's probability", xlabel="gradient steps")

        steady = runpy.run_path("steady.py")["Steady"]
        for stiffness, colour in (1, BLUE), (0, RED):
            for seed in range(3):
                history = steady.for_env("cartpole", stiffness=stiffness, seed=seed).train(steps=60_000)
                curve(pole, history, history.returns, colour, None if seed else f"stiffness {stiffness}")
        pole.set(title="Step 4: reward per episode of CartPole")


if __name__ == "__main__":
    enemy()
    robot()
    backpropagation()

import base64
import math

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

import pocketrl
from pocketrl import UsageError
from pocketrl.cli import main

LOG = "steps,seconds,episodes,updates,mean_return,loss\n100,1,0,0,,\n200,2,3,1,{},0.5\n300,3,5,2,{},0.25\n"


def lines(axes):
    return [line.get_xydata().tolist() for line in axes.lines]


def test_seeds_are_drawn_with_their_mean_and_runs_apart(tmp_path):
    for name, values in {"a0": (1, 3), "a1": (3, 9), "b": (0, -1)}.items():
        (tmp_path / name).write_text(LOG.format(*values))
    runs = {"$a$": [tmp_path / "a0", tmp_path / "a1"], "_b": tmp_path / "b"}
    figure = pocketrl.plot(runs, tmp_path / "runs.svg")
    assert [axes.get_title("center") or axes.get_title("left") for axes in figure.axes] == ["mean return", "loss"]
    first, second, mean, other = lines(figure.axes[0])
    assert (first, second, other) == ([[200, 1], [300, 3]], [[200, 3], [300, 9]], [[200, 0], [300, -1]])
    assert (mean[0], mean[-1]) == ([200, 2], [300, 6])
    assert [text.get_text() for text in figure.legends[0].texts] == ["$a$ (2 seeds)", "_b"]
    assert (tmp_path / "runs.svg").read_text().startswith("<?xml")


def test_a_log_from_a_spreadsheet_is_read_alike_and_a_bad_one_is_named(tmp_path):
    def drawn(text):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return lines(pocketrl.plot({"": tmp_path / "log.csv"}, tmp_path / "x.png", "mean_return").axes[0])

    clean = LOG.format(1, 2)
    assert drawn("\ufeff" + clean.upper().replace("\n", "\r\n\r\n")) == drawn(clean)
    for text, words in {
        clean.replace(",", ";"): "commas between",
        LOG.format(1, "two"): "line 4: mean_return is",
        clean + "100,1,0,0,,": "go back at line 5",
    }.items():
        with pytest.raises(UsageError, match=words):
            drawn(text)


def test_the_command_averages_only_seeds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ppo-seed0", "ppo-seed1", "lr-1", "lr-3"):
        (tmp_path / f"{name}.csv").write_text(LOG.format(1, 2))
    assert main(["plot", "*.csv", "--out", "all.svg"]) == 0
    assert all(f"<!-- {name} -->" in (tmp_path / "all.svg").read_text() for name in ("ppo (2 seeds)", "lr-1", "lr-3"))
    assert main(["plot", "lr-1.csv", "--out", "lr-3.csv"]) == main(["plot", "none.csv"]) == 2
    assert not (tmp_path / "runs.png").exists()


def test_each_algorithm_logs_figures_that_are_known(tiny, tmp_path):
    dqn = tiny.small_for("dqn", tiny.Still(pay=3.0), gamma=0.5)
    dqn.train(steps=2000, csv=tmp_path / "dqn.csv")
    assert dqn.progress().figures == {"mean_q": pytest.approx(6, rel=0.02)}
    assert (tmp_path / "dqn.csv").read_text().splitlines()[0].endswith(",mean_q")

    frozen = tiny.small_for("ppo", tiny.Delayed(), lr=0)
    assert set(frozen.progress().figures.values()) == {None}
    figures = frozen.train(steps=320).reports[-1]
    assert (figures["entropy"], figures["kl"]) == pytest.approx((math.log(2), 0), abs=1e-3)

    ppo = tiny.small_for("ppo", tiny.Counter(), gamma=1.0, lr=0.01, rollout_steps=33)
    figures = ppo.train(steps=3000).reports[-1]
    assert (figures["explained_variance"], figures["value_loss"]) == pytest.approx((1, 0), abs=0.02)
    assert figures["kl"] > 0

    sac = tiny.small_for("sac", tiny.Still(spaces.Box(-1, 1, (1,))), lr=0, initial_temperature=0.3)
    figures = sac.train(steps=300).reports[-1]
    assert figures["temperature"] == pytest.approx(0.3)
    assert 0.5 < figures["entropy"] < math.log(2)  # that of the uniform distribution


class Lamp(gymnasium.Env):
    """Ten steps, at 4 a second, each brighter than the last."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    observation_space, action_space, render_mode = spaces.Discrete(11), spaces.Discrete(2), "rgb_array"

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, 0.0, self.time == 10, False, {}

    def render(self):
        return np.full((21, 33, 3), 20 * self.time, np.uint8)


def test_a_video_holds_whole_episodes(tmp_path):
    pocketrl.make_agent(Lamp()).evaluate(episodes=1, video=tmp_path / "lamp.GIF")
    with Image.open(tmp_path / "lamp.GIF") as film:
        shades = [film.seek(frame) or film.convert("L").getpixel((5, 5)) for frame in range(film.n_frames)]
    assert shades == pytest.approx([*range(0, 201, 20)] * 2, abs=2)


@pytest.mark.parametrize("env", ["CartPole-v1", "gridworld", "connect4"])
def test_a_named_environment_is_filmed_and_scores_the_same(env, tmp_path):
    import imageio_ffmpeg

    agent = pocketrl.make_agent(env)
    filmed = agent.evaluate(episodes=3, max_steps=5, video=tmp_path / "film.mp4")
    assert np.array_equal(filmed.returns, agent.evaluate(episodes=3, max_steps=5).returns)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "film.mp4")[0] >= 15


def test_a_video_that_cannot_be_made_is_refused(tiny, tmp_path):
    for env, name, words in (
        (gymnasium.make("CartPole-v1"), "a.mp4", "render_mode"),
        (tiny.Still(), "a.mp4", "has no drawing"),
        (Lamp(), "a.txt", "must end in"),
    ):
        with pytest.raises(UsageError, match=words):
            pocketrl.make_agent(env).evaluate(video=tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_real_kernel_shows_one_panel_and_pictures():
    import nbformat
    from nbclient import NotebookClient

    cells = [
        "import pocketrl\nagent = pocketrl.make_agent('cartpole')\nhistory = agent.train(seconds=1, progress=True)",
        "history",
        "history.plot()",
        "agent.evaluate(episodes=5)",
        "from pocketautograd import Value, draw_graph\n(y := Value(3, label='<x>') ** 2).backward()\ndraw_graph(y)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    (panel,), *pictures, (graph,) = (cell.outputs for cell in NotebookClient(notebook).execute().cells)
    assert "100%" in panel.data["text/html"]
    assert all(base64.b64decode(output.data["image/png"]).startswith(b"\x89PNG") for (output,) in pictures)
    assert all(text in graph.data["image/svg+xml"] for text in ("&lt;x&gt;", "value 9", "gradient 6"))


def test_a_long_run_is_drawn_from_its_beginning(tmp_path):
    history = pocketrl.History()
    for step in range(30_000):
        history.report({"steps": step, "mean_return": step})
    (curve,) = lines(history.plot(tmp_path / "long.png").axes[0])
    assert (curve[0][0] < 100, curve[-1][0] > 29_900, len(history.outline) <= 2000) == (True, True, True)

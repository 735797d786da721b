import numpy as np
import pytest

from pocketautograd.compiler.frontend import trace
from pocketdemos.lesson import FAST, SECONDS, Lesson
from pocketdemos.survey import Survey
from pocketenvs import GridWorld
from pocketenvs.worlds.maps import MOVES

MAZE = "S...\n.#X.\n....\n.#.G"


def run(lesson, fps=10):
    """Return the seconds of show that the lesson's steps took."""
    frames, stop = 0, lesson.agent.steps + lesson.budget
    while lesson.agent.steps < stop:
        lesson.study(1 / fps, None, stop)
        lesson.play(1 / fps)
        frames += 1
    return frames / fps


def arrows_lead_to_the_goal(survey):
    survey.look()
    cell = np.array(survey.world.start)
    for _ in range(survey.world.shortest_path()):
        cell = np.clip(cell + MOVES[survey.actions[tuple(cell)]], 0, 3)
    return tuple(cell) == survey.world.goal


def test_it_learns_in_about_twenty_seconds_and_relearns_an_edit_with_no_recompile(monkeypatch):
    lesson = Lesson(GridWorld(MAZE), steps=20_000)
    survey = Survey(lesson.world, lesson.agent)
    assert not arrows_lead_to_the_goal(survey)
    monkeypatch.setattr(trace.Tracer, "__init__", lambda *_, **__: pytest.fail("traced after the first frame"))
    assert run(lesson) == pytest.approx(SECONDS, rel=0.1)
    assert arrows_lead_to_the_goal(survey)
    assert survey.values[2, 3] > survey.values[0, 0] > 0

    lesson.world.move_goal(3, 0)
    lesson.changed("goal moved", relearn=True)
    assert lesson.marks == [(20_000, "goal moved")]
    run(lesson)
    assert arrows_lead_to_the_goal(survey)
    assert len(lesson.returns) == lesson.agent.episodes
    lesson.step(), lesson.step()
    assert lesson.agent.steps > 40_000


def test_the_show_does_not_change_what_is_learned():
    watched, unseen = (Lesson(GridWorld(MAZE), seed=3, steps=3200) for _ in range(2))
    watched.set_speed(FAST)
    run(watched, fps=37)
    unseen.agent.train(unseen.world, 3200)
    assert unseen.agent.updates > 0
    for ours, theirs in zip(watched.agent.network.parameters(), unseen.agent.network.parameters(), strict=True):
        assert ours.tolist() == theirs.tolist()


def test_a_large_map_is_surveyed_a_part_at_a_time(monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "0")
    lesson = Lesson(GridWorld("\n".join(["S" + "." * 19, *["." * 20] * 18, "." * 19 + "G"])))
    survey = Survey(lesson.world, lesson.agent)
    survey.look()
    assert 0 < np.count_nonzero(survey.values) < 100
    for _ in range(6):
        survey.look()
    assert np.count_nonzero(survey.values) == 400


@pytest.mark.parametrize("agent", ["dqn", "stream"])
def test_exploration_can_be_held(agent, monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "0")
    lesson = Lesson(GridWorld(MAZE), agent)
    lesson.explore(0.25)
    assert lesson.exploration == 0.25

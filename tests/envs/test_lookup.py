import json
import sys

import pytest

from pocketenvs import WORLDS, CartPole, GridWorld, SimulatorEnv, describe, make_env, make_world, world_name


def test_gymnasiums_ids_mean_gymnasiums_own():
    assert [world_name(name) for name in ("cartpole", "pocket/CartPole-v0", "CartPole-v1")] == ["cartpole"] * 2 + [None]
    assert isinstance(make_env("pocket/CartPole-v0"), SimulatorEnv)
    assert type(make_env("CartPole-v1").unwrapped).__module__.startswith("gymnasium")


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("snek", {}, "Did you mean 'snake'"),
        ("Cartpole-v1", {}, "Did you mean 'CartPole-v1'"),
        ("snake", {"sise": 5}, "Did you mean 'size'"),
        ("snake", {"view": "rooms"}, "Did you mean 'room'"),
        ("snake", {"size": 2}, "from 3 to 62, not 2"),
        ("snake", {"size": 5.5}, "not 5.5"),
        ("cartpole", {"length": 0}, "above 0"),
        ("pendulum", {"gravity": float("nan")}, "finite"),
        ("pendulum", {"gravity": "low"}, "not 'low'"),
        ("snake", {"render_mode": "ansi"}, "not 'ansi'"),
    ],
)
def test_a_mistake_gets_one_helpful_line(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        make_env(name, **arguments)


def test_an_id_never_imports_a_module(tmp_path, monkeypatch):
    (tmp_path / "planted.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="Unknown environment"):
        make_env("planted:Env-v0")
    assert "planted" not in sys.modules


@pytest.mark.parametrize("name", WORLDS)
def test_a_description_is_plain_data_that_rebuilds_the_world(name):
    described = json.loads(json.dumps(describe(make_world(name))))
    assert list(describe(make_world(described[0], **described[1]))) == described


def test_a_description_follows_live_edits_and_skips_subclasses():
    maze, pole = GridWorld("S.G"), CartPole()
    maze.move_goal(0, 1), pole.gravity.assign(3)
    assert describe(maze)[1]["layout"] == "SG.\n"
    assert describe(pole) == ("cartpole", {"length": 0.5, "gravity": 3})
    assert describe(type("Mine", (CartPole,), {})()) is None

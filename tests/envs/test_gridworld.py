import pytest

from pocketenvs import GridWorld, SimulatorEnv

UP, RIGHT, DOWN, LEFT = range(4)
MAP = "S.#\n.X.\n..G\n"


def started(layout=MAP, **arguments):
    env = SimulatorEnv(GridWorld(layout, **arguments))
    env.reset()
    return env


def test_the_default_map_runs_corner_to_corner():
    world = GridWorld()
    assert (world.rows, world.columns, world.start, world.goal, world.shortest_path()) == (8, 8, (0, 0), (7, 7), 14)


def test_edges_and_walls_block_and_a_pit_ends(backend):
    env = started()
    assert [env.step(action)[0][0] for action in (UP, LEFT, RIGHT)] == [0, 0, 1]
    obs, reward, terminated, *_ = env.step(RIGHT)
    assert (obs.tolist(), reward, terminated) == ([1, 8, 1, 1, 2, 0], pytest.approx(-0.01), False)
    assert env.step(DOWN)[1:] == (-1, True, False, {"success": False})


def test_the_goal_ends_with_success(backend):
    env = started()
    assert [env.step(action) for action in (DOWN, DOWN, RIGHT, RIGHT)][-1][1:] == (1, True, False, {"success": True})


def test_the_time_limit():
    env = started(max_steps=3)
    assert [env.step(UP)[3] for _ in range(3)] == [False, False, True]


def test_edits_reach_compiled_code_and_the_observation(backend):
    env = started()
    env.step(UP)
    env.simulator.move_goal(0, 1)
    env.simulator.put(1, 0, "#")
    assert env.simulator.layout == "SG#\n#X.\n...\n"
    assert env.step(DOWN)[0].tolist() == [0, 1, 1, 3, 1, 1]
    assert env.step(RIGHT)[4] == {"success": True}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ((1, 0, "#"), "no way"),
        ((2, 2, "X"), "no way"),
        ((0, 0, "G"), "start"),
        ((3, 0, "."), "row"),
        ((1, 1, ""), "''"),
    ],
)
def test_an_edit_that_breaks_the_map_is_refused(edit, message):
    world = GridWorld(MAP)
    with pytest.raises(ValueError, match=message):
        world.put(*edit)
    assert world.layout == MAP


@pytest.mark.parametrize(
    "text",
    [
        MAP,
        MAP.strip(),
        MAP.replace("\n", "\r\n"),
        "\ufeff" + MAP,
        MAP.lower(),
        f"\n \n{MAP}\n\n",
        MAP.replace("\n", " \n  "),
    ],
)
def test_a_map_loads_alike_however_it_was_saved(text, tmp_path):
    path = tmp_path / "maze.txt"
    path.write_bytes(text.encode())
    assert GridWorld(text).layout == GridWorld(path).layout == GridWorld(str(path)).layout == MAP


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nS..\n..\n..G", "line 3 has 2 cells, but line 2 has 3"),
        ("S..\n\n..G", "line 2 has 0 cells"),
        ("S..\n...", "no goal in lines 1 to 2"),
        ("..G", "no start"),
        ("S.G\n  .G.", "line 1, column 3 and another at line 2, column 4"),
        ("S#.\nX.G", "goal at line 2, column 3 cannot be reached from the start at line 1, column 1"),
        ("S.\n?G", r"'\?' at line 2, column 1"),
        ("\n\n", "empty"),
        ("S" + "." * 100 + "G", "at most 100"),
        ("\n" * 200_000, "at most 100"),
        ("no-such-maze.txt", "Cannot read the map 'no-such-maze.txt'"),
        (7, "not 7"),
    ],
    ids=range(12),
)
def test_a_bad_map_gets_a_message_that_says_where(text, message):
    with pytest.raises(ValueError, match=message):
        GridWorld(text)


@pytest.mark.parametrize(("content", "message"), [(MAP.encode("utf-16"), "UTF-8"), (b"S.\n..", "maze.txt: .* no goal")])
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "maze.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        GridWorld(tmp_path / "maze.txt")

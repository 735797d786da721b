"""What a recording holds, and its file."""

import copy
import json
import pickle

import gymnasium
import numpy as np
import pytest
import safetensors.numpy
from gymnasium import spaces

import pocketrl
from pocketrl import CheckpointError, Recording, UsageError
from pocketrl.files import container
from pocketrl.spaces.observations import Observations

LINE, THREE = spaces.Box(-9, 9, (1,)), spaces.Discrete(3, start=1)
pytestmark = pytest.mark.usefixtures("eager")


def columns(recording, observations=None):
    observations = observations or Observations(recording.observation_space, True, recording.max_items)
    (chunk,) = recording.chunks(observations, recording.action_space)
    return {name: x.tolist() for name, x in chunk._asdict().items() if x is not None}


@pytest.fixture
def walk():
    """An episode that terminates, one that jumps away after a step, and one that is still open."""
    recording = Recording(LINE, THREE)
    recording.add([0], 1, 1, [1], mask=[1, 1, 0], next_mask=[0, 1, 1])
    recording.add([1], 2, 2, None, terminated=True, mask=[0, 1, 1])
    recording.add([4], 3, 4, [5])
    recording.add([7], 1, 8, [8])
    return recording


def test_episodes_end_at_a_flag_or_a_jump(walk):
    held = columns(walk)
    assert (len(walk), walk.episodes, walk.returns.tolist()) == (4, 3, [3, 4, 8])
    assert (held["obs"], held["next_obs"]) == ([[0], [1], [4], [7]], [[1], [1], [5], [8]])
    assert (held["terminated"], held["truncated"]) == ([0, 1, 0, 0], [0, 0, 1, 1])
    assert (held["action"], held["mask"][:2], held["next_mask"][0]) == ([1, 2, 3, 1], [[1, 1, 0], [0, 1, 1]], [0, 1, 1])


def test_files_and_copies_go_on_where_it_was(walk, tmp_path):
    walk.save(tmp_path / "walk")
    for twin in (Recording.load(tmp_path / "walk"), copy.deepcopy(walk), pickle.loads(pickle.dumps(walk))):
        assert columns(twin) == columns(walk)
        twin.add([8], 2, 16, [9])
        assert (twin.returns.tolist(), len(walk)) == ([3, 4, 24], 4)
    walk.extend(walk)
    assert walk.returns.tolist() == [3, 4, 8, 3, 4, 8]
    Recording(LINE, THREE).save(tmp_path / "empty")
    assert Recording.load(tmp_path / "empty").returns.size == 0


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"obs": [1, 2]}, "shape"),
        ({"next_obs": [np.nan]}, "NaN"),
        ({"action": 0}, "outside"),
        ({"action": 1.5}, "doesn't fit"),
        ({"reward": np.inf}, "finite"),
        ({"terminated": 5}, "true or false"),
        ({"mask": [0, 1, 1], "next_mask": [1, 1, 1]}, "forbids"),
        ({"mask": [1, 1, 1]}, "next_mask"),
        ({"next_mask": [0, 0, 0]}, "no legal action"),
    ],
)
def test_bad_input_changes_nothing(walk, change, complaint):
    with pytest.raises(UsageError, match=f"At step 5: .*{complaint}"):
        walk.add(**{"obs": [3], "action": 1, "reward": 0, "next_obs": [4]} | change)
    walk.add([8], 1, 16, [9])
    assert walk.returns.tolist() == [3, 4, 24]


def test_an_array_that_the_game_changes_in_place():
    recording, board = Recording(LINE, THREE), np.ones(1, np.float32)
    with pytest.raises(UsageError, match="pass a copy"):
        recording.add(board, 1, 0, board[:])
    recording.add([0], 1, 0, board)
    board += 1
    recording.add(board, 1, 0, board)
    board += 1
    assert (columns(recording)["obs"], columns(recording)["next_obs"]) == ([[0], [1]], [[1], [2]])


def test_nested_spaces_keep_bytes_and_serve_an_agent_that_orders_them_otherwise(tmp_path):
    parts = [("view", spaces.Box(0, 255, (5, 5), np.uint8)), ("foes", spaces.Sequence(spaces.Box(-9, 9, (2,))))]
    recording = Recording(spaces.Dict(parts), spaces.Dict(fire=spaces.Discrete(2), turn=LINE), max_items=3)
    obs, action = {"view": np.arange(25).reshape(5, 5), "foes": [[1, 2], [3, 4]]}, {"fire": 1, "turn": [0.5]}
    recording.add(obs, action, 0, None, terminated=True)
    with pytest.raises(UsageError, match="0 to 255"):
        recording.add(obs | {"view": np.full((5, 5), 256)}, action, 0, None, terminated=True)
    recording.save(tmp_path / "file")
    view = safetensors.numpy.load_file(tmp_path / "file")["obs.0"]
    assert (view.dtype, view.shape) == (np.uint8, (2, 25))
    loaded, turned = Recording.load(tmp_path / "file"), spaces.Dict(parts[::-1])
    held = columns(loaded, Observations(turned, True, 4))
    assert (held["obs"], held["action"]) == ([[2, 1, 2, 3, 4, 0, 0, 0, 0, *range(25)]], [[1, 0.5]])
    with pytest.raises(UsageError, match="2 items, and max_items is 1"):
        columns(loaded, Observations(turned, True, 1))


def test_files_that_are_not_whole_recordings(walk, tmp_path):
    file = tmp_path / "file"

    def refused(complaint, load=Recording.load):
        with pytest.raises(CheckpointError, match=complaint):
            load(file)

    refused("no file")
    pocketrl.DQN(LINE, THREE).save(file)
    refused("a saved agent, not a saved recording")
    safetensors.numpy.save_file({"x": np.zeros(1)}, file)
    refused("not a pocketrl recording")
    walk.save(file)
    refused("a saved recording, not a saved agent", pocketrl.load)
    with safetensors.safe_open(file, "np") as opened:
        header, arrays = json.loads(opened.metadata()["header"]), safetensors.numpy.load_file(file)
    whole = file.read_bytes()
    file.write_bytes(whole[:-3])
    refused("cut short")
    file.write_bytes(whole[:-1] + b"\x07")
    refused("checksum")
    container.write(file, container.RECORDING._replace(version=2), header, arrays)
    refused("newer pocketrl")
    for forged, complaint in [
        ({"action": np.array([1, 2, 3, 4])}, "action is outside"),
        ({"reward": np.float32([0, 0, np.nan, 0])}, "NaN"),
        ({"terminated": np.ones(4, bool)}, r"'obs.0' is float32 \(7, 1\), not float32 \(8, 1\)"),
        ({"code": np.zeros(1)}, "not part of a recording"),
    ]:
        container.write(file, container.RECORDING, header, arrays | forged)
        refused(complaint)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episode = minari.data_collector.EpisodeBuffer(
        observations={"x": np.float32([[0], [1], [2]])},
        actions=np.array([3, 1]),
        rewards=[0.5, 2.0],
        terminations=[False, False],
        truncations=[False, False],
        infos={"action_mask": np.int8([[0, 0, 1], [1, 1, 0], [1, 1, 1]])},
    )
    sides = {"observation_space": gymnasium.spaces.Dict(x=LINE), "action_space": THREE}
    dataset = minari.create_dataset_from_buffers("walk/test-v0", [episode, episode], **sides)
    for source in (dataset, "walk/test-v0"):
        held = columns(recording := Recording.from_minari(source))
        assert (recording.returns.tolist(), held["next_obs"], held["action"]) == ([2.5] * 2, [[1], [2]] * 2, [3, 1] * 2)
        assert held["mask"][:2] == [[0, 0, 1], [1, 1, 0]]
    with pytest.raises(UsageError, match="minari download"):
        Recording.from_minari("walk/other-v0")

"""Saving, resuming, and files that are damaged or hostile."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import pocketrl
from pocketautograd import nn
from pocketenvs import GridWorld
from pocketrl import DQN, CheckpointError, Diverged, UsageError
from pocketrl.files import atomic, checkpoint
from pocketrl.files.snapshot import Snapshot

OLD = Path(__file__).parent / "version1"
OBS = {"cartpole": [0.1, -0.2, 0.05, 0.3], "pendulum": [0.6, 0.8, -1.0]}


def test_resuming_in_a_new_process_equals_one_run(tiny, tmp_path):
    worlds = {"dqn": "cartpole", "reinforce": "cartpole", "ppo": "cartpole", "sac": "pendulum"}
    agents = {name: tiny.small_for(name, world, n_envs=3) for name, world in worlds.items()}
    for name in worlds:
        tiny.small_for(name, worlds[name], n_envs=3).train(steps=1000, checkpoint=tmp_path / name)
        agents[name].train(steps=2000)
    code = "import pocketrl, sys\nfor path in sys.argv[1:]: pocketrl.load(path).train(steps=1000, checkpoint=path)"
    subprocess.run([sys.executable, "-c", code, *(tmp_path / name for name in worlds)], check=True)
    for name, agent in agents.items():
        assert tiny.differences(agent, pocketrl.load(tmp_path / name)) == []


def test_a_full_prioritized_replay_resumes_exactly_in_a_simulator_of_the_users(tiny, tmp_path):
    whole, first = (tiny.small_for("dqn", tiny.Delayed(), prioritized=True, buffer_size=50) for _ in range(2))
    whole.train(tiny.Delayed(), steps=200)
    first.train(tiny.Delayed(), steps=100, checkpoint=tmp_path / "agent")
    second = pocketrl.load(tmp_path / "agent")
    second.train(tiny.Delayed(), steps=100)
    assert tiny.differences(whole, second) == []


def test_a_policy_only_file_is_small_acts_alike_and_can_train_on(tiny, name, world, tmp_path):
    agent = tiny.small_for(name, world, n_envs=3)
    agent.train(steps=1000)
    agent.save(tmp_path / "policy", policy_only=True)
    loaded = pocketrl.load(tmp_path / "policy")
    assert (tmp_path / "policy").stat().st_size < 4000
    assert np.array_equal(loaded.activations(OBS[world])[-1], agent.activations(OBS[world])[-1])
    loaded.train(steps=200)
    assert loaded.updates


def test_statistics_are_saved_and_frozen_while_evaluating(tiny, eager, tmp_path):
    agent = tiny.small_for("dqn", tiny.Counter(), keep_best=False, warmup=299)
    agent.train(tiny.Counter(), steps=300)
    before = tiny.state(agent)
    agent.evaluate(tiny.Counter(9), episodes=1)
    agent.save(tmp_path / "agent")
    assert tiny.differences(before, agent) == []
    assert pocketrl.load(tmp_path / "agent").activations([2])[0] == pytest.approx((2 - 1) / np.std([0, 1, 2]), 0.02)


def test_a_transposed_array_loads_equal(tmp_path):
    array = np.arange(6.0).reshape(2, 3).T
    checkpoint.write(tmp_path / "file", Snapshot({}, {"weight": array}))
    assert np.array_equal(checkpoint.read(tmp_path / "file").arrays["weight"], array)


def test_a_custom_network_is_asked_for_again(tiny, eager, tmp_path):
    def linear(inputs, outputs, seed):
        return nn.Linear(inputs, outputs, seed=seed)

    agent, path = tiny.small_for("dqn", tiny.Counter(), network=linear), tmp_path / "agent"
    agent.train(tiny.Counter(), steps=20, checkpoint=path)
    assert tiny.differences(agent, pocketrl.load(path, network=linear)) == []
    with pytest.raises(CheckpointError, match="pass the same network="):
        pocketrl.load(path)
    with pytest.raises(CheckpointError, match="the one it was made with"):
        pocketrl.load(path, network=lambda inputs, outputs, seed: nn.MLP(inputs, [4, outputs]))


def test_an_edited_world_is_saved_as_it_stands(tiny, eager, tmp_path):
    world = GridWorld()
    agent = tiny.small_for("dqn", world, n_envs=1)
    agent.train(world, steps=1)
    world.move_goal(0, 7)
    agent.save(tmp_path / "agent")
    assert pocketrl.load(tmp_path / "agent").env_args["layout"] == world.layout
    agent.train(world, steps=1)
    assert agent.env_args["layout"] == world.layout


@pytest.fixture
def saved(tiny, tmp_path):
    tiny.small_for("dqn", "cartpole").save(tmp_path / "agent")
    return tmp_path / "agent"


def edit(path, **header):
    snapshot = checkpoint.read(path)
    checkpoint.write(path, Snapshot(snapshot.header | header, snapshot.arrays))


def test_a_module_named_in_a_file_is_never_imported(saved, monkeypatch):
    (saved.parent / "planted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(saved.parent)
    edit(saved, env={"name": "planted:Env-v0", "args": {}})
    agent = pocketrl.load(saved)
    for call in (agent.train, agent.evaluate, agent.rebuilt().evaluate):
        with pytest.raises(UsageError, match="never imported"):
            call()


def test_cut_foreign_newer_and_damaged_files_are_told_apart(saved):
    whole = saved.read_bytes()
    for contents, words in [
        (whole[:-10], "cut short"),
        (b"", "is empty"),
        (b"PK\x03\x04" + whole, "not a pocketrl agent"),
        (safetensors.numpy.save({"w": np.zeros(2)}), "a safetensors file, but not"),
        (whole.replace(b'"version":"2"', b'"version":"3"'), "newer pocketrl"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "checksum"),
    ]:
        saved.write_bytes(contents)
        with pytest.raises(CheckpointError, match=words):
            pocketrl.load(saved)
    with pytest.raises(CheckpointError, match="isn't a file"):
        pocketrl.load(saved.parent)
    with pytest.raises(FileNotFoundError, match="no file"):
        pocketrl.load(saved.with_name("none"))


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"settings": {"hidden": [5000, 5000]}}, "larger network than it holds"),
        ({"settings": {"hidden": [16], "buffer_size": 10**12}}, "buffer_size"),
        ({"observation_space": {"type": "MultiBinary", "n": [10**6, 10**6]}}, "limit"),
        ({"streams": 10**9}, "environments"),
        ({"agent": "os.system"}, "Unknown agent"),
    ],
)
def test_a_file_that_claims_too_much_is_refused(saved, header, words):
    edit(saved, **header)
    with pytest.raises(CheckpointError, match=words):
        pocketrl.load(saved)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "Box", "Tuple", "ppo"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "n", "spaces", "name"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=150)
@given(st.data())
def test_any_header_gives_an_agent_or_a_clear_error(tmp_path_factory, data):
    header, arrays = checkpoint.read(OLD / "dqn.safetensors")
    part = data.draw(st.sampled_from([header, header["settings"], header["action_space"], header["env"]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(JSON)
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    checkpoint.write(path, Snapshot(header, arrays))
    with suppress(CheckpointError):
        assert isinstance(pocketrl.load(path), DQN)


def test_a_full_disk_or_nan_weights_leave_the_previous_file(saved, monkeypatch):
    def no_room(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    good, agent = saved.read_bytes(), pocketrl.load(saved)
    agent.network.layers[0].bias.assign(7)
    with monkeypatch.context() as patch, pytest.raises(CheckpointError, match="No space left"):
        patch.setattr(os, "fsync", no_room)
        agent.save(saved)
    agent.network.layers[0].bias.assign(np.nan)
    with pytest.raises(Diverged, match="Nothing was saved"):
        agent.save(saved)
    assert saved.read_bytes() == good
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_kill_during_a_save_leaves_a_file_that_loads(saved):
    agent = pocketrl.load(saved)
    for pause in np.linspace(0.002, 0.03, 12):
        if (child := os.fork()) == 0:
            try:
                while True:
                    agent.save(saved)
            finally:
                os._exit(1)
        time.sleep(pause)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        assert pocketrl.load(saved).steps == 0
    for leftover in saved.parent.iterdir():
        os.utime(leftover, (0, 0))
    agent.save(saved)
    assert list(saved.parent.iterdir()) == [saved]


def test_an_unusable_checkpoint_path_is_refused_before_training(tiny, eager, tmp_path):
    agent = tiny.small_for("dqn", "cartpole")
    with pytest.raises(CheckpointError, match="regular file"):
        agent.train(steps=10, checkpoint=tmp_path)
    assert agent.steps == 0


@pytest.mark.skipif(os.name != "nt", reason="only Windows forbids these names")
@pytest.mark.parametrize("name", ["run 12:30.safetensors", "best?.safetensors"])
def test_a_name_that_windows_forbids_is_refused_before_training(tiny, eager, tmp_path, name):
    agent = tiny.small_for("dqn", "cartpole")
    with pytest.raises(CheckpointError, match="Windows allows no"):
        agent.train(steps=10, checkpoint=tmp_path / name)
    assert (agent.steps, list(tmp_path.iterdir())) == (0, [])


def test_a_failed_save_is_explained_even_if_it_cannot_clean_up(saved, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EINVAL, "Invalid name")

    agent = pocketrl.load(saved)
    monkeypatch.setattr(os, "fsync", refuse)
    monkeypatch.setattr(Path, "unlink", refuse)
    with pytest.raises(CheckpointError, match="Invalid name"):
        agent.save(saved)


def test_checkpoints_are_written_along_the_way(tiny, eager, tmp_path):
    agent, path, seen = tiny.small_for("dqn", tiny.Counter()), tmp_path / "new" / "agent", []

    def look(progress):
        seen.append(pocketrl.load(path).steps if path.exists() else None)

    agent.train(tiny.Counter(), steps=9, every=3, callback=look, checkpoint=path, checkpoint_seconds=0)
    assert seen == [None, 3, 6]


def test_equal_agents_give_equal_bytes(saved):
    first = saved.read_bytes()
    for _ in range(8):
        pocketrl.load(saved).save(saved)
        assert saved.read_bytes() == first


def test_unused_priorities_take_no_room(tiny, tmp_path):
    agent = tiny.small_for("dqn", "cartpole", prioritized=True, buffer_size=10_000_000)
    agent.train(steps=2000, checkpoint=tmp_path / "agent")
    assert (tmp_path / "agent").stat().st_size < 300_000


@pytest.mark.parametrize(
    ("name", "array", "value"),
    [
        ("dqn", "experience.link", 10**6),
        ("dqn", "experience.link", -3),
        ("dqn", "experience.action", 2),
        ("dqn", "experience.credit", 10**15),
        ("dqn", "experience.count", 10**6),
        ("dqn", "experience.reward", np.nan),
        ("dqn", "experience.priorities.leaves", 0),
        ("dqn", "optimizer.square.0", -1),
        ("dqn", "statistics.variance", -1),
        ("dqn", "overshoot", 10**12),
        ("ppo", "experience.order", 999),
        ("ppo", "experience.cursor", 1),
        ("ppo", "updates", -1),
    ],
)
def test_a_forged_file_is_refused_on_loading(tiny, eager, tmp_path, name, array, value):
    agent = tiny.small_for(name, tiny.Counter(), **({"prioritized": True} if name == "dqn" else {}))
    agent.train(tiny.Counter(), steps=10, checkpoint=(path := tmp_path / "agent"))
    header, arrays = checkpoint.read(path)
    checkpoint.write(path, Snapshot(header, arrays | {array: np.full_like(arrays[array], value)}))
    with pytest.raises(CheckpointError, match="malformed"):
        pocketrl.load(path)


def test_a_file_that_another_process_holds_is_tried_again_and_training_goes_on(tiny, eager, tmp_path, monkeypatch):
    refusals, replace = iter(range(len(atomic.BUSY_PAUSES) + 3)), Path.replace

    def busy(partial, target):
        if next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(partial, target)

    monkeypatch.setattr(Path, "replace", busy)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    agent = tiny.small_for("dqn", tiny.Counter())
    with pytest.warns(UserWarning, match="Training goes on"):
        agent.train(tiny.Counter(), steps=6, every=3, checkpoint=tmp_path / "agent", checkpoint_seconds=0)
    assert pocketrl.load(tmp_path / "agent").steps == 6


def test_a_save_outlasts_a_reader_and_a_loaded_agent_holds_no_file(saved):
    agent = pocketrl.load(saved)
    with saved.open("rb") as reader:
        (closing := threading.Timer(0.1, reader.close)).start()
        agent.save(saved)
        closing.join()
    assert list(saved.parent.iterdir()) == [saved]
    saved.unlink()


def test_a_read_only_file_is_not_replaced(saved):
    saved.chmod(0o444)
    with pytest.raises(CheckpointError, match="read-only"):
        pocketrl.load(saved).save(saved)


def test_the_names_of_the_arrays_are_those_of_the_manual(tiny, name, world):
    page = (Path(__file__).parents[2] / "docs" / "files.md").read_text("utf-8").partition("| Arrays |")[2]
    patterns = [word for line in page.splitlines() if line[:3] == "| `" for word in line.split("|")[1].split("`")[1::2]]
    names = tiny.state(tiny.small_for(name, world))
    assert [x for x in names if x.startswith("own.") or not any(fnmatch(x, pattern) for pattern in patterns)] == []

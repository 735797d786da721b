"""The exported learner: against the Python one, under bad input, and as stored bytes."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from pocketrl import DQN, PPO, REINFORCE, SAC, CheckpointError, Recording, StreamAC, UsageError
from pocketrl.export.checksum import share

SENSORS = Box(-np.inf, np.inf, (3,))
REPLAY = {"buffer_size": 24, "batch_size": 8, "warmup": 6, "train_every": 3}
CASES = {
    "dqn": (DQN, Discrete(3, start=-1), {**REPLAY, "target_every": 4, "explore_steps": 60, "prioritized": True}),
    "sac": (SAC, Box(1, 3, (2,)), REPLAY),
    "ppo": (PPO, MultiDiscrete([2, 3]), {"rollout_steps": 11, "batch_size": 8, "epochs": 2}),
    "reinforce": (REINFORCE, Box(-1, 1, (1,)), {"rollout_steps": 8}),
    "stream": (StreamAC, Discrete(3), {"lr": 0.5}),
}
FOREIGN, DAMAGED, DIVERGED, NEXT_MASK = 2, 3, 4, 5


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    """The reference is the eager agent, which shares none of the compiler with the C."""
    monkeypatch.setenv("POCKETRL_JIT", "0")


def experience(agent, steps, seed):
    """Observation, mask, reward, next observation, next mask and the two ending flags, in short episodes."""
    rng, width = np.random.default_rng(seed), agent.learner.actions.mask_width

    def situation():
        mask = (rng.random(width) < 0.7) | (np.arange(width) % 2 == 0)
        return np.float32(rng.normal(50, 10, 3)), mask if width else None

    now = situation()
    for _ in range(steps):
        following, ending = situation(), rng.random(2) < 0.1
        yield *now, float(np.float32(rng.normal())), *following, *map(int, ending)
        now = situation() if ending.any() or rng.random() < 0.05 else following


def live(agent, step):
    obs, mask, reward, next_obs, next_mask, terminated, truncated = step
    action = agent.act(obs, mask=mask)
    agent.observe(
        obs, action, reward, next_obs, terminated=terminated, truncated=truncated, mask=mask, next_mask=next_mask
    )
    return action


@pytest.fixture(scope="module")
def learners(tmp_path_factory, build):
    """Each kind of agent after some training, with its export. Built on first use."""
    made = {}

    def get(name):
        if name not in made:
            kind, action_space, settings = CASES[name]
            agent = kind(SENSORS, action_space, hidden=(8,), seed=3, **settings)
            for step in experience(agent, 24, seed=0):
                live(agent, step)
            assert agent.updates
            made[name] = agent, build(agent.export(tmp_path_factory.mktemp(name) / "brain.c", learner=True))
        return made[name]

    return get


def blank_action(agent):
    return np.zeros(agent.learner.actions.shape or 1, np.float32 if agent.learner.actions.kind == "Box" else np.int32)


def drive(brain, state, agent, steps):
    """Let the C learner live through `steps`, and return its actions."""
    actions = []
    for obs, mask, *outcome in steps:
        actions.append(blank_action(agent))
        assert brain.act(state, obs, mask, actions[-1]) == 0
        assert brain.observe(state, obs, mask, actions[-1], *outcome) == 0
        while brain.due(state):
            assert brain.update(state) == 0
    return actions


@pytest.mark.parametrize("name", CASES)
def test_the_c_learner_follows_the_python_one(name, learners):
    agent, brain = learners(name)
    twin, state = agent.rebuilt(), brain.new_state()
    steps = list(experience(agent, 50, seed=1))
    expected = [np.ravel(live(twin, step)) for step in steps]
    np.testing.assert_allclose(drive(brain, state, agent, steps), expected, atol=1e-4)

    assert brain.read(state, "updates") == twin.updates >= agent.updates + 6
    learned = {
        key: x for key, x in twin.state().items() if re.search("weight|bias|optimizer|scaling|log_s|log_t|rng", key)
    }
    for key, tensor in learned.items():
        if (field := key.replace(".", "_")) in brain.exported.fields:
            np.testing.assert_allclose(brain.read(state, field), tensor.numpy(), rtol=1e-3, atol=2e-5, err_msg=key)
        else:
            np.testing.assert_array_equal(tensor.numpy(), agent.state()[key].numpy(), err_msg=f"{key} is const in C")
    moved = brain.read(state, "network_layers_0_weight") - agent.network.layers[0].weight.numpy()
    assert np.abs(moved).max() > 1e-3

    best, frozen = blank_action(agent), blank_action(agent)
    for obs, mask, *_ in steps[:10]:
        assert brain.best(state, obs, mask, best) == brain.policy(obs, mask, frozen) == 0
        np.testing.assert_allclose(best, np.ravel(twin.policy(obs, mask=mask)), atol=1e-4)
        np.testing.assert_allclose(frozen, np.ravel(agent.policy(obs, mask=mask)), atol=1e-4)
    assert brain.check(state) == 0


@pytest.mark.parametrize(
    ("name", "memory"), [("dqn", {"frames": 2}), ("ppo", {"recurrent": True, "sequence_steps": 4})]
)
def test_the_c_learner_keeps_the_demonstrations(name, memory, build, tmp_path):
    kind, action_space, settings = CASES[name]
    agent, recording = kind(SENSORS, action_space, hidden=(8,), **settings, **memory), Recording(SENSORS, action_space)
    action_space.seed(0)
    for obs, _, reward, next_obs, _, terminated, truncated in experience(agent, 12, seed=0):
        recording.add(obs, action_space.sample(), reward, next_obs, terminated=terminated, truncated=truncated)
    agent.imitate(recording, seconds=0)
    brain, twin = build(agent.export(tmp_path / "brain.c", learner=True)), agent.rebuilt()
    assert "12 recorded steps" in str(brain.exported)
    state, steps = brain.new_state(), list(experience(agent, 24, seed=1))
    expected = [np.ravel(live(twin, step)) for step in steps]
    np.testing.assert_allclose(drive(brain, state, agent, steps), expected)
    back = agent.imported(state.tobytes())
    assert back.updates == twin.updates > 0
    np.testing.assert_allclose(back.network.layers[0].weight.data, twin.network.layers[0].weight.data, atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_rejected_input_leaves_every_byte_as_it_was(name, learners):
    agent, brain = learners(name)
    state, out = brain.new_state(), blank_action(agent)
    *earlier, (obs, mask, reward, next_obs, next_mask, _, _) = experience(agent, 10, seed=2)
    drive(brain, state, agent, earlier)
    assert brain.act(state, obs, mask, out) == 0
    good = {"obs": obs, "mask": mask, "action": out, "reward": reward, "next_obs": next_obs, "next_mask": next_mask}
    faults = [
        ({"obs": np.float32([0, np.nan, 0])}, b"observation has a NaN"),
        ({"next_obs": np.float32([0, 0, np.inf])}, b"next observation"),
        ({"reward": np.nan}, b"reward"),
        ({"reward": -np.inf}, b"reward"),
        ({"action": np.full_like(out, 4)}, b"outside"),
        ({"action": np.full_like(out, -(2**31))}, b"outside"),
        ({"action": None}, b"NULL"),
    ]
    if mask is None:
        faults += [({"action": out * np.nan}, b"outside")]
    else:
        others = np.arange(len(mask)) != out[0] - np.ravel(agent.action_space.start)[0]
        faults += [({"mask": others}, b"forbids"), ({"next_mask": mask & False}, b"no legal action")]
        faults += [({"next_mask": None}, b"needs a next_mask")]
    before = state.tobytes()
    for change, message in faults:
        assert message in brain.error(brain.observe(state, *(good | change).values(), 0, 0)), change
        assert state.tobytes() == before, change
    assert brain.act(state, obs * np.nan, mask, out) >= 16
    assert brain.due(state) == brain.update(state) == 0
    assert state.tobytes() == before
    assert brain.observe(state, *(good | {"next_mask": None}).values(), 1, 0) == 0
    assert state.tobytes() != before


def test_a_stored_state_goes_on_exactly_and_seeds_differ(learners):
    agent, brain = learners("dqn")
    state, steps = brain.new_state(seed=1), list(experience(agent, 60, seed=4))
    first = drive(brain, state, agent, steps[:30])
    stored = state.copy()
    for each in (state, stored):
        assert brain.check(each) == 0
        drive(brain, each, agent, steps[30:])
    assert state.tobytes() == stored.tobytes()
    assert not np.array_equal(first, drive(brain, brain.new_state(seed=2), agent, steps[:30]))


@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_check_sees_a_flipped_bit_in_any_byte_and_a_torn_write(name, learners):
    agent, brain = learners(name)
    state, check = brain.new_state(), brain.check
    old = state.copy()
    drive(brain, state, agent, experience(agent, 30, seed=5))
    for place in range(len(state)):
        state[place] ^= 1 << place % 8
        assert check(state) == (FOREIGN if place < 8 else DAMAGED), place
        state[place] ^= 1 << place % 8
    assert check(state) == 0
    half = len(state) // 2
    assert check(np.concatenate([state[:half], old[half:]])) == DAMAGED
    assert check(np.zeros_like(state)) == check(np.full_like(state, 0xFF)) == FOREIGN


def test_changes_to_two_counters_do_not_cancel_in_the_checksum(learners):
    agent, brain, state = lived(learners, "stream")
    fields = brain.exported.fields
    one_up_one_down, top_bits = state.copy(), state.copy()
    brain.read(one_up_one_down, "steps")[...] += 1
    brain.read(one_up_one_down, "updates")[...] -= 1
    top_bits[[fields[name].offset + 7 for name in ("steps", "updates")]] ^= 128
    stamps = state.copy()
    stamps[:16].view(np.uint64)[...] += 1
    assert brain.restore(state, stamps, ctypes.c_size_t(len(stamps))) == DAMAGED
    for data in (one_up_one_down, top_bits):
        assert brain.check(data) == brain.restore(state, data, ctypes.c_size_t(len(data))) == DAMAGED
        with pytest.raises(CheckpointError, match="checksum"):
            agent.imported(data.tobytes())


def test_the_state_of_another_build_is_refused(learners, tmp_path, build):
    agent, brain = learners("dqn")
    other = build(agent.rebuilt(lr=1e30).export(tmp_path / "brain.c", learner=True))
    assert other.exported.state == brain.exported.state
    state, out, obs = brain.new_state(), blank_action(agent), np.zeros(3, np.float32)
    assert other.check(state) == other.act(state, obs, None, out) == other.update(state) == FOREIGN

    state, codes = other.new_state(), set()
    for obs, _, reward, next_obs, *_ in experience(agent, 30, seed=6):
        assert other.observe(state, obs, None, out, reward, next_obs, None, 0, 0) == 0
        codes.add(other.update(state))
    assert codes == {0, DIVERGED}


@pytest.mark.parametrize("name", CASES)
def test_no_input_or_damage_trips_the_sanitizers(name, learners, run, tmp_path):
    source = learners(name)[1].exported.paths[0]
    flags = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all", f"-I{source.parent}"]
    run("cc", *flags, Path(__file__).with_name("abuse.c"), source, "-lm", "-o", tmp_path / "abuse")
    updates, rejected = map(int, run(tmp_path / "abuse", env={"ASAN_OPTIONS": "detect_leaks=0"}).split())
    assert updates > 50 and rejected > 50


def test_ram_chooses_the_largest_replay_that_fits(tmp_path):
    agent = DQN(Box(-5, 5, (4,)), Discrete(2), hidden=(64, 64), batch_size=32, buffer_size=200_000)
    exported = agent.export(tmp_path / "brain.c", learner=True, ram=256 * 1024)
    assert 255 * 1024 < exported.ram <= 256 * 1024
    assert exported.fields["experience_reward"].size > 1000
    assert agent.learner.experience.capacity == 200_000
    with pytest.raises(UsageError, match=r"is [\d,]+ bytes of RAM \(--ram \d+KB\), not 65,536") as refusal:
        agent.export(tmp_path / "small.c", learner=True, ram=64 * 1024)
    assert not list(tmp_path.glob("small.*"))
    least = int(re.search(r"(\d+)KB", str(refusal.value))[1])
    smallest = agent.export(tmp_path / "small.c", learner=True, ram=f"{least}KB")
    assert (least - 1) * 1024 < smallest.ram <= least * 1024
    assert "learns from 8 at a time, with no averaged weights" in str(smallest)
    with pytest.raises(UsageError, match="with batch_size as given"):
        agent.export(tmp_path / "small.c", learner=True, ram=f"{least}KB", batch_size=32)


def test_a_rollout_keeps_its_size_in_one_environment(tmp_path):
    agent = PPO(SENSORS, Discrete(2), hidden=(4,), n_envs=8, rollout_steps=16)
    assert "holds 128 transitions" in str(agent.export(tmp_path / "brain.c", learner=True))


def lived(learners, name):
    agent, brain = learners(name)
    drive(brain, state := brain.new_state(), agent, experience(agent, 40, seed=7))
    return agent, brain, state


@pytest.mark.parametrize("name", CASES)
def test_an_imported_state_acts_and_goes_on_as_the_device_does(name, learners, tmp_path):
    agent, brain, state = lived(learners, name)
    (tmp_path / "flash.bin").write_bytes(state.tobytes() + b"\xff" * 101)
    twin, best, steps = agent.imported(tmp_path / "flash.bin"), blank_action(agent), list(experience(agent, 20, seed=8))
    assert twin.steps == agent.steps + 40
    for obs, mask, *_ in steps:
        assert brain.best(state, obs, mask, best) == 0
        np.testing.assert_allclose(best, np.ravel(twin.policy(obs, mask=mask)), atol=1e-5)
    np.testing.assert_allclose(drive(brain, state, agent, steps), [np.ravel(live(twin, x)) for x in steps], atol=1e-4)
    assert brain.read(state, "updates") == twin.updates


def test_a_bad_state_is_refused_by_python_and_by_c(learners):
    agent, brain, state = lived(learners, "dqn")
    flipped, newer, own = state.copy(), state.copy(), brain.new_state()
    flipped[-100] ^= 4
    newer[19] += 1
    cases = [
        (state[:-8], "cut short", DAMAGED),
        (flipped, "checksum", DAMAGED),
        (newer, "format 2", FOREIGN),
        (state[:20], "isn't the stored state", FOREIGN),
        (np.full_like(state, 255), "isn't the stored state", FOREIGN),
        (lived(learners, "stream")[2], "another agent", FOREIGN),
    ]
    for data, words, code in cases:
        with pytest.raises(CheckpointError, match=words):
            agent.imported(data.tobytes())
        assert brain.restore(own, data, ctypes.c_size_t(len(data))) == code
    assert own.tobytes() == brain.new_state().tobytes()


def forged(brain, state, name, value):
    """`state` with a field filled, and a checksum to match."""
    new, field = state.copy(), brain.exported.fields[name]
    brain.read(new, name)[...] = value
    before, after = (
        share(brain.read(x, name).reshape(-1).view(f"<u{field.dtype.itemsize}"), field.offset) for x in (state, new)
    )
    new[8:16].view(np.uint64)[0] = (int(state[8:16].view(np.uint64)[0]) + after - before) % 2**64
    assert brain.check(new) == 0
    return new


@pytest.mark.parametrize(
    ("name", "field", "value", "words", "code"),
    [
        ("dqn", "experience_credit", 2**61, "counts don't agree", DAMAGED),
        ("stream", "experience_count", 2000, "counts don't agree", DAMAGED),
        ("stream", "experience_cursor", 7, "counts don't agree", 0),
        ("stream", "experience_cursor", -(2**61), "out of range", DAMAGED),
        ("ppo", "optimizer_mean_0", 3e38, "had diverged", 0),
        ("sac", "experience_action", 3e38, "had diverged", 0),
        ("ppo", "settings", ord("7"), "aren't a JSON object", 0),
    ],
)
def test_forged_values_are_refused_and_never_stall_the_device(name, field, value, words, code, learners):
    agent, brain = learners(name)
    state = forged(brain, brain.new_state(), field, value)
    with pytest.raises(CheckpointError, match=words):
        agent.imported(state.tobytes())
    assert brain.update(state) == code


def test_a_rollouts_forged_cursor_ends_the_updates(learners):
    brain = learners("ppo")[1]
    full = forged(brain, brain.new_state(), "experience_count", 11)
    assert brain.update(forged(brain, full, "experience_cursor", -(2**61))) == DAMAGED


def test_no_damage_to_a_states_layout_gets_past_either_reader(learners):
    agent, brain, state = lived(learners, "stream")
    own = brain.new_state()
    for place in range(16 + 4 * brain.exported.fields["layout"].size):
        state[place] ^= 1 << place % 8
        assert brain.restore(own, state, ctypes.c_size_t(len(state))) in (FOREIGN, DAMAGED)
        with pytest.raises(CheckpointError):
            agent.imported(state.tobytes())
        state[place] ^= 1 << place % 8


def test_new_firmware_keeps_what_was_learned(learners, tmp_path, build):
    agent, brain, state = lived(learners, "dqn")
    same = brain.new_state()
    assert brain.restore(same, state, ctypes.c_size_t(len(state))) == 0
    assert same.tobytes() == state.tobytes()

    lean = build(agent.export(tmp_path / "lean.c", learner=True, buffer_size=10, keep_best=False))
    small = lean.new_state()
    assert lean.restore(small, state, ctypes.c_size_t(len(state))) == lean.check(small) == 0
    assert (lean.read(small, "steps"), lean.read(small, "experience_count")) == (agent.steps + 40, 0)
    drive(lean, small, agent, experience(agent, 20, seed=9))
    assert brain.restore(same, small, ctypes.c_size_t(len(small))) == brain.check(same) == 0
    for name in ("network_layers_0_weight", "average_network_layers_0_weight"):
        assert brain.read(same, name).tolist() == lean.read(small, "network_layers_0_weight").tolist()
    assert agent.imported(small.tobytes()).settings.keep_best is False


def test_characters_that_share_a_learner_keep_their_own_episodes(learners):
    agent, brain = learners("dqn")
    state, characters, action = brain.new_state(), np.zeros((2, 32), np.uint64), blank_action(agent)
    for time in range(4):
        obs = np.float32([[time % 2, time // 2 + ahead, 0] for ahead in (0, 1)])
        assert brain.act_as(state, characters[time % 2], obs[0], None, action) == 0
        ended = int(time == 3)
        assert (
            brain.observe_as(state, characters[time % 2], obs[0], None, action, 2.0**time, obs[1], None, ended, 0) == 0
        )
    assert brain.read(state, "recent_returns")[agent.episodes % 20] == 2 + 8
    assert set(enumerate(brain.read(state, "experience_link")[1:5], 1)) <= {(1, 3), (2, 4), *((x, 0) for x in range(5))}
    before = state.tobytes(), characters.tobytes()
    assert brain.act_as(state, characters[0], obs[0] * np.nan, None, action) >= 16
    assert (state.tobytes(), characters.tobytes(), brain.check(state)) == (*before, 0)


def test_the_default_stream_learner_fits_in_32_kb(tmp_path):
    exported = StreamAC(Box(-5, 5, (4,)), Discrete(2)).export(tmp_path / "brain.c", learner=True, ram="32KB")
    assert "average_network_layers_0_weight" in exported.fields and exported.ram <= 32 * 1024

"""The runs of stress.py on the stored state of an exported C learner, with device_states.c as its firmware."""

import json
import os
import random
import subprocess
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from io import StringIO
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from fuzzing import ODD, in_child, mangled, survive
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import pocketrl
from pocketrl import DQN, PPO, REINFORCE, SAC, StreamAC
from pocketrl.cli import main

SENSORS, CAMERA, MOTORS = Box(-np.inf, np.inf, (3,)), Box(0, 255, (6, 6, 1), np.uint8), Box(-1, 1, (2,))
REPLAY, ROLLOUT = {"buffer_size": 40, "batch_size": 8, "warmup": 10, "train_every": 2}, {"rollout_steps": 16}
EPOCHS = ROLLOUT | {"batch_size": 8, "epochs": 2}
KINDS = {
    "dqn": (DQN, SENSORS, Discrete(4), REPLAY),
    "reinforce": (REINFORCE, SENSORS, Discrete(4), ROLLOUT),
    "ppo": (PPO, SENSORS, MOTORS, EPOCHS),
    "sac": (SAC, SENSORS, MOTORS, REPLAY),
    "stream": (StreamAC, SENSORS, Discrete(4), {"queue_size": 8}),
    "images": (
        DQN,
        CAMERA,
        Discrete(4),
        REPLAY | {"frames": 2, "channels": (2,), "share_frames": True, "prioritized": True, "n_step": 3},
    ),
    "gru": (PPO, SENSORS, MultiDiscrete([2, 2]), EPOCHS | {"recurrent": True, "sequence_steps": 4}),
    "frames": (SAC, SENSORS, MOTORS, REPLAY | {"frames": 3}),
}
STEPS = 499  # on the tape, which repeats
SANITIZERS = ["-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
NUMBERS = [-1, 0, 1, 7, 41, 2**20, 2**31 - 1, 2**61, -(2**61), 2**63 - 1, -(2**63)]
REALS = [-1, 0, 7, 1e-40, 1e6, 3e38, -3e38, np.inf, np.nan]


class Device:
    """An agent that has begun to learn, and its exported learner, built with `flags`."""

    def __init__(self, name: str, folder: Path, flags: Iterable[str] = ("-O2",), **settings: Any) -> None:
        kind, seen, done, own = KINDS[name]
        self.agent, self.folder = kind(seen, done, hidden=(8,), **own), folder
        self.tape = taped(seen)
        self.teach(self.agent, 40)
        self.exported = self.agent.export(folder / "brain.c", learner=True, **settings)
        self.tape.tofile(folder / "tape")
        self.agent.save(folder / "agent")
        defines = [f"-DSTEPS={STEPS}", f"-DREMEMBERS={self.agent.has_memory:d}", f"-I{folder}"]
        sources = [Path(__file__).with_suffix(".c"), folder / "brain.c"]
        subprocess.run(["cc", *flags, *defines, *sources, "-lm", "-o", folder / "device"], check=True)

    def situations(self) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        space, masked = self.agent.observation_space, not isinstance(self.agent.action_space, Box)
        return ((row["obs"].astype(space.dtype), row["mask"] if masked else None) for row in self.tape)

    def teach(self, agent: pocketrl.Agent, steps: int) -> None:
        """Let a Python agent live through the start of the tape."""
        for row, ((obs, mask), (following, legal)) in zip(self.tape[:steps], pairwise(self.situations()), strict=False):
            action, ended = agent.act(obs, mask=mask), bool(row["terminated"])
            agent.observe(obs, action, row["reward"], following, terminated=ended, mask=mask, next_mask=legal)

    def run(self, *words: object, given: Iterable[bytes] = ()) -> bytes:
        """What a new process writes, when it is `given` these states."""
        command = [self.folder / "device", self.folder / "tape", *map(str, words)]
        data = b"".join(len(state).to_bytes(4, sys.byteorder) + state for state in given)
        done = subprocess.run(command, input=data, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
        place = f" at state {len(done.stdout.splitlines())}" * (words[0] == "try")
        assert not done.returncode, f"{self.folder.name} exited with {done.returncode}{place}: {done.stderr.decode()}"
        return done.stdout

    def lived(self, start: str, calls: list[int], given: Iterable[bytes] = ()) -> list[bytes]:
        """The state after each of these numbers of further calls."""
        data, size = self.run(start, *calls, given=given), self.exported.state
        return [data[at : at + size] for at in range(0, len(data), size)]

    def verdicts(self, states: list[bytes]) -> list[tuple[bool, bool]]:
        """Whether `brain_check` and `brain_restore` take each. The firmware uses those that they do."""
        lines = self.run("try", given=states).splitlines()
        assert len(lines) == len(states)
        return [(checked == b"0", restored == b"0") for checked, restored in map(bytes.split, lines)]

    def read(self, state: bytes, name: str) -> np.ndarray:
        field = self.exported.fields[name]
        return np.frombuffer(state, field.dtype, field.size, field.offset)


def taped(space: Box) -> np.ndarray:
    """The firmware's `step`s."""
    flags = dict.fromkeys(("terminated", "truncated", "busy", "guest"), bool)
    tape = np.zeros(
        STEPS, [("obs", np.float32, space.shape), ("reward", np.float32), ("mask", bool, 4), *flags.items()]
    )
    rng = np.random.default_rng(0)
    tape["obs"] = rng.integers(256, size=tape["obs"].shape) / (1 if space.dtype == np.uint8 else 7)
    tape["reward"], tape["mask"] = rng.normal(size=STEPS), rng.random((STEPS, 4)) < 0.5
    tape["mask"][np.arange(STEPS)[:, None], rng.integers(2, size=(STEPS, 2)) + np.array([0, 2])] = True
    tape["terminated"], tape["truncated"], tape["guest"] = rng.random((3, STEPS)) < 0.07
    tape["busy"] = np.arange(STEPS) % 100 > 85
    return tape


def imported_by_command(device: Device, state: bytes) -> pocketrl.Agent:
    """What `pocketrl import` saves. It may only refuse in one line, with nothing left behind."""
    file, out = device.folder / "state", device.folder / "imported"
    for old in (file, out):
        old.unlink(missing_ok=True)
    file.write_bytes(state)
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as complaint:
        status = main(["import", str(file), "--into", str(device.folder / "agent"), "--out", str(out)])
    if status == 2 and complaint.getvalue().count("\n") == 1 and not out.exists():
        raise pocketrl.CheckpointError(complaint.getvalue())
    assert status == 0, complaint.getvalue()
    return pocketrl.load(out)


# Stopping, damage and new firmware


def states(folder: Path, stops: int = 100, calls: int = 2_000_000, names: Iterable[str] = KINDS) -> None:
    for name in names:
        device, rng = Device(name, folder / name), random.Random(0)
        gaps = [rng.choice([1, 2, 5, rng.randint(1, 300)]) for _ in range(stops)]
        unbroken = device.lived("init", gaps)
        assert device.read(unbroken[-1], "updates") > device.agent.updates
        for start in ("check", "restore"):
            state = unbroken[0]
            for gap, expected in zip(gaps[1:], unbroken[1:], strict=True):
                assert (state := device.lived(start, [gap], [state])[0]) == expected, f"{name} strayed after {start}"
        spoiled = refuses_damage(device, unbroken, rng)
        old = device.lived("restore", [calls // 100] * 100, unbroken[-1:])[-1]
        assert sealed(old, fields_of(old)) == old
        chosen = [*unbroken[:: max(stops // 10, 1)], old]
        for state in chosen:
            imports_alike(device, state)
        survives_new_firmware(device, name, chosen)
        print(
            f"{name}: {stops} stops were exact; {spoiled:,} spoiled states were refused; {len(chosen)} kept their "
            f"policy in Python and in new firmware; the checksum held for {device.read(old, 'steps')[0]:,} steps",
            flush=True,
        )


def spoiled(old: bytes, new: bytes, rng: random.Random) -> Iterator[bytes]:
    """What a write of `new` over `old` may leave, and what may become of it later."""
    changed = np.flatnonzero(np.frombuffer(old, np.uint8) != np.frombuffer(new, np.uint8)).tolist()
    for cut in {*changed[:24], *changed[-100:], *rng.choices(changed, k=30)}:
        yield from (new[:cut] + old[cut:], old[:cut] + new[cut:])
    for page in (8, 32, 256) * 10:
        start = rng.choice(changed) // page * page
        yield new[:start] + old[start : start + page] + new[start + page :]
    for _ in range(10):
        cut = rng.randrange(len(new))
        yield from (new[:cut], new[:cut].ljust(len(new), b"\xff"), new[:cut].ljust(len(new), b"\0"))
    for flips in (1, 2, 3, 8) * 10:
        data, at, bit = bytearray(new), rng.randrange(len(new)), rng.randrange(8)
        for word in range(flips):  # the same bit of neighbouring words, as a faulty line of memory spoils them
            data[(at + 8 * word) % len(new)] ^= 1 << bit
        yield bytes(data)


def refuses_damage(device: Device, history: list[bytes], rng: random.Random) -> int:
    """Both readers in C see every spoiled state, and Python's every tenth. Returns how many there were."""
    assert device.verdicts(history[:2]) == [(True, True)] * 2
    count = 0
    for old, new in pairwise(history):
        bad = [state for state in spoiled(old, new, rng) if state not in (old, new)]
        assert not any(map(any, device.verdicts(bad))), f"the C of {device.folder.name} took a spoiled state"
        for state in bad[::10]:
            with suppress(pocketrl.CheckpointError):
                device.agent.imported(state)
                raise AssertionError(f"Python took a spoiled state of {device.folder.name}")
        count += len(bad)
    return count


def imports_alike(device: Device, state: bytes) -> None:
    expected = np.frombuffer(
        device.run("best", given=[state]), np.float32 if device.agent.action_space is MOTORS else np.int32
    )
    for agent in (device.agent.imported(state), imported_by_command(device, state)):
        life, actions = agent.episode(learn=False), []
        for row, (obs, mask) in zip(device.tape, device.situations(), strict=True):
            actions.append(life.act(obs, mask))
            life = agent.episode(learn=False) if row["terminated"] or row["truncated"] else life
        np.testing.assert_allclose(np.ravel(actions), expected, atol=1e-4)
        assert (agent.steps, agent.updates) == (device.read(state, "steps"), device.read(state, "updates"))


def survives_new_firmware(device: Device, name: str, chosen: list[bytes]) -> None:
    """Other rates and batches keep the experience too; another capacity keeps the policy alone."""
    own = KINDS[name][3]
    rates = {"lr": 1e-4, "gamma": 0.9} | dict.fromkeys(own.keys() & {"batch_size", "train_every", "epochs"}, 4)
    size = dict.fromkeys(own.keys() & {"buffer_size", "rollout_steps", "queue_size"}, 23)
    for label, settings in {"rates": rates, "size": size}.items():
        later = Device(name, device.folder / label, ["-O0"], **settings)
        for state in chosen:
            assert later.verdicts([state]) == [(False, True)]
            assert later.run("best", given=[state]) == device.run("best", given=[state])
            first, last = later.lived("restore", [0, 200], [state])
            assert later.read(first, "experience_count") == device.read(state, "experience_count") * (label == "rates")
            assert later.read(last, "updates") > later.read(first, "updates") == device.read(state, "updates")
            assert all(getattr(device.agent.imported(last).settings, key) == x for key, x in settings.items())


# Fuzzing. The format is worked out here from docs/files.md, with none of the readers' code.


def key_of(name: str, size: int) -> int:
    return zlib.crc32(name.encode()) & ~3 | size.bit_length() - 1


def fields_of(state: bytes) -> list[tuple[int, bytes]]:
    """Each field's key and bytes, after `layout`."""
    entries = np.frombuffer(state, "<u4", 2 * int.from_bytes(state[20:24], "little"), 32).reshape(-1, 2).tolist()
    ends = np.cumsum([16, *(count << key % 4 for key, count in entries)]).tolist()
    return [(key, state[start:end]) for (key, _), (start, end) in zip(entries, pairwise(ends), strict=True)][1:]


def sealed(like: bytes, fields: list[tuple[int, bytes]]) -> bytes:
    """A state of these `fields`, with the build and the signature of `like`, and a layout and a checksum to match."""
    entries = [(key_of("layout", 4), 6 + 2 * len(fields)), *((key, len(data) >> key % 4) for key, data in fields)]
    layout = like[16:20] + len(entries).to_bytes(4, "little") + like[24:32] + np.array(entries, "<u4").tobytes()
    total, parts = 0, [like[:8], layout, *(data for _, data in fields)]
    for (key, count), data, start in zip(
        [(3, 1), *entries], parts, accumulate(map(len, parts), initial=8), strict=False
    ):
        bits = np.frombuffer(data[: count << key % 4], f"<u{min(1 << key % 4, 4)}")
        weights = (start + bits.itemsize * np.arange(len(bits), dtype=np.uint64)) * 0x9E3779B1 % 2**32
        weights ^= weights >> 15
        total += int((bits * (weights * (2 * weights + 1) % 2**32)).sum())
    return like[:8] + (total % 2**64).to_bytes(8, "little") + b"".join(parts[1:])


def forged(device: Device, state: bytes, rng: random.Random) -> bytes:
    """`state` with other values, settings or fields, and a checksum to match."""
    fields, known = fields_of(state), list(device.exported.fields.values())[1:]
    if (choice := rng.random()) < 0.65:
        whole = [place for place, field in enumerate(known) if field.dtype.kind != "f"]
        for place in [rng.choice(rng.choice([whole, range(len(known))])) for _ in range(rng.choice([1, 1, 2, 3]))]:
            values = np.frombuffer(fields[place][1], known[place].dtype).copy()
            value = np.array(rng.choice(REALS if values.dtype.kind == "f" else NUMBERS)).astype(values.dtype)
            values[rng.choice([slice(None), rng.randrange(len(values))])] = value
            fields[place] = fields[place][0], values.tobytes()
    elif choice < 0.85:
        place = [field.name for field in known].index("settings")
        text, odd = fields[place][1], rng.choice(ODD)
        settings = json.loads(text)
        settings[rng.choice(sorted(rng.choice([settings, vars(device.agent.settings)])))] = odd
        changed = rng.choice([json.dumps(settings).encode()] * 4 + [json.dumps(odd).encode(), mangled(text, rng)])
        fields[place] = fields[place][0], changed
    else:
        key, data = fields[place := rng.randrange(len(fields))]
        other, size = rng.choice(fields)[0], 1 << key % 4
        fields[place : place + 1] = rng.choice(
            [
                [],
                [(key, data)] * 2,
                [(key, data[size:])],
                [(key, data * 2)],
                [(key, b"")],
                [(key & ~3, data)],
                [(other & ~3 | key % 4, data)],
                [(key, data), *((rng.getrandbits(32), b"") for _ in range(3000))],
            ]
        )
    return sealed(state, fields)


def fuzz_states(folder: Path, cases: int = 5000, names: Iterable[str] = KINDS) -> None:
    devices = [Device(name, folder / name, SANITIZERS) for name in names]
    goods = {device: device.lived("init", [57, 38, 64, 1, 300]) for device in devices}

    def damaged(_: Device, state: bytes, rng: random.Random) -> bytes:
        return mangled(state, rng)

    def case(spoil: Any, rng: random.Random) -> tuple[Device, bytes, bytes]:
        good = rng.choice(goods[device := rng.choice(devices)])
        return device, good, spoil(device, good, rng)

    def in_python(spoil: Any, rng: random.Random) -> None:
        os.environ["POCKETRL_JIT"] = "0"  # other settings would each be compiled
        device, good, state = case(spoil, rng)
        agent = imported_by_command(device, state) if rng.random() < 0.2 else device.agent.imported(state)
        assert spoil is forged or state.startswith(good)
        with np.errstate(all="ignore"):
            device.teach(agent, 20)
        agent.save(folder / "case")
        assert pocketrl.load(folder / "case").steps == agent.steps

    for spoil in (damaged, forged):
        outcomes, made = Counter[str](), [case(spoil, random.Random(seed)) for seed in range(cases)]
        for device in devices:
            own = [(good, state) for owner, good, state in made if owner is device]
            for (good, state), taken in zip(own, device.verdicts([state for _, state in own]), strict=True):
                assert spoil is forged or taken[1] == state.startswith(good) >= taken[0]
                outcomes["accepted" if any(taken) else "refused"] += 1
        print(f"{spoil.__name__} states in C: {dict(outcomes)}", flush=True)
        title = f"{spoil.__name__} states in Python"
        refusals = [pocketrl.CheckpointError] + [pocketrl.Diverged] * (spoil is forged)  # as with an lr of 2**64
        in_child(partial(survive, title, cases, partial(in_python, spoil), *refusals))

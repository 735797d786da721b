"""The exported files: their names, what builds them, and what is refused."""

import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from pocketautograd import nn
from pocketrl import DQN, PPO, SAC, UsageError, load
from pocketrl.cli import main
from pocketrl.export.text import identifier

HOSTILE = "a\"b'c */ #error $p ??/ /* é脳 \\\n#error x\\"


def small(kind=DQN, action_space=None, **settings):
    return kind(Box(-1, 1, (2,)), action_space or Discrete(2), hidden=(4,), **settings)


def code_of(path):
    return re.sub(r"/\*.*?\*/", "", path.read_text("ascii"), flags=re.DOTALL)


def test_hostile_text_changes_only_comments(tmp_path, run, warnings):
    paths = []
    for text, name in ("plain", "plain.c"), (HOSTILE, 'we"ird *é?\\ $p.c' if os.name == "posix" else "é $p.c"):
        agent = DQN(Dict({text: Box(-1, 1, (2,))}), Discrete(2), hidden=(4,))
        agent._attachment.name = text
        paths.append(agent.export(tmp_path / name, prefix="brain").paths)
    assert [code_of(path) for path in paths[0]] == [code_of(path) for path in paths[1]]
    run("cc", "-std=c99", *warnings, "-fsyntax-only", *paths[1])


@pytest.mark.parametrize(
    ("stem", "prefix"),
    [
        ("brain", "brain"),
        ("my-agent v1.2", "my_agent_v1_2"),
        ("2048", "agent_2048"),
        ('_é*/"', "e"),
        ("脳", "u8133"),
        ("-", "agent"),
    ],
)
def test_the_prefix_comes_from_the_stem(stem, prefix):
    assert identifier(stem) == prefix


def test_two_exports_link_into_one_cpp_program(tmp_path, run, warnings):
    first, second = small(), small(SAC, Box(2, 3, (2,)))
    sources = [
        agent.export(tmp_path / name, learner=True).paths[0] for agent, name in ((first, "cat.c"), (second, "dog.c"))
    ]
    (tmp_path / "main.cpp").write_text("""
        #include <cstdio>
        #include "cat.h"
        #include "dog.h"
        static cat_state cat;
        static dog_state dog;
        int main() {
            const float obs[] = {0.5f, -0.25f};
            cat_action turn;
            dog_action pull[DOG_ACTION_SIZE];
            if (cat_init(&cat, 0) || dog_init(&dog, 0)) return 1;
            if (cat_best(&cat, obs, 0, &turn) || dog_policy(obs, 0, pull)) return 1;
            std::printf("%d %f %f", int(turn), pull[0], pull[1]);
        }
    """)
    run("c++", *warnings, "main.cpp", "-x", "c", *sources, "-o", "main", cwd=tmp_path)
    expected = [first.policy([0.5, -0.25]), *second.policy([0.5, -0.25])]
    np.testing.assert_allclose(np.float32(run(tmp_path / "main").split()), expected, atol=1e-5)
    (tmp_path / "unity.cpp").write_text('#include "cat.c"\n#include "dog.c"\n#include "main.cpp"\n')
    run("c++", *warnings, "-fsyntax-only", tmp_path / "unity.cpp")


def test_clang_has_no_warnings(tmp_path, run, warnings):
    agents = small(prioritized=True), small(SAC, Box(2, 3, (2,))), small(PPO, MultiDiscrete([2, 3]))
    sources = [agent.export(tmp_path / f"{agent.name}.c", learner=True).paths[0] for agent in agents]
    run("clang", "-std=c99", *warnings, "-fsyntax-only", *sources)


def test_a_stale_header_stops_the_build(tmp_path, run):
    source, header = small().export(tmp_path / "brain.c").paths
    run("cc", "-fsyntax-only", source)

    def complaint(*flags):
        return subprocess.run(["cc", "-fsyntax-only", *flags, source], capture_output=True, text=True).stderr

    stale = header.read_text()
    small(seed=1).export(source)
    header.write_text(stale)
    assert "of another export" in complaint()
    header.unlink()
    assert complaint() == ""


def test_the_header_documents_the_layout(tmp_path):
    space = Dict({"door": Discrete(4, start=10), "speed": Box(np.float32([0, -2]), np.float32([1, 2]))})
    text = PPO(space, MultiDiscrete([2, 3], start=[5, 0])).export(tmp_path / "brain.c").paths[1].read_text()
    for line in (
        "obs[0]: ['door'] Discrete, a whole number from 10 to 13",
        "obs[1 to 2]: ['speed'] Box",
        "[2] a number from -2.0 to 2.0",
        "[0] a whole number from 5 to 6",
        "#define BRAIN_MASK_SIZE 5",
    ):
        assert line in text


def test_no_file_is_lost(tmp_path, monkeypatch):
    for own in (tmp_path / "game.h", tmp_path / "main.c"):
        own.write_text("int score;")
        with pytest.raises(UsageError, match=f"{own.name} exists and isn't from an export"):
            small().export(own.with_suffix(".c"))
        assert own.read_text() == "int score;"
    small().export(tmp_path / "brain.c")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match="No space left"):
        small(seed=1).export(tmp_path / "brain.c")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert len(before) == 4


def test_an_onnx_export_replaces_only_an_earlier_one(tmp_path):
    for _ in range(2):
        model = onnx.load(small().export(tmp_path / "brain.onnx").paths[0])
    model.producer_name = "pytorch"
    onnx.save(model, tmp_path / "brain.onnx")
    with pytest.raises(UsageError, match="isn't from an export"):
        small().export(tmp_path / "brain.onnx")


class Wrapping(nn.Linear):
    def forward(self, x):
        return super().forward(x % 1)


class Counting(nn.Linear):
    def forward(self, x):
        self.bias.assign(self.bias.detach() + 1)
        return super().forward(x)


def using(layer):
    return small(network=lambda inputs, outputs, seed: layer(inputs, outputs, seed=seed))


def diverged():
    agent = small()
    agent.learner.policy().network.layers[0].bias.data[0] = np.nan
    return agent


@pytest.mark.parametrize(
    ("make", "name", "options", "message"),
    [
        (lambda: using(Wrapping), "a.onnx", {}, "operation 'mod'"),
        (lambda: using(Counting), "a.c", {}, "operation 'assign'"),
        (diverged, "a.c", {}, "has a NaN"),
        (lambda: small(DQN, Discrete(2, start=2**31 - 1)), "a.c", {}, "int32_t"),
        (lambda: small(SAC, Box(0, 1, (1,))), "a.onnx", {"mask": True}, "have no mask"),
        (small, "a.onnx", {"learner": True}, "export to C"),
        (small, "a.safetensors", {}, r"must end in \.c or \.onnx"),
        (small, "a.c", {"to": "onnx"}, r"must end in \.onnx"),
        (small, "a.c", {"to": "onx"}, "Did you mean 'onnx'"),
        (small, "a.c", {"prefix": "a b"}, "try 'a_b'"),
        (small, "a.c", {"buffer_size": 10}, "only to a learner"),
        (small, "a.c", {"learner": True, "hidden": (8,)}, "can't change"),
        (small, "a.c", {"learner": True, "buffer_size": 10**8}, "lower buffer_size"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(make, name, options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        make().export(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_the_command_exports_a_trained_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    agent = DQN.for_env("cartpole", hidden=(16,), warmup=100)
    agent.train(steps=1000)
    agent.save("pole.safetensors")
    state = {name: tensor.numpy().copy() for name, tensor in agent.state().items()}
    for flags in ("--to c --out brain.c", "--to onnx", "--learner --ram 64KB --batch-size 8 --no-keep-best --out ."):
        assert main(["export", "pole.safetensors", *flags.split()]) == 0
    printed = capsys.readouterr().out
    assert "Flash: about" in printed and "RAM:   about 64.0 KB" in printed and "learns from 8 at a time" in printed
    assert "average" not in (tmp_path / "pole.h").read_text()

    obs = np.random.default_rng(0).normal(0, 0.2, (200, 4)).astype(np.float32)
    served = pytest.importorskip("onnxruntime").InferenceSession("pole.onnx").run(None, {"obs": obs})[0]
    np.testing.assert_array_equal(served, [load("pole.safetensors").policy(obs[0]), *map(agent.policy, obs[1:])])
    assert agent.export(tmp_path / "again" / "brain.c").paths[0].read_text() == (tmp_path / "brain.c").read_text()
    agent.export("again/learner.c", learner=True, lr=0.5)
    assert all(np.array_equal(tensor.numpy(), state[name]) for name, tensor in agent.state().items())

    assert main(["export", "pole.safetensors", "--learner", "--ram", "lots"]) == 2
    assert "--ram takes a size" in capsys.readouterr().err


def test_the_command_is_light_to_import(run):
    assert run(sys.executable, "-c", "import sys, pocketrl.cli.export; print('numpy' in sys.modules)") == "False\n"


def test_ram_as_text_the_export_macro_and_the_opset(tmp_path, run):
    exported = small().export(tmp_path / "brain.c", learner=True, ram="64KB")
    assert 63 * 1024 < exported.ram <= 64 * 1024
    visible = '-DBRAIN_API=__attribute__((visibility("default")))'
    run("cc", "-shared", "-fPIC", "-fvisibility=hidden", visible, "brain.c", "-o", "brain.so", cwd=tmp_path)
    names = set(re.findall(r" T brain_(\w+)", run("nm", "-D", "brain.so", cwd=tmp_path)))
    assert names == {
        "policy",
        "error",
        "init",
        "act",
        "observe",
        "update",
        "due",
        "best",
        "check",
        "restore",
        "act_as",
        "observe_as",
    }
    assert onnx.load(small().export(tmp_path / "brain.onnx").paths[0]).opset_import[0].version == 15

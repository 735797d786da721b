import importlib.metadata
import os
import subprocess
import sys

import pytest

from pocketrl.cli.app import COMMANDS
from pocketrl.settings import bundled


def test_help_and_version_import_nothing_heavy():
    script = f"""
import sys
from pocketrl.cli import main
for words in [], ["--help"], ["--version"], *([command, "--help"] for command in {list(COMMANDS)}):
    assert main(words) == 0, words
    heavy = sys.modules.keys() & {{"numpy", "gymnasium", "pygame", "llvmlite", "optuna", "ray"}}
    assert not heavy, (words, heavy)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert importlib.metadata.version("pocketrl") in done.stdout.splitlines()


def test_the_package_runs_as_a_module():
    done = subprocess.run([sys.executable, "-m", "pocketrl", "trian"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "pocketrl: Unknown command 'trian'. Did you mean 'train'?\n")


def test_every_setting_is_a_flag_with_its_help(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    out = run("train --help").out
    for name, setting in (item for settings in bundled().values() for item in settings.items()):
        assert any(f"--{name.replace('_', '-')} " in line for line in out.splitlines())
        assert setting.help in out


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("train", "Name an environment"),
        ("train snak", "'snake'"),
        ("train cartpole-v1", "'CartPole-v1'"),
        ("train snake --agent dqm", "'dqn'"),
        ("train snake --gama 0.9", "--gamma"),
        ("train snake --learning-rate 0.1", "here it is --lr"),
        ("train snake --clip 0.1", "PPO"),
        ("train snake --lr fast", "'fast'"),
        ("train snake --lr", "--lr"),
        ("train snake --gamma 1.5", "1.5"),
        ("train snake --double false", "--no-name"),
        ("train snake --steps -5", "-5"),
        ("train snake --buffer-size 1e12", "buffer_size"),
        ("train snake --env-arg siz=8", "'size'"),
        ("train snake --env-arg size", "KEY=VALUE"),
        ("train snake --env-arg size=8 view=room", "--env-arg before each"),
        ("train snake --out rl.py/agent.safetensors", os.path.join("rl.py", "agent.safetensors")),
        ("train snake --csv rl.py", "rl.py"),
        ("train snake --out rl.py", "*.safetensors"),
        ("train snake --out brain.c", "`export`"),
        ("train snake --config absent.toml", "absent.toml"),
        ("train pendulum --agent dqn", "SAC"),
        ("train absent:Env", "'absent'"),
        ("train envs.corridor:Coridor", "'Corridor'"),
        ("train envs/corridor.py", "envs/corridor.py:MyEnv"),
        ("train ../other.py:Env", "outside the current folder"),
        ("train --resume absent.safetensors", "absent.safetensors"),
        ("eval", "FILE"),
        ("eval rl.py", "not a pocketrl agent"),
        ("sweep snak", "'snake'"),
        ("sweep snake --seeds 0", "--seeds"),
        ("sweep snake --seeds 1M", "limit"),
        ("sweep snake --trials 5", "--space"),
        ("sweep snake --out envs", "aren't a sweep's"),
        ("sweep snake --include ..", "inside the current folder"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(refused, folder, line, expected):
    before = sorted(folder.iterdir())
    assert expected in refused(line)
    assert sorted(path for path in folder.iterdir() if path.name != "__pycache__") == before


@pytest.mark.parametrize(("module", "line", "extra"), [("ray", "--ray auto", "ray"), ("optuna", "--space s", "sweep")])
def test_a_missing_extra_names_its_install_command(refused, folder, monkeypatch, module, line, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (folder / "s").write_text("lr = [0.1, 0.2]")
    assert f"pip install 'pocketrl[{extra}]'" in refused(f"sweep cartpole {line}")


@pytest.mark.parametrize(("source", "error"), [("import absent", "ModuleNotFoundError"), ("def f(:", "SyntaxError")])
def test_a_broken_module_shows_only_the_users_own_lines(run, folder, source, error):
    (folder / "broken.py").write_text(source)
    status, _, err = run("train broken:Env")
    assert status == 1
    assert error in err
    assert err.count('File "') == err.count('broken.py", line 1') == 1

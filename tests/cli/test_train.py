import csv
import os
import shlex
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import gymnasium
import numpy as np
import pytest
import safetensors.numpy

import pocketrl
from pocketrl.cli.outputs import claim
from pocketrl.cli.start import command_line
from pocketrl.cli.values import count
from pocketrl.errors import Diverged
from pocketrl.loops.reporters import csv_log
from pocketrl.presets import preset

CORRIDOR = "envs.corridor:Corridor --agent reinforce"


def same_state(first, second):
    one, other = (pocketrl.load(file).state() for file in (first, second))
    return all(np.array_equal(one[name].numpy(), other[name].numpy()) for name in one)


def next_command(out, label):
    return next(line for line in out.splitlines() if label in line).partition("pocketrl ")[2]


def test_a_preset_learns_and_the_commands_it_suggests_work(run):
    status, out, err = run("train cartpole --out 'my agent.safetensors'")
    assert (status, err) == (0, "")
    assert "\x1b" not in out and "\r" not in out
    progress = [line for line in out.splitlines() if "steps/s" in line]
    assert 10 <= len(progress) <= 20
    assert all(fact in progress[5] for fact in ("%", " left", "return ", "loss "))
    assert "Saved to my agent.safetensors\n" in out
    assert shlex.split(next_command(out, "Watch it")) == ["play", "my agent.safetensors"]

    scored = run(next_command(out, "Score it") + " --json").json
    assert scored["mean"] >= 475 and len(scored["returns"]) == 100
    more = run(next_command(out, "Train more") + " --steps 2k --json").json
    assert more["steps"] == scored["steps"] + 2000 >= preset(pocketrl.REINFORCE.algorithm, "cartpole", {}).steps + 2000


def test_flags_override_the_config(run, folder):
    (folder / "c.toml").write_text(
        "env = 'cartpole'\nsteps = 500\nlr = 0.5\ngamma = 0.9\nseed = 4\n[env_args]\nlength = 0.7\ngravity = 5.0"
    )
    result = run("train --config c.toml --lr 0.01 --steps 2k --env-arg gravity=3 --json").json
    agent = pocketrl.load(result["file"])
    assert (agent.settings.lr, agent.settings.gamma, agent.seed, result["new_steps"]) == (0.01, 0.9, 4, 2000)
    assert agent.env_args == {"length": 0.7, "gravity": 3}


def test_no_run_overwrites_another_unless_out_names_it(run, folder):
    first = folder / run("train cartpole --steps 1k --json").json["file"]
    before = first.read_bytes()
    others = [run(f"train {how} --steps 1k --json").json["file"] for how in ("cartpole", f"--resume {first}")]
    assert others == ["cartpole-reinforce-2.safetensors", "cartpole-reinforce-3.safetensors"]
    assert first.read_bytes() == before
    assert run("train cartpole --steps 1k --out new/ --json").json["file"] == os.path.join("new", first.name)
    run(f"train cartpole --steps 1k --seed 1 --out {first}")
    assert pocketrl.load(first).seed == 1


def test_runs_at_once_claim_different_names(folder):
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(lambda _: claim("agent", ".safetensors"), range(64)))) == 64


def test_resuming_equals_one_run_however_it_is_shown(run, refused):
    run("train cartpole --steps 4k --out whole --json")
    run("train cartpole --steps 1500 --out half --log-every 70")
    assert "4,000 in all" in run("train --resume half --steps 2500 --out rest").out
    assert same_state("whole", "rest") and not same_state("whole", "half")
    assert run("train --resume half --steps 1 --lr 0.25 --json").json["settings"]["lr"] == 0.25
    for change, word in (
        ("--hidden 3", "hidden"),
        ("--agent dqn", "reinforce"),
        ("--seed 9", "9"),
        ("snake", "observes"),
    ):
        assert word in refused(f"train --resume half {change}")


def test_it_stops_at_a_target_or_after_some_seconds(run):
    reached = run("train cartpole --target-return 100 --json").json
    assert reached["stopped"] == "target" and 100 <= reached["mean_return"] < 400
    assert run("train cartpole --seconds 0.05 --json").json["stopped"] == "seconds"


def test_metrics_go_to_csv_and_tensorboard(run, folder):
    pytest.importorskip("tensorboardX")
    run("train cartpole --steps 1600 --log-every 400 --csv logs/m.csv --tensorboard board")
    rows = list(csv.DictReader((folder / "logs/m.csv").read_text().splitlines()))
    assert [row["steps"] for row in rows] == ["400", "800", "1200", "1600"]
    assert b"mean_return" in next((folder / "board").iterdir()).read_bytes()


def test_a_policy_only_file_is_smaller_and_plays_alike(run, folder):
    run("train cartpole --steps 3k --out full")
    run("train cartpole --steps 3k --out small --policy-only")
    assert (folder / "small").stat().st_size < (folder / "full").stat().st_size / 3
    assert run("eval small --json").json["returns"] == run("eval full --json").json["returns"]


def test_own_code_trains_and_is_imported_only_when_typed(run, refused, folder):
    out = run("train envs/corridor.py:Corridor --agent reinforce --network rl:linear --lr 0.1 --steps 15k").out
    scored = run(next_command(out, "Score it") + " --episodes 7 --env-arg chatty=true --json")
    assert scored.json["mean"] == pytest.approx(5, abs=0.1)
    assert scored.json["info"] == {"right": 1}
    assert len(scored.json["returns"]) == 7 and "a new corridor" in scored.err

    assert "--network" in refused("eval corridor-reinforce.safetensors --env envs.corridor:Corridor")
    (folder / "trap.py").write_text("open('sprung', 'w')")
    agent = pocketrl.make_agent("cartpole")
    agent._attachment.name = "trap:Env"
    agent.save("trapped")
    (folder / "env.toml").write_text("env = 'trap:Env'")
    (folder / "network.toml").write_text("env = 'cartpole'\nnetwork = 'trap:net'")
    for line in "eval trapped", "train --resume trapped", "train --config env.toml", "sweep --config network.toml":
        assert "imports only what is typed" in refused(line)
    assert not (folder / "sprung").exists()


def test_an_environment_that_raises_shows_its_traceback_and_keeps_the_progress(run):
    result = run(f"train {CORRIDOR} --env-arg jam_at=701 --env-arg chatty=True --json")
    assert (result.status, result.json["stopped"]) == (1, "error")
    assert result.err.count('File "') == 1 and "corridor.py" in result.err
    assert result.err.endswith("ValueError: the door is jammed\n")
    assert pocketrl.load(result.json["file"]).steps == 700


@pytest.mark.parametrize("how", [f"{CORRIDOR} --env-arg jam_at=1", "cartpole --lr 1e38"])
def test_a_run_that_learns_nothing_or_diverges_replaces_nothing(run, folder, how):
    pocketrl.make_agent("cartpole", seed=9).save(folder / "good")
    earlier = (folder / "good").read_bytes()
    assert run(f"train {how} --out good").status == run(f"train {how}").status == 1
    assert (folder / "good").read_bytes() == earlier
    assert not list(folder.glob("*.safetensors"))


def test_eval_says_when_it_capped_episodes(run):
    run("train cartpole --steps 1k --out agent")
    assert "100 of them hadn't ended" in run("eval agent --max-steps 3").out


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_stops_training_and_keeps_what_was_learned(launch, name):
    first = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = launch("train cartpole --steps 1e12 --checkpoint-seconds 0.01 --out agent", first)
    while not os.path.exists("agent"):
        assert process.poll() is None
        time.sleep(0.01)
    checkpointed = pocketrl.load("agent").steps
    process.send_signal(getattr(signal, name))
    out, err = process.communicate(timeout=30)
    assert (process.returncode, err) == (130, "")
    assert pocketrl.load("agent").steps == count("steps", out.split("Interrupted after ")[1].split()[0]) >= checkpointed


@pytest.mark.parametrize("name", ["SIGINT", "SIGBREAK" if os.name == "nt" else "SIGHUP"])
def test_a_signal_from_the_console_keeps_what_was_learned(launch, name):
    """Windows hands Ctrl-C and Ctrl-Break to a thread other than the main one."""
    first = f"""
import os, signal, threading, time
def press():
    while not os.path.exists("agent"):
        time.sleep(0.01)
    signal.raise_signal(signal.{name})
signal.signal(signal.{name}, signal.SIG_DFL)
threading.Thread(target=press, daemon=True).start()
"""
    process = launch("train cartpole --steps 1e12 --checkpoint-seconds 0.01 --out agent", first)
    out, err = process.communicate(timeout=120)
    assert (process.returncode, err) == (130, "")
    assert pocketrl.load("agent").steps == count("steps", out.split("Interrupted after ")[1].split()[0]) > 0


def test_without_llvmlite_it_says_how_long_it_will_take(launch):
    first = "sys.modules['llvmlite'] = None; import pocketrl.loops.display as d; d.FIRST_LINE_SECONDS = 0"
    process = launch("train snake --log-every 1M", first)
    title, line = process.stdout.readline(), process.stdout.readline()
    process.kill()
    assert "uncompiled" in title and " left" in line
    assert process.stderr.read().count("llvmlite") == 1


def test_it_trains_with_sockets_disabled(launch):
    allowed = ["socket.gethostname"] if os.name == "nt" else []  # `platform.machine()` reads it, with no socket
    hook = f"lambda event, _: event.startswith('socket.') and event not in {allowed} and os._exit(99)"
    first = f"import os; sys.addaudithook({hook})"
    assert launch("--version", f"{first}; import socket; socket.socket()").wait() == 99
    assert launch("train cartpole --steps 2k --out agent", first).wait() == 0
    assert pocketrl.load("agent").steps == 2000


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGBREAK" if os.name == "nt" else "SIGHUP"])
def test_a_signal_does_not_cancel_the_last_save(run, monkeypatch, name):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(getattr(signal, name)))
    assert run("train cartpole --steps 2k --out agent").status == 0
    assert pocketrl.load("agent").steps == 2000


def test_a_disk_that_fills_is_reported_once_with_the_last_checkpoint(run, monkeypatch):
    writes = []

    def filling(descriptor):
        writes.append(descriptor)
        if len(writes) > 1:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", filling)
    status, out, err = run("train cartpole --steps 20k --log-every 2k --checkpoint-seconds 1e-9 --out agent")
    assert (status, err.count("No space left")) == (2, 1)
    assert "Saved to agent as it was at step 2,000" in out and pocketrl.load("agent").steps == 2000


def test_an_algorithm_of_the_users_trains_resumes_sweeps_and_exports(run, refused, folder, pytestconfig):
    shutil.copy(pytestconfig.rootpath / "examples" / "td3.py", folder)
    small = "--hidden 8 --batch-size 8 --warmup 50 --steps 100"
    out = run(f"train pendulum --agent td3.py:TD3 {small} --policy-delay 3").out
    more = run(next_command(out, "Train more") + " --steps 10 --target-noise 0.5 --json").json
    assert (more["steps"], more["settings"]["policy_delay"], more["settings"]["target_noise"]) == (110, 3, 0.5)
    assert "--agent" in refused("eval pendulum-td3.safetensors")
    assert run(next_command(out, "Score it") + " --episodes 1 --temperature 1").status == 0
    assert "TD3 learner" in run("export pendulum-td3.safetensors --agent td3:TD3 --learner").out
    assert "--policy-delay" in run("train --agent td3:TD3 --help").out

    (folder / "space.toml").write_text("policy_delay = [3]")
    out = run(f"sweep pendulum --agent td3:TD3 {small} --space space.toml --trials 1 --seeds 1 --jobs 1").out
    again = next_command(out, "Train again")
    assert run(f"{again} --json").json["settings"]["policy_delay"] == 3
    assert "imports only what is typed" in refused(again.partition(" --agent")[0])


def test_periodic_evaluation_saves_the_best_beside_the_last(run):
    result = run("train cartpole --steps 8k --eval-every 2k --json").json
    assert result["best"]["file"] == "cartpole-reinforce-best.safetensors"
    assert pocketrl.load(result["best"]["file"]).steps == result["best"]["steps"]
    assert pocketrl.load(result["file"]).steps == 8000


def test_the_best_policy_is_saved_with_each_checkpoint_and_after_divergence(run, folder, monkeypatch):
    seen = []

    def diverge(now):
        seen.append(sorted(file.name for file in folder.glob("*.safetensors")))
        if now.steps >= 2000:
            raise Diverged("It diverged.")

    monkeypatch.setattr("pocketrl.cli.train.display", lambda *_: nullcontext(diverge))
    result = run("train cartpole --steps 8k --eval-every 1k")
    assert result.status == 1 and "is in cartpole-reinforce-best.safetensors" in result.err
    assert [file.name for file in folder.glob("*.safetensors")] == ["cartpole-reinforce-best.safetensors"]
    run("train cartpole --steps 8k --eval-every 1k --checkpoint-seconds 1e-9 --out a.safetensors")
    assert seen[-1][:2] == ["a-best.safetensors", "a.safetensors"] and not list(folder.glob("a-best-*"))


def test_out_replaces_a_damaged_agent_but_nothing_foreign(run, refused, folder):
    (folder / "Makefile").write_text("all:")
    safetensors.numpy.save_file({"weight": np.ones(3)}, folder / "model.safetensors")
    for name in ("Makefile", "model.safetensors"):
        assert "isn't an agent" in refused(f"train cartpole --steps 1k --out {name}")
    pocketrl.make_agent("cartpole").save(folder / "cut")
    os.truncate(folder / "cut", 300)
    assert run("train cartpole --steps 1k --out cut").status == 0


def test_outputs_that_collide_are_refused(refused, folder):
    (folder / "file").write_text("x")
    assert "this run uses" in refused("train cartpole --csv same --out same")
    assert "isn't a folder" in refused("train cartpole --out file/agent")
    assert "make the folder" in refused("train cartpole --tensorboard file")


def test_out_never_replaces_a_map_or_a_read_only_agent(run, refused, folder):
    for name in ("maze.txt", "maze", "notes.txt"):
        (folder / name).write_text("S.G")
    for layout, out in [("maze.txt", "maze.txt"), ("maze", "./maze"), ("maze", "notes.txt")]:
        assert "isn't an agent" in refused(f"train gridworld --env-arg layout={layout} --out {out}")
    run("train cartpole --steps 1k --out agent.bin")
    assert run("train cartpole --steps 1k --out agent.bin").status == 0
    (folder / "agent.bin").chmod(0o444)
    assert "read-only" in refused("train cartpole --out agent.bin")


def test_a_kill_before_the_first_checkpoint_leaves_no_file(launch, folder):
    process = launch("train cartpole --steps 1e12")
    assert "Training" in process.stdout.readline()
    process.kill()
    assert not list(folder.glob("*safetensors*"))


def test_it_says_when_nothing_was_learned_or_no_episode_ended(run):
    assert "Nothing was learned" in run("train cartpole --agent ppo --steps 2000").out
    assert "time limit" in run("train MountainCar-v0 --env-arg max_episode_steps=-1 --agent reinforce --steps 1k").out


def test_a_seed_covers_the_global_generators(run, folder):
    (folder / "own.py").write_text(
        "import random, numpy, gymnasium\n"
        "def make(): return gymnasium.wrappers.TransformReward(gymnasium.make('CartPole-v1'),"
        " lambda _: random.random() + numpy.random.rand())"
    )
    means = [
        run(f"train own:make --agent reinforce --steps 200 --seed {x} --json").json["mean_return"] for x in (3, 3, 4)
    ]
    assert means[0] == means[1] != means[2]


def test_names_in_files_and_warnings_are_plain_text(run, refused):
    agent = pocketrl.make_agent("cartpole")
    agent._attachment.name = "\x1b[31mred\x1b]0;title\x07"
    agent.save("agent")
    assert not {"\x1b", "\x07"} & set(refused("eval agent"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's devices")
def test_odd_outputs(launch, refused):
    assert launch("train CartPole-v0 --steps 9 --out a", "import os; os.close(1); sys.stdout = None").wait() == 0
    out, err = launch("train CartPole-v0 --steps 9 --csv /dev/stdout").communicate()
    assert "steps,seconds" in out and "out of date" in err and "\x1b" not in err
    assert "/dev/full: No space left" in refused("train cartpole --csv /dev/full")


def test_it_trains_with_no_console(launch):
    assert launch("train cartpole --steps 2k --out a", "sys.stdin = sys.stdout = sys.stderr = None").wait() == 0
    assert pocketrl.load("a").steps == 2000


def test_a_log_has_one_writer_and_any_readers(refused, folder):
    with csv_log(folder / "m.csv"):
        assert "Another run" in refused("train cartpole --csv m.csv")
        assert (folder / "m.csv").read_text().startswith("steps,seconds")


def test_an_id_that_lacks_an_argument_or_its_package(refused, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Needy-v0", lambda level: None)
    monkeypatch.setitem(gymnasium.registry, "Needy-v0", spec)
    assert "'level'" in refused("train Needy-v0")
    assert "package:Absent-v0" in refused("train Absent-v0")


def test_a_command_is_quoted_for_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "name", "nt")
        line = command_line("play", "a&b", "runs\\a.safetensors")
    assert line == 'pocketrl play "a&b" runs\\a.safetensors'

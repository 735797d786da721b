import csv
import os
import shlex
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pocketrl
from pocketrl.cli.outputs import claim
from pocketrl.cli.values import count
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
    assert more["steps"] == scored["steps"] + 2000 >= preset("reinforce", "cartpole", {}).steps + 2000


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
    agent.env_name = "trap:Env"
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
    (folder / "good").write_text("an earlier agent")
    assert run(f"train {how} --out good").status == run(f"train {how}").status == 1
    assert (folder / "good").read_text() == "an earlier agent"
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


def test_without_llvmlite_it_says_how_long_it_will_take(launch):
    first = "sys.modules['llvmlite'] = None; import pocketrl.cli.display as d; d.FIRST_LINE_SECONDS = 0"
    process = launch("train snake --log-every 1M", first)
    title, line = process.stdout.readline(), process.stdout.readline()
    process.kill()
    assert "uncompiled" in title and " left" in line
    assert process.stderr.read().count("llvmlite") == 1


def test_it_trains_with_sockets_disabled(launch):
    first = "import os; sys.addaudithook(lambda event, _: event.startswith('socket.') and os._exit(99))"
    assert launch("--version", f"{first}; import socket; socket.socket()").wait() == 99
    assert launch("train cartpole --steps 2k --out agent", first).wait() == 0
    assert pocketrl.load("agent").steps == 2000


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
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

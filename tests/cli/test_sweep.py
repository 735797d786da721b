import json
import os
import signal
import statistics
import sys
import time

import pytest

import pocketrl

HAUNTED = "sweep envs.corridor:Haunted --agent reinforce --steps 600 --episodes 2 --jobs 1"


def test_seeds_in_parallel_score_as_they_do_alone(run, refused, folder):
    line = "sweep cartpole --steps 3k --seed 5 --seeds 3 --jobs 2 --out s"
    summary = run(f"{line} --json").json
    scores = [entry["score"] for entry in summary["runs"]]
    run("train cartpole --steps 3k --seed 6 --out alone")
    assert scores[1] == run("eval alone --json").json["mean"]
    assert len(set(scores)) == 3
    mean, margin = statistics.mean(scores), 4.303 * statistics.stdev(scores) / 3**0.5
    assert summary["interval"] == pytest.approx([mean - margin, mean + margin], abs=margin / 1000)
    assert (folder / summary["plot"]).read_bytes().startswith(b"\x89PNG")
    assert run(f"eval {summary['policy']} --json").json["mean"] == max(scores)

    again = run(line).out
    assert again.count("finished earlier") == 4 and "95% interval" in again
    assert "differs in settings" in refused(f"{line} --lr 0.5")


def test_a_search_writes_a_config_that_train_reads(run, refused, folder):
    pytest.importorskip("optuna")
    (folder / "space.toml").write_text("lr = [1e-9, 1e38, 0.004]\nentropy = {low = 0, high = 0.001}")
    line = "sweep cartpole --steps 160k --gamma 0.995 --space space.toml --trials 6 --seeds 1 --episodes 20 --jobs 1"
    result = run(f"{line} --json")
    summary = result.json
    assert {trial["settings"]["lr"] for trial in summary["trials"]} == {1e-9, 1e38, 0.004}
    assert result.status == 0 and "Diverged" in result.err
    assert [entry["seed"] for entry in summary["runs"]] == [1]
    agent = pocketrl.load(run(f"train --config {summary['config']} --json").json["file"])
    assert (agent.settings.lr, agent.settings.gamma, agent.steps) == (0.004, 0.995, 160_000)
    assert agent.settings.entropy == summary["settings"]["entropy"]

    (folder / "space.toml").write_text("gamma = {low = 0.5, high = 2}")
    assert "gamma must be" in refused(line)


def test_runs_that_raise_or_crash_leave_the_others_and_are_tried_again(run, folder):
    (folder / "fates").write_text("raise crash")
    status, out, err = run(f"{HAUNTED} --seeds 3 --out s")
    assert status == 0 and "leaves out 2 that failed" in out
    assert "seed 0   failed: ValueError: the door is jammed" in err and "process died" in err
    assert "corridor.py" in (folder / err.split("(see ")[1].split(")")[0]).read_text()
    again = run(f"{HAUNTED} --seeds 3 --out s --json").json
    assert (again["performed"], again["recalled"]) == (2, 1)
    assert None not in [entry["score"] for entry in again["runs"]]


LATE = """
from pathlib import Path
from envs.corridor import Corridor

class Late(Corridor):
    def step(self, action):
        import bonus
        obs, _, *rest = super().step(action)
        with open("prize.txt", "r+") as prize:
            return obs, bonus.BONUS + float(prize.read()) + len(list(Path("levels").glob("*"))), *rest
"""


def test_a_run_is_done_again_once_a_file_that_it_read_has_changed(run, folder):
    for name, text in {"envs/late.py": LATE, "bonus.py": "BONUS = 1", "prize.txt": "2", "other.txt": ""}.items():
        (folder / name).write_text(text)
    (folder / "levels").mkdir()
    (folder / "run.toml").write_text('teacher = "absent.safetensors"')  # which a sweep says it doesn't use
    line = "sweep envs.late:Late --agent reinforce --steps 10 --episodes 1 --seeds 1 --config run.toml --json"
    with pytest.warns(UserWarning, match="teacher"):
        found = [run(line).json]
        for name, text in [("other.txt", "x"), ("prize.txt", "3"), ("levels/new", "")]:
            (folder / name).write_text(text)
            found.append(run(line).json)
    sys.modules.pop("envs.late")
    assert [(x["mean"], x["recalled"]) for x in found] == [(15, 0), (15, 1), (20, 0), (25, 0)]
    (record,) = folder.glob("sweeps/*/runs/*.json")
    assert {"bonus.py", "prize.txt"} <= json.loads(record.read_text())["read"].keys()


def test_a_sweep_fails_if_every_run_does(run):
    result = run("sweep cartpole --lr 1e38 --seeds 2 --jobs 1 --json")
    assert (result.status, result.json["mean"]) == (1, None)
    assert result.err.endswith("Every seed failed.\n")


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_stopped_sweep_leaves_no_worker_and_resumes(launch, run, refused, folder, name):
    (folder / "fates").write_text("live hang")
    first = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = launch(f"{HAUNTED} --seeds 2", first)
    while not ((folder / "hanging").exists() and list(folder.glob("sweeps/*/runs/*.json"))):
        assert process.poll() is None
        time.sleep(0.01)
    (os.kill if name == "SIGKILL" else os.killpg)(process.pid, getattr(signal, name))
    _, err = process.communicate(timeout=30)  # The worker shares these pipes, so they close only once it is gone.
    assert "Traceback" not in err
    summary = run(f"{HAUNTED} --seeds 2 --json").json
    assert (summary["performed"], summary["recalled"]) == (1, 1)

    (folder / "rl.py").write_text("PRIZE = 2.0")
    assert "differs in files" in refused(f"{HAUNTED} --seeds 2 --out {summary['folder']}")

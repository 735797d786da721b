import math
import random
from itertools import islice

import pytest

from pocketrl.sweep.journal import Journal
from pocketrl.sweep.runs import Outcome, Run
from pocketrl.sweep.space import Choice, Range
from pocketrl.sweep.trials import Sweep

pytest.importorskip("optuna")

from pocketrl.sweep.search import merit, search

BASE = Run("cartpole", {}, "dqn", None, {"gamma": 0.9}, steps=100, episodes=1, seed=0)
SPACE = {"lr": Range(1e-6, 1.0, log=True), "warmup": Range(0, 1000, step=100), "hidden": Choice(((8,), (8, 8)))}


class Hill:
    """A pool whose runs end in any order, score best at lr = 0.001, and fail on seed 1 above 0.1."""

    def __init__(self, order=0):
        self.order, self.waiting, self.performed = random.Random(order), [], []

    def submit(self, run):
        self.waiting.append(run)

    def collect(self):
        run = self.waiting.pop(self.order.randrange(len(self.waiting)))
        self.performed.append(run)
        if run.settings["lr"] > 0.1:
            return run, Outcome(error="diverged") if run.seed else Outcome(100.0)
        return run, Outcome(-abs(math.log10(run.settings["lr"]) + 3) + run.seed / 100)


def searching(folder, pool, trials=16, space=SPACE):
    return search(Sweep(BASE, pool, Journal(folder, {}), lambda *_: None), space, range(2), trials, parallel=4)


def test_it_closes_in_on_the_best_settings(tmp_path):
    trials = list(searching(tmp_path, Hill(), trials=50))
    assert 5e-4 < max(trials, key=merit).settings["lr"] < 2e-3
    assert any(trial.failures for trial in trials)
    near = sum(1e-4 < trial.settings["lr"] < 1e-2 for trial in trials[-20:])
    assert near >= 13  # Blind draws would put a third of them there.
    assert all(trial.settings["warmup"] % 100 == 0 and trial.runs[0].settings["gamma"] == 0.9 for trial in trials)


def test_the_order_in_which_runs_end_changes_nothing(tmp_path):
    first, second = (list(searching(tmp_path / str(order), Hill(order))) for order in (1, 2))
    assert first == second


def test_a_resumed_search_takes_the_same_course_and_redoes_nothing(tmp_path):
    whole = [trial.settings for trial in searching(tmp_path / "whole", Hill())]
    before, after = Hill(1), Hill(2)
    list(islice(searching(tmp_path / "cut", before), 10))
    assert [trial.settings for trial in searching(tmp_path / "cut", after)] == whole
    assert all(run.settings["lr"] > 0.1 and run.seed for run in after.performed if run in before.performed)


def test_settings_proposed_twice_are_trained_once(tmp_path):
    assert len(list(searching(tmp_path, pool := Hill(), space={"lr": Choice((0.01, 0.001))}))) == 16
    assert len(pool.performed) == 4


@pytest.mark.parametrize("damage", [b"", b'{"score": 1', b"[]", b'{"score": NaN, "seconds": 1, "curve": []}', b"\xff"])
def test_a_damaged_record_counts_as_unfinished(tmp_path, damage):
    journal = Journal(tmp_path, {})
    journal.record(BASE, Outcome(0.1 + 0.2, [1.0, 2.0], 3.0, b"policy"))
    assert journal.recall(BASE) == Outcome(0.1 + 0.2, [1.0, 2.0], 3.0)
    journal.file(BASE, ".json").write_bytes(damage)
    assert journal.recall(BASE) is None

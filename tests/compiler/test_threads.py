"""Threads change how long a call takes, and nothing else."""

import os
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from pocketautograd import Generator, Program, Tensor, check, nn, optim, threads, zeros
from pocketautograd.compiler.records import Plan
from pocketautograd.compiler.runtime import team
from pocketautograd.compiler.runtime.executable import Executable

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


class Training:
    """Twin networks, whose update fails its check once `limit` is 0."""

    def __init__(self, programs):
        self.models = [nn.MLP(20, [130, 70, 3], seed=seed, layer_norm=True) for seed in range(2)]
        self.optimizer = optim.Adam([x for model in self.models for x in model.parameters()])
        self.rng, self.limit, self.begun, self._insist = Generator(0), Tensor(1e9), zeros(()), programs.insist
        self.program = Program(self.update, ())
        self.executable = Executable(self.program.traced.tracer)
        self.run = self.executable.runner()

    def update(self):
        self.begun += 1
        x = self.rng.normal((100, 20))
        loss = sum(nn.mse(model(x), x[:, :3].sin()) for model in self.models)
        self.optimizer.zero_grad()
        loss.backward()
        check(loss < self.limit, "too large", OverflowError)
        self.optimizer.step()

    def until_shared(self, times=5):
        """Returns how many updates that took."""
        goal, deadline, count = self.shared() + times, time.monotonic() + 30, 0
        while self.shared() < goal:
            assert time.monotonic() < deadline
            self.run()
            count += 1
        return count

    def shared(self):
        return sum(plan[Plan.shared] for plan in self._insist(self.executable))

    def weights(self):
        return b"".join(x.data.tobytes() for x in self.optimizer.parameters)


@pytest.fixture
def twins(programs):
    return Training(programs), Training(programs)


@pytest.mark.parametrize("count", [2, 3, 16])
def test_the_weights_have_the_same_bits(twins, count):
    with threads(count):
        updates = twins[0].until_shared()
    for _ in range(updates):
        twins[1].run()
    assert twins[0].weights() == twins[1].weights()


def test_a_failed_check_keeps_earlier_writes_and_stops_later_ones(twins):
    work = twins[0]
    with threads(2):
        updates = work.until_shared()
        before, shared = work.weights(), work.shared()
        work.limit.assign(0)
        while work.shared() < shared + 5:
            updates += 1
            with pytest.raises(OverflowError, match="too large"):
                work.run()
        assert (work.weights(), work.begun.item()) == (before, updates)
        work.limit.assign(1e9)
        work.run()
    assert work.weights() != before


@linux
def test_threads_sleep_while_idle_and_end_with_their_block(twins):
    before = set(os.listdir("/proc/self/task"))
    with threads(2):
        twins[0].until_shared()
        (helper,) = set(os.listdir("/proc/self/task")) - before
        time.sleep(0.2)
        assert Path(f"/proc/self/task/{helper}/stat").read_text().rpartition(")")[2].split()[0] == "S"
    time.sleep(0.2)
    assert helper not in os.listdir("/proc/self/task")


@linux
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_starts_threads_of_its_own(twins):
    with threads(2):
        updates = twins[0].until_shared()
        if not (child := os.fork()):
            try:
                for _ in range(updates + twins[0].until_shared()):
                    twins[1].run()
                os._exit(twins[0].weights() != twins[1].weights())
            finally:
                os._exit(2)
        twins[0].until_shared()
    assert os.waitpid(child, 0)[1] == 0


def test_a_call_in_the_background_is_the_same_call(twins):
    with closing(twins[0].program.background(2)) as background:
        for pause in [0, 0.002] * 10:
            background.start()
            twins[1].run()
            time.sleep(pause)
            background.finish()
        assert twins[0].weights() == twins[1].weights()
        twins[0].limit.assign(0)
        background.start()
        background.wait()
        with pytest.raises(OverflowError):
            background.finish()
        background.finish()


def test_a_block_counts_for_its_own_thread_and_is_inherited(monkeypatch):
    def default():
        with threads() as count:
            seen.append(count)

    seen = []
    monkeypatch.setattr(team, "cores", lambda: 6)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threads(np.int64(3)):
        default()
        (other := threading.Thread(target=default)).start()
        other.join()
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    default()
    assert seen == [3, 6, 4]


@pytest.mark.parametrize("count", [0, -1, 1.5, True, "2"])
def test_a_bad_count_is_refused(count):
    with pytest.raises(ValueError, match="number of threads"), threads(count):
        pass


@linux
@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 2),
        ({"cpu.max": "5000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_affinity_and_quotas_limit_the_cores(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(team, "_CGROUPS", tmp_path)
    monkeypatch.setattr(team, "_quota", team._quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    assert team.cores() == cores

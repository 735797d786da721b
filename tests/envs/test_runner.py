import numpy as np
import pytest

from pocketautograd import Tensor, arange, jit, loop, zeros
from pocketenvs import CartPole, Runner, Snake


def stepper(runner):
    step = jit(lambda action: runner.step(action)._asdict())
    return lambda *actions: step(Tensor(list(actions)))


def test_an_ending_gives_the_true_last_observation_and_restarts_only_that_copy(counter, backend):
    runner = Runner(counter, 2)
    step = stepper(runner)
    step(3, 1)
    last = step(2, 1)
    assert last["obs"].tolist() == [[5], [2]]
    assert last["mask"].tolist() == [[False] * 3, [True] * 3]
    assert last["terminated"].tolist() == [True, False]
    assert last["returns"].tolist() == [5, 2]
    assert last["info"]["left"].tolist() == [0, 3]
    assert runner.obs.tolist() == [[0], [2]]
    assert runner.mask.numpy().all()
    assert (runner.returns.tolist(), runner.lengths.tolist()) == ([0, 2], [0, 2])


def test_an_observation_kept_across_a_step_is_still_the_old_one(counter, backend):
    runner = Runner(counter)

    def transition():
        obs, mask = runner.obs, runner.mask
        runner.step(Tensor([3]))
        return obs, mask, runner.obs

    assert [part.tolist() for part in jit(transition)()] == [[[0]], [[True] * 3], [[3]]]


def test_the_time_limit_truncates(counter, backend):
    step = stepper(Runner(counter))
    steps = [step(1) for _ in range(8)]
    assert [s["truncated"].item() for s in steps] == [False, False, False, True] * 2
    assert not any(s["terminated"].item() for s in steps)
    assert [s["lengths"].item() for s in steps] == [1, 2, 3, 4] * 2


def test_many_episodes_run_in_one_call(counter, backend):
    runner, episodes = Runner(counter), zeros((), np.int64)

    def body(_):
        episodes.assign(episodes + runner.step(Tensor([1])).done.sum())

    jit(lambda: loop(42, body))()
    assert (episodes.item(), runner.obs.item()) == (10, 2)


def test_a_restored_runner_continues_alike():
    first, second = Runner(Snake(5), 3, seed=1), Runner(Snake(5), 3, seed=2)
    actions = [Tensor(row) for row in np.random.default_rng(0).integers(3, size=(30, 3))]
    for action in actions[:10]:
        first.step(action)
    second.load_state_dict({name: value.numpy() for name, value in first.state_dict().items()})
    for action in actions[10:]:
        for one, other in zip(first.step(action)[:4], second.step(action)[:4], strict=True):
            assert one.tolist() == other.tolist()


def test_a_state_of_another_size_is_refused():
    with pytest.raises(ValueError, match="shape"):
        Runner(Snake(5)).load_state_dict(Runner(Snake(6)).state_dict())


def test_seeds_streams_and_copies_share_no_start():
    runners = [Runner(CartPole(), 4, seed, stream) for seed in (0, np.int64(1)) for stream in (0, 1)]
    assert len({value for runner in runners for value in runner.obs.numpy().ravel()}) == 4 * 4 * 4
    runners[0].reset(seed=1)
    assert runners[0].obs.tolist() == runners[2].obs.tolist()


@pytest.mark.parametrize("ended", [[], [0], [69, 3], list(range(5, 22)), list(range(70))])
def test_a_large_batch_restarts_just_the_copies_that_are_named(backend, ended):
    runner, which = Runner(CartPole(), 70), np.isin(np.arange(70), ended)
    runner.lengths.assign(9)
    before = runner.obs.numpy()
    jit(runner.restart)(Tensor(which))
    after = runner.obs.numpy()
    assert (after != before).any(axis=1).tolist() == (runner.lengths.numpy() == 0).tolist() == which.tolist()
    assert len(np.unique(after, axis=0)) == 70
    assert runner.simulator.observe(runner.values(), runner.rng).tolist() == after.tolist()


def test_a_subclass_restarts_all_its_copies_together_unless_it_says_otherwise():
    class Ranked(CartPole):
        def reset(self, rng, n):
            return {name: x * 0 + arange(n) for name, x in super().reset(rng, n).items()}

    runner = Runner(Ranked(), 40)
    runner.restart(arange(40) == 33)
    assert runner.obs.numpy()[:, 0].tolist() == list(range(40))

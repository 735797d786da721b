"""Teaches a learner from a recording, by behaviour cloning."""

import math
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from gymnasium import Space

from pocketautograd import Generator, Program, Tensor, arange, loop, minimum, no_grad, where, zeros
from pocketautograd.tree import tensors_of
from pocketrl.algorithms.base import derived_seed
from pocketrl.errors import UsageError, brief
from pocketrl.experience.demonstrations import BATCH, Demonstrations
from pocketrl.experience.transitions import Transitions, counter
from pocketrl.learner import Learner
from pocketrl.loops.cloning import Cloning
from pocketrl.loops.display import counted
from pocketrl.spaces.observations import Observations

HELD_OUT = 0.2  # of the steps
ROUND = 300  # updates between looks at them, or one pass over the others if that takes more
PATIENCE = 6  # rounds in which their error may fail to fall
PROGRESS = 0.01  # the share of itself that it must fall by


@runtime_checkable
class Recorded(Protocol):
    """What is needed of a `Recording`."""

    @property
    def episodes(self) -> int: ...
    def __len__(self) -> int: ...
    def chunks(self, observations: Observations, action_space: Space[Any]) -> Iterator[Transitions]: ...


class Imitation(NamedTuple):
    """How `imitate` went. An error is the share of choices that differ from the recording's or, for quantities, the
    mean distance as a share of their range. `held_out_error` is on steps that hadn't yet been learned from.
    """

    steps: int
    episodes: int
    error: float
    held_out_error: float | None  # None for a recording too short to spare any
    updates: int
    seconds: float  # without compiling
    stopped: str  # "held-out" or "seconds"

    def __str__(self) -> str:
        unseen = "" if self.held_out_error is None else f", and was {self.held_out_error:.1%} on held-out steps"
        return (
            f"Imitated {self.steps:,} steps of {counted(self.episodes, 'episode')} in "
            f"{self.seconds:.1f} s. The error is {self.error:.1%}{unseen}."
        )


def imitate(learner: Learner, recording: Recorded, seconds: float) -> Imitation:
    """Clone all but the last episodes until those are predicted no better, and then all of them for as long again."""
    shown, algorithm = _demonstrations(learner, recording), learner.algorithm
    learner.edits.settle()
    learner.edits.follow()
    rng, among = Generator(derived_seed(learner.seed, "imitation", learner.steps, shown.capacity)), counter()
    returns = zeros(shown.capacity + 1)

    def loss() -> Tensor:
        rows = algorithm.draw_demonstrations(shown, rng, among)
        return algorithm.pretraining_loss(algorithm.demonstrated(shown, rows), returns[rows.reshape(-1)])

    trained = [x for name, x in tensors_of(learner).items() if x.requires_grad and name != "log_std"]
    cloning, error = Cloning(learner, trained, loss), _error(learner, shown)
    _prepare(learner, shown, len(recording), returns)
    start, cut = perf_counter(), _first_held_out(shown)
    best, waited, held_out, halfway = math.inf, 0, None, start + seconds / 2
    among.assign(cut)
    while waited < PATIENCE and (held_out is None or perf_counter() < halfway):
        cloning.run(max(ROUND, cut // BATCH), halfway)
        held_out = error(cut % shown.capacity)
        best, waited = (held_out, 0) if held_out < (1 - PROGRESS) * best else (best, waited + 1)
    among.assign(shown.capacity)
    cloning.anneal(cloning.updates, start + seconds)
    errors = error(0), held_out if cut < shown.capacity else None
    stopped = "held-out" if waited == PATIENCE and perf_counter() < start + seconds else "seconds"
    return Imitation(shown.capacity, shown.episodes, *errors, cloning.updates, perf_counter() - start, stopped)


def _demonstrations(learner: Learner, recording: Recorded) -> Demonstrations:
    """Those that the learner holds, and then the recording's. The learner stays as it is."""
    if not isinstance(recording, Recorded):
        raise UsageError(f"imitate takes a Recording, such as pocketrl.Recording.load(path), not {brief(recording)}.")
    if not len(recording):
        raise UsageError("The recording has no steps.")

    def checked(chunk: Transitions) -> Transitions:
        learner.validator.check_step(chunk)
        return learner.validator.coded(chunk)

    earlier = held if (held := learner.algorithm.demonstrations) is not None and held.in_use else None
    steps, episodes = (0, 0) if earlier is None else (earlier.capacity, earlier.episodes)
    shown = learner.algorithm.make_demonstrations(steps + len(recording), episodes + recording.episodes)
    shown.fill(earlier, map(checked, recording.chunks(learner.observations, learner.actions.space)))
    return shown


@no_grad()
def _prepare(learner: Learner, shown: Demonstrations, new: int, returns: Tensor) -> None:
    """Scale the learner to the last `new` steps, fill in each row's `returns`, and ready it to train on from there."""
    algorithm, settings = learner.algorithm, learner.settings
    untaught = not (algorithm.updates or algorithm.critic_warmup or learner.lost_critic or algorithm.demonstrations)

    def add(step: Tensor) -> None:
        row = (shown.capacity - new + step + 1).reshape(1)
        obs = shown.observations("obs", row).astype(learner.observations.dtype)
        algorithm.add_statistics(obs, shown["reward"][row], shown["age"][row], None)

    Program(lambda: loop(new, add), ())()
    returns.assign(shown.returns(algorithm.limited(shown["reward"]).numpy(), settings.gamma).clip(-3e38, 3e38))
    algorithm.scale_to(returns[-new:].astype(np.float64))
    shown.typical_return.assign(float(returns[1:].abs().mean() / algorithm.scaling.unit) or 1)
    if untaught:
        algorithm.start_cloning()
        algorithm.start_new_critic()
    algorithm.anchor_policy(False)
    if not learner.experience.overwrites:  # it came from the policy that is being replaced
        learner.experience.clear()
    algorithm.exploring_since.assign(algorithm.steps - getattr(settings, "explore_steps", 0))
    if hasattr(settings, "imitation_weight"):
        shown.since.assign(algorithm.steps)
        algorithm.demonstrations = shown


def _first_held_out(shown: Demonstrations) -> int:
    """How many steps come before those held out: whole episodes, unless they are too few or too uneven to split."""
    starts, wanted = np.flatnonzero(shown["age"].data[1:] == 0), shown.capacity * HELD_OUT
    nearest = int(starts[np.abs(shown.capacity - starts - wanted).argmin()])
    return nearest if wanted / 2.5 <= shown.capacity - nearest <= wanted * 2.5 else shown.capacity - int(wanted)


def _error(learner: Learner, shown: Demonstrations) -> Callable[[int], float]:
    """A function that gives the policy's error on all but the first so many steps."""
    actions, skipped, total = learner.actions, counter(), zeros((), np.float64)
    parts = math.prod(actions.shape)
    is_choice = np.arange(parts) < parts - (actions.box.outputs if actions.box else 0)

    @no_grad()
    def add(chunk: Tensor) -> None:
        rows, policy = (skipped + chunk * BATCH + arange(1, BATCH + 1)).unsqueeze(1), learner.policy()
        batch = policy.demonstrated(shown, minimum(rows, shown.capacity))
        best = actions.encode(actions.decode(policy.distribution(batch.obs, batch.mask).mode()))
        distance = (best - batch.action).abs().reshape(BATCH, parts).astype(np.float32)
        total.assign(
            total + where(rows <= shown.capacity, where(is_choice, minimum(distance, 1), distance / 2), 0).sum()
        )

    program = Program(lambda: loop((shown.capacity - skipped + BATCH - 1) // BATCH, add), ()).run

    def error(first: int) -> float:
        skipped.assign(first)
        total.assign(0)
        program()
        return float(total) / (parts * (shown.capacity - first))

    return error

"""Teaches a new actor to act as another agent's policy does, by DAgger (Ross et al., 2011)."""

from typing import Any

from pocketautograd import Generator, Program, concatenate, loop, no_grad, optim
from pocketautograd.tree import walk
from pocketrl.algorithms.base import derived_seed
from pocketrl.experience.states import States
from pocketrl.learner import Learner
from pocketrl.loops.visits import visited
from pocketrl.networks.average import blend
from pocketrl.spaces.scaling import ObservationStatistics

ROUNDS = 3  # of the student's own episodes, so that it learns to mend its own mistakes
UPDATES, BATCH, LR = 3000, 128, 3e-3  # in each round
ENTROPY = 0.1  # the bonus that leaves it a little room to explore
ENTRENCHMENT = 1000  # a good policy meets a narrow range of states, and rescaling to that would undo it
LOG_STD = -1.5  # of its coded actions


def distil(teacher: Learner, student: Learner, env: Any) -> None:
    """Both must see the same features. The student's critic stays new."""
    ours, policy = student.algorithm, teacher.policy()
    known = policy.members()
    for name in ("scaling", "statistics", "other_statistics", "rewards"):
        blend(ours.members()[name], known[name])
    for _, statistics in walk(ours.members()):
        if isinstance(statistics, ObservationStatistics):
            statistics.entrench(ENTRENCHMENT)
    if (log_std := getattr(ours, "log_std", None)) is not None:
        log_std.assign(LOG_STD)
    found = [visited(teacher, env, derived_seed(student.seed, "teacher", x), x) for x in (0, 1)]
    for number in range(ROUNDS + 1):
        features, masks = zip(*found, strict=True)
        states = States(concatenate(features), None if masks[0] is None else concatenate(masks))
        with no_grad():
            best = policy.distribution(*states).mode()
        _fit(student, states, student.actions.encode(student.actions.decode(best)), number)
        if number < ROUNDS:
            found.append(visited(student, env, derived_seed(student.seed, "student", number), 1))
    ours.start_new_critic()


def _fit(student: Learner, states: States, actions: Any, number: int) -> None:
    rng, optimizer = Generator(student.seed, 3 + number), optim.Adam(student.algorithm.network.parameters())

    def update(i: Any) -> None:
        rows = rng.integers(len(actions), BATCH)
        policy: Any = student.algorithm.distribution(*states.rows(rows))
        optimizer.zero_grad()
        (-policy.log_prob(actions[rows]).mean() - ENTROPY * policy.entropy().mean()).backward(
            inputs=optimizer.parameters
        )
        optimizer.lr = LR * (1 - i / UPDATES)
        optimizer.step()

    Program(lambda: loop(UPDATES, update), ())()
    student.adopt_weights()
    student.edits.accept()

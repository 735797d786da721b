"""Teaches a new actor to act as another agent's policy does, by DAgger (Ross et al., 2011)."""

from typing import Any

from pocketautograd import Generator, Tensor, concatenate, no_grad
from pocketrl.algorithms.base import derived_seed
from pocketrl.experience.demonstrations import DemonstrationBatch
from pocketrl.experience.states import States
from pocketrl.learner import Learner
from pocketrl.loops.cloning import Cloning
from pocketrl.loops.visits import visited
from pocketrl.networks.average import blend

ROUNDS = 3  # of the student's own episodes, so that it learns to mend its own mistakes
UPDATES, BATCH = 3000, 128  # in each round
ENTROPY = 0.1  # the bonus that leaves it a little room to explore


def distil(teacher: Learner, student: Learner, env: Any) -> None:
    """Both must see the same features. The student's critic stays new."""
    ours, policy = student.algorithm, teacher.policy()
    known = policy.members()
    for name in ("scaling", "statistics", "other_statistics", "rewards"):
        blend(ours.members()[name], known[name])
    ours.start_cloning()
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
    rng = Generator(student.seed, 3 + number)

    def loss() -> Tensor:
        rows = rng.integers(len(actions), BATCH)
        batch = DemonstrationBatch(*states.rows(rows), actions[rows])
        policy: Any = student.algorithm.distribution(batch.obs, batch.mask)
        return student.algorithm.imitation_loss(batch) - ENTROPY * policy.entropy().mean()  # type: ignore[no-any-return]

    Cloning(student, student.algorithm.network.parameters(), loss).anneal(UPDATES)

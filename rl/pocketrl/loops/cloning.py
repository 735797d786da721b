"""Supervised updates of a learner's networks, outside its own training."""

import math
from collections.abc import Callable
from time import perf_counter

from pocketautograd import Program, Tensor, check, loop, optim
from pocketrl.errors import Diverged
from pocketrl.learner import Learner

LR = 3e-3
STRIDE = 10  # updates in one native call, so that Ctrl-C and the clock get their turns
MAX_GRAD_NORM = 10.0


class Cloning:
    """Adam on `loss`, which draws its own minibatch. Making one compiles it."""

    def __init__(self, learner: Learner, parameters: list[Tensor], loss: Callable[[], Tensor]) -> None:
        self._learner, self._optimizer, self.updates = learner, optim.Adam(parameters, LR), 0

        def update(_: Tensor) -> None:
            self._optimizer.zero_grad()
            (value := loss()).backward(inputs=parameters)
            sound = value.isfinite() & optim.clip_grad_norm(parameters, MAX_GRAD_NORM).isfinite()
            check(sound, "imitation diverged to a NaN or an infinity; is normalize off?", Diverged)
            self._optimizer.step()

        self._stride = Program(lambda: loop(STRIDE, update), ()).run

    def run(self, updates: int, deadline: float = math.inf, last_lr: float = LR) -> None:
        """Do `updates`, or stop once `perf_counter` passes `deadline`. The policy then has the new weights."""
        try:
            for done in range(0, updates, STRIDE):
                self._optimizer.lr = LR + (last_lr - LR) * done / updates
                self._stride()
                self.updates += STRIDE
                if perf_counter() >= deadline:
                    break
        finally:
            self._learner.adopt_weights()
            self._learner.edits.accept()

    def anneal(self, updates: int, deadline: float = math.inf) -> None:
        """`run`, with a learning rate that falls to 0."""
        self.run(updates, deadline, 0.0)

"""The policy, scores or values for any number of characters, in one native call."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pocketautograd import Setting, Tensor, arange, loop, minimum, zeros
from pocketautograd.dtypes import Array
from pocketrl.errors import UsageError
from pocketrl.experience.transitions import counter
from pocketrl.learner import Learner
from pocketrl.loops.programs import Programs
from pocketrl.loops.staging import View

CHUNK = 16  # rows through the network at a time, so that one program serves every number of them
FIRST_ROOM = 2**18  # numbers that the buffers hold at first; a larger batch compiles again


class Batches:
    """The buffers and programs behind `batch_policy`, `batch_scores` and `values`."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._count, self._temperature, self._room = learner, counter(), Setting(1.0), 0
        acting = {
            "best": lambda: self._map(self._action, learner.best_action),
            "sample": lambda: self._map(self._action, partial(learner.best_action, temperature=self._temperature)),
            "scores": lambda: self._map(self._scores, learner.scores),
        }
        self.programs = Programs(learner, acting, {"values": lambda: self._map(self._values, learner.values)})

    def policy(self, observations: Any, masks: Any, temperature: float) -> Any:
        """The actions, batched as a vector environment takes them."""
        self._temperature.data[...] = temperature
        n = self._run("sample" if temperature else "best", observations, masks)
        return self._learner.actions.nested(self._action.data[:n])

    def scores(self, observations: Any, masks: Any) -> Array:
        """[n, actions]"""
        n = self._run("scores", observations, masks)
        return self._scores.data[:n].copy()

    def values(self, observations: Any, masks: Any) -> Array:
        """[n]"""
        n = self._run("values", observations, masks)
        return self._values.data[:n].copy()

    def _run(self, name: str, observations: Any, masks: Any) -> int:
        learner = self._learner
        rows = learner.observations.write_batch(observations, self._rows)
        if masks is None:
            self._view.mask_rows[: len(rows)] = True
        else:
            learner.actions.write_masks(self._view.mask_rows[: len(rows)], masks)
        self._count.data[...], program = len(rows), self.programs[name]
        try:
            program()
        except UsageError as error:
            culprit = learner.observations.culprit(rows)
            raise UsageError(f"{error}: {culprit.replace('environment', 'row')}" if culprit else str(error)) from None
        return len(rows)

    def _rows(self, n: int) -> Array:
        if n >= self._room:
            observations, actions = self._learner.observations, self._learner.actions
            self._room = max(4 * n, FIRST_ROOM // (observations.width + actions.outputs), 1)
            self._view = View(self._room, observations, actions, batched=True)
            self._action = zeros((self._room, *actions.shape), actions.dtype)
            self._scores, self._values = zeros((self._room, actions.mask_width)), zeros(self._room)
            self.programs.clear()
        return self._view.obs_rows[:n]

    def _map(self, results: Tensor, function: Callable[[Tensor, Tensor | None], Tensor]) -> None:
        def chunk(index: Tensor) -> None:
            rows = minimum(index * CHUNK + arange(CHUNK), self._count - 1)
            self._learner.observations.check(obs := self._view.obs[rows])
            results[rows] = function(obs, None if self._view.mask is None else self._view.mask[rows])

        loop((self._count + CHUNK - 1) // CHUNK, chunk)

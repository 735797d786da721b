"""The policy for any number of characters, in one native call."""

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
    """The buffers and programs behind `batch_policy`."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._count, self._temperature, self._room = learner, counter(), Setting(1.0), 0
        self.programs = Programs(
            learner, {"best": lambda: self._decide(None), "sample": lambda: self._decide(self._temperature)}, {}
        )

    def policy(self, observations: Any, masks: Any, temperature: float) -> Any:
        """The actions, batched as a vector environment takes them."""
        learner = self._learner
        rows = learner.observations.write_batch(observations, self._rows)
        if masks is None:
            self._view.mask_rows[: len(rows)] = True
        else:
            learner.actions.write_masks(self._view.mask_rows[: len(rows)], masks)
        self._count.data[...], self._temperature.data[...] = len(rows), temperature
        try:
            self.programs["sample" if temperature else "best"]()
        except UsageError as error:
            culprit = learner.observations.culprit(rows)
            raise UsageError(f"{error}: {culprit.replace('environment', 'row')}" if culprit else str(error)) from None
        return learner.actions.nested(self._action.data[: len(rows)])

    def _rows(self, n: int) -> Array:
        if n >= self._room:
            observations, actions = self._learner.observations, self._learner.actions
            self._room = max(4 * n, FIRST_ROOM // (observations.width + actions.outputs), 1)
            self._view = View(self._room, observations, actions, batched=True)
            self._action = zeros((self._room, *actions.shape), actions.dtype)
            self.programs.clear()
        return self._view.obs_rows[:n]

    def _decide(self, temperature: Tensor | None) -> None:
        def chunk(index: Tensor) -> None:
            rows = minimum(index * CHUNK + arange(CHUNK), self._count - 1)
            mask = None if self._view.mask is None else self._view.mask[rows]
            self._action[rows] = self._learner.best_action(self._view.obs[rows], mask, None, temperature)

        loop((self._count + CHUNK - 1) // CHUNK, chunk)

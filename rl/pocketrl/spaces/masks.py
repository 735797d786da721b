"""A mask that comes inside the observation."""

import numpy as np

from pocketautograd import Tensor
from pocketenvs.nesting import choices
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import MASK, Observations


class InnerMask:
    """Finds each choice's flag in the part `action_mask`: end to end, or nested as the actions are.

    It is `unusable` if there are choices and such a part, but they don't go together.
    """

    def __init__(self, observations: Observations, actions: Actions) -> None:
        def columns(path: tuple[str | int, ...]) -> list[int]:
            leaves = [leaf for leaf in observations.leaves if leaf.path[: len(path)] == path]
            return [column for leaf in leaves for column in range(leaf.start, leaf.stop)]

        given, found = columns((MASK,)), list[int]()
        for leaf in actions.leaves if given else ():
            own, width = columns((MASK, *leaf.path)), int(choices(leaf.space)[1].sum())
            found += own if len(own) == width else [-1] * width
        if len(given) == actions.mask_width and any(leaf.path == (MASK,) for leaf in observations.leaves):
            found = given
        fits = bool(given) and set(found) - {-1} == set(given)
        self.unusable = bool(given and actions.mask_width) and not fits
        self._columns = np.array(found) if fits else None

    def joined(self, obs: Tensor, mask: Tensor | None) -> Tensor | None:
        """The actions that both `mask` and `obs` [n, width] allow."""
        if self._columns is None:
            return mask
        inner = (obs[:, self._columns] != 0) | (self._columns < 0)
        return inner if mask is None else mask & inner

"""A network for board games whose actions are places: one set of weights scores every column, or every cell."""

from collections.abc import Sequence
from itertools import chain, pairwise, repeat

import numpy as np

from pocketautograd import Tensor, nn
from pocketrl import limits
from pocketrl.errors import SettingError
from pocketrl.settings import Settings
from pocketrl.spaces.features import Block
from pocketrl.spaces.images import SHORTEST_SIDE
from pocketrl.spaces.leaves import joined

REACH = 3  # cells to each side that a place's first layer sees


class PlaceNetwork(nn.Module):
    """From [n, inputs] to [n, outputs]: a score for each place, after any output that is of the whole board.

    Convolutions find patterns around each cell, and a column has the strongest of its cells'. A dense layer sums up
    the board, and an MLP scores each place from both. So what is learned of one place holds for the others.
    """

    def __init__(
        self, settings: Settings, blocks: Sequence[Block], inputs: int, outputs: int, seed: int, gain: float
    ) -> None:
        boards, rng = [block for block in blocks if block.kind == "image"], np.random.default_rng(seed)
        if len(boards) != 1 or not settings.hidden:
            raise SettingError(
                f"places needs one board in the observation, with sides of {SHORTEST_SIDE} or more; "
                "and channels, a hidden layer and no GRU. A smaller board is learned as well without it."
            )
        self._board, (height, width, planes) = boards[0], boards[0].shape
        self._by_column, self._outputs, (units, *later) = settings.places == "columns", outputs, settings.hidden
        self._places, sizes = width if self._by_column else height * width, [planes, *settings.channels]
        if outputs not in (1, self._places, self._places + 1):
            raise SettingError(f"places={settings.places!r} needs an action for each of the board's {self._places}.")
        summed = (self._places * sizes[-1] + inputs) * units
        weights = summed + sum(n * m for n, m in pairwise(settings.hidden)) + height * width * sizes[1]
        weights += sum((2 * REACH + 1) ** 2 * n * m for n, m in pairwise(sizes))
        limits.require(weights, limits.PARAMETERS, "A network would have some {} parameters", "make it smaller")
        self.convolutions = [
            nn.Conv2d(n, m, 2 * reach + 1, 1, reach, seed=rng)
            for (n, m), reach in zip(pairwise(sizes), chain([REACH], repeat(1)), strict=False)
        ]
        self.position = nn.Parameter(np.zeros((height, width, sizes[1]), np.float32))  # which tells where the edges are
        self.summary = nn.Linear(self._places * sizes[-1] + inputs, units, seed=rng)
        self.whole, self.local = nn.Linear(units, 1, seed=rng, gain=gain), nn.Linear(sizes[-1], units, False, seed=rng)
        self.head = nn.MLP(
            units, [*later, 1], settings.activation, seed=rng, layer_norm=settings.layer_norm, output_gain=gain
        )
        self._activation = nn.ACTIVATIONS[settings.activation]

    def forward(self, x: Tensor) -> Tensor:
        n = len(x)
        cells = x.detach()[:, self._board.columns].reshape(n, *self._board.shape)
        for number, layer in enumerate(self.convolutions):
            cells = layer(cells.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
            cells = (cells if number else cells + self.position).relu()
        features = cells.max(axis=1) if self._by_column else cells
        summary = self.summary(joined([features.reshape(n, -1), x]))
        whole: Tensor = self.whole(self._activation(summary))
        if self._outputs == 1:
            return whole
        local = self.local(features.reshape(n * self._places, -1)).reshape(n, self._places, -1)
        units = self._activation(local + summary.unsqueeze(1)).reshape(n * self._places, -1)
        scores: Tensor = self.head(units).reshape(n, self._places)
        return scores + whole if self._outputs == self._places else joined([whole, scores])

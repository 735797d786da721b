"""A network for board games whose actions are places: one set of weights scores every column, or every cell."""

from collections.abc import Sequence

import numpy as np

from pocketautograd import Tensor, concatenate, nn, ones
from pocketrl.errors import SettingError
from pocketrl.settings import Settings
from pocketrl.spaces.features import Block
from pocketrl.spaces.leaves import joined

REACH = 3  # cells to each side that a place's first layer sees


class PlaceNetwork(nn.Module):
    """From [n, inputs] to [n, outputs]: a score for each place, after any outputs that are of the whole board.

    A convolution gives each place its features, a dense layer sums up the board, and an MLP scores each place from
    both. So what is learned of one place holds for the others.
    """

    def __init__(
        self, settings: Settings, blocks: Sequence[Block], inputs: int, outputs: int, seed: int, gain: float
    ) -> None:
        boards, rng = [block for block in blocks if block.kind == "image"], np.random.default_rng(seed)
        if len(boards) != 1 or not settings.hidden:
            raise SettingError("places needs one board in the observation, channels and hidden layers, and no GRU.")
        self._board, (height, width, planes) = boards[0], boards[0].shape
        by_column, side = settings.places == "columns", 2 * REACH + 1
        self._places = width if by_column else height * width
        if outputs not in (1, self._places, self._places + 1):
            raise SettingError(f"places={settings.places!r} needs an action for each of the board's {self._places}.")
        first, *later = sizes = settings.channels
        kernel, padding = ((height, side), (0, REACH)) if by_column else ((side, side), (REACH, REACH))
        self.convolutions = [nn.Conv2d(planes + 1, first, kernel, 1, padding, seed=rng)]
        kernel, padding = ((1, 3), (0, 1)) if by_column else ((3, 3), (1, 1))
        self.convolutions += [nn.Conv2d(n, m, kernel, 1, padding, seed=rng) for n, m in zip(sizes, later, strict=False)]
        units, others = settings.hidden[0], inputs - height * width * planes
        self.summary = nn.Linear(self._places * sizes[-1] + others, units, seed=rng)
        self.whole, self._outputs = nn.Linear(units, 1, seed=rng, gain=gain), outputs
        self.local = nn.Linear(sizes[-1], units, False, seed=rng)
        self.head = nn.MLP(
            units,
            [*settings.hidden[1:], 1],
            settings.activation,
            seed=rng,
            layer_norm=settings.layer_norm,
            output_gain=gain,
        )
        self._activation = nn.ACTIVATIONS[settings.activation]

    def forward(self, x: Tensor) -> Tensor:
        n, columns, shape = len(x), self._board.columns, self._board.shape
        # A plane of ones tells the board from the padding beyond its edge.
        planes = concatenate([x[:, columns].reshape(n, *shape), ones((n, *shape[:2], 1))], axis=3).transpose(0, 3, 1, 2)
        for layer in self.convolutions:
            planes = layer(planes).relu()
        features = planes.transpose(0, 2, 3, 1).reshape(n, -1)
        summary = self.summary(joined([y for y in (features, x[:, : columns.start], x[:, columns.stop :]) if y.size]))
        whole: Tensor = self.whole(self._activation(summary))
        if self._outputs == 1:
            return whole
        local = self.local(features.reshape(n * self._places, -1)).reshape(n, self._places, -1)
        units = self._activation(local + summary.unsqueeze(1)).reshape(n * self._places, -1)
        scores: Tensor = self.head(units).reshape(n, self._places)
        return scores + whole if self._outputs == self._places else joined([whole, scores])

"""Encoders for the images and sets among an agent's features."""

import math
from collections.abc import Sequence

import numpy as np

from pocketautograd import Tensor, maximum, nn, where
from pocketrl.spaces.features import Block
from pocketrl.spaces.leaves import joined

ITEM_UNITS = 32
BOARD = 14  # cells: a side no longer than this is seen at full resolution


class ImageEncoder(nn.Module):
    """Convolutions from [n, height, width, channels] to [n, outputs]. They shrink a picture, but not a board."""

    def __init__(self, shape: tuple[int, ...], channels: Sequence[int], rng: np.random.Generator) -> None:
        *sides, inputs = shape
        self.layers = []
        for outputs in channels:
            kernel, stride = zip(*map(_window, sides), strict=True)
            # No edge pixel is left out, and a small board doesn't dwindle away.
            padding = [
                (-(side - size) % step + 1) // 2 if step > 1 else int(side < 8 and size == 3)
                for side, size, step in zip(sides, kernel, stride, strict=True)
            ]
            self.layers.append(nn.Conv2d(inputs, outputs, kernel, stride, padding, seed=rng))
            sides = [(s + 2 * p - k) // t + 1 for s, p, k, t in zip(sides, padding, kernel, stride, strict=True)]
            inputs = outputs
        self.outputs = math.prod(sides) * inputs

    def forward(self, x: Tensor, context: Tensor | None) -> Tensor:
        x = x.transpose(0, 3, 1, 2)
        for layer in self.layers:
            x = layer(x).relu()
        return x.transpose(0, 2, 3, 1).reshape(len(x), -1)


def _window(side: int) -> tuple[int, int]:
    """The kernel's size and stride along a side of that many pixels."""
    return (8, 8) if side > 128 else (4, 4) if side > 40 else (4, 2) if side > BOARD else (min(3, side), 1)


class SetEncoder(nn.Module):
    """From [n, frames, items, 1 + size] to [n, outputs], whatever the items' order (Zaheer et al., 2017).

    Each item is seen beside the `context`, so that "the nearest to me" can be learned; then come the largest and the
    mean of each unit, and the number of items.
    """

    def __init__(self, shape: tuple[int, ...], context: int, rng: np.random.Generator) -> None:
        self.first, self.second = (
            nn.Linear(shape[-1], ITEM_UNITS, seed=rng),
            nn.Linear(ITEM_UNITS, ITEM_UNITS, seed=rng),
        )
        self.context = nn.Linear(context, ITEM_UNITS, False, seed=rng) if context else None
        self.outputs = shape[0] * (2 * ITEM_UNITS + 1)

    def forward(self, x: Tensor, context: Tensor | None) -> Tensor:
        n, frames, items, _ = x.shape
        units = self.first(x.reshape(-1, x.shape[-1])).reshape(n, frames * items, -1)
        if self.context is not None:
            units = units + self.context(context).unsqueeze(1)
        units = self.second(units.relu().reshape(-1, ITEM_UNITS)).relu().reshape(n * frames, items, -1)
        present = x[..., :1].reshape(n * frames, items, 1)
        units, count = where(present > 0, units, 0), present.sum(axis=1)
        return joined([units.max(axis=1), units.sum(axis=1) / maximum(count, 1), count.log1p()]).reshape(n, -1)


class Encoder(nn.Module):
    """From `inputs` features, which start with `blocks`, to [n, outputs]. Any more, such as an action, are dense."""

    def __init__(self, blocks: Sequence[Block], inputs: int, channels: Sequence[int], rng: np.random.Generator) -> None:
        self._dense = [block.columns for block in blocks if block.kind == "dense"]
        self._dense += [slice(blocks[-1].columns.stop, inputs)] * (inputs > blocks[-1].columns.stop)
        self._blocks, context = [x for x in blocks if x.kind != "dense"], sum(x.stop - x.start for x in self._dense)
        self.parts = [
            ImageEncoder(block.shape, channels, rng) if block.kind == "image" else SetEncoder(block.shape, context, rng)
            for block in self._blocks
        ]
        self.outputs: int = context + sum(part.outputs for part in self.parts)

    def forward(self, x: Tensor) -> Tensor:
        dense = [joined([x[:, columns] for columns in self._dense])] if self._dense else []
        seen = [x.detach()[:, block.columns].reshape(len(x), *block.shape) for block in self._blocks]
        return joined([*dense, *(part(y, next(iter(dense), None)) for part, y in zip(self.parts, seen, strict=True))])


class Encoded(nn.Module):
    """An MLP on top of an `Encoder`."""

    def __init__(self, encoder: Encoder, head: nn.MLP) -> None:
        self.encoder, self.head = encoder, head

    def activations(self, x: Tensor) -> list[Tensor]:
        """What each layer of the MLP puts out."""
        return self.head.activations(self.encoder(x))

    def forward(self, x: Tensor) -> Tensor:
        return self.activations(x)[-1]

"""Makes an agent's networks, each from [n, inputs] to [n, outputs]."""

from annotationlib import Format
from collections.abc import Callable, Sequence
from inspect import signature
from itertools import pairwise
from typing import Any

import numpy as np

from pocketautograd import nn, zeros
from pocketrl import limits
from pocketrl.errors import UsageError
from pocketrl.networks.encoders import Encoded, Encoder
from pocketrl.networks.places import PlaceNetwork
from pocketrl.settings import Settings
from pocketrl.spaces.features import Block

type Factory = Callable[[int, int, int], nn.Module]

SPARSE = 1024  # one-hot inputs, beyond which an update moves only the weights of those that it has seen
FORM = ("hidden", "channels", "places", "layer_norm", "batch_norm")  # the settings that describe the standard networks


def mlp(settings: Settings, inputs: int, outputs: int, seed: int, output_gain: float, sparse: bool = False) -> nn.MLP:
    """The network that `settings` describe."""
    sizes = [*settings.hidden, outputs]
    parameters = sum((n + 1) * m for n, m in pairwise([inputs, *sizes]))
    limits.require(parameters, limits.PARAMETERS, "A network would have {} parameters", "make hidden smaller")
    return nn.MLP(
        inputs,
        sizes,
        settings.activation,
        seed=seed,
        layer_norm=settings.layer_norm,
        output_gain=output_gain,
        sparse=sparse,
    )


def encoder(settings: Settings, blocks: Sequence[Block], inputs: int, seed: int) -> Encoder | None:
    """What turns the images and sets among `blocks` into dense features, if there are any."""
    if all(block.kind == "dense" for block in blocks):
        return None
    weights = sum(16 * n * m for n, m in pairwise([max(block.shape[-1] for block in blocks), *settings.channels]))
    limits.require(weights, limits.PARAMETERS, "The convolutions would have some {} parameters", "use fewer channels")
    return Encoder(blocks, inputs, settings.channels, np.random.default_rng([seed, 1]))


def standard(
    settings: Settings, blocks: Sequence[Block], inputs: int, outputs: int, seed: int, gain: float
) -> nn.Module:
    """An MLP, on top of an encoder if `blocks` need one."""
    if settings.places is not None:
        return PlaceNetwork(settings, blocks, inputs, outputs, seed, gain)
    if (front := encoder(settings, blocks, inputs, seed)) is None:
        return mlp(settings, inputs, outputs, seed, gain, sum(block.one_hot for block in blocks) > SPARSE)
    return Encoded(front, mlp(settings, front.outputs, outputs, seed, gain))


def custom(factory: Any, inputs: int, outputs: int, seed: int) -> nn.Module:
    """The user's own network, once it is seen to fit."""
    form = "network= takes a function (inputs, outputs, seed) -> nn.Module"
    if isinstance(factory, nn.Module) or not callable(factory):
        raise UsageError(f"{form}, not a {type(factory).__name__}, since an agent needs several networks.")
    taken = signature(factory, annotation_format=Format.STRING)
    try:
        taken.bind(inputs, outputs, seed)
    except TypeError:
        raise UsageError(f"{form}, not one of {taken.format(quote_annotation_strings=False)}.") from None
    network = factory(inputs, outputs, seed)
    if not isinstance(network, nn.Module) or not network.parameters():
        raise UsageError(f"{form} with parameters, and it returned {network!r}.")
    if (result := network(zeros((2, inputs)))).shape != (2, outputs) or result.dtype != np.float32:
        raise UsageError(
            f"The network must turn [n, {inputs}] into float32 [n, {outputs}], "
            f"but for n = 2 it gave {result.dtype} {list(result.shape)}."
        )
    return network

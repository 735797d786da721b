"""Makes an agent's networks, each from [n, inputs] to [n, outputs]."""

from collections.abc import Callable
from inspect import signature
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from pocketautograd import nn, zeros
from pocketrl import limits
from pocketrl.errors import UsageError
from pocketrl.settings import Settings

Factory: TypeAlias = Callable[[int, int, int], nn.Module]


def mlp(settings: Settings, inputs: int, outputs: int, seed: int, output_gain: float) -> nn.MLP:
    """The network that `settings` describe."""
    sizes = [*settings.hidden, outputs]
    parameters = sum((n + 1) * m for n, m in pairwise([inputs, *sizes]))
    limits.require(parameters, limits.PARAMETERS, "A network would have {} parameters", "make hidden smaller")
    return nn.MLP(
        inputs, sizes, settings.activation, seed=seed, layer_norm=settings.layer_norm, output_gain=output_gain
    )


def custom(factory: Any, inputs: int, outputs: int, seed: int) -> nn.Module:
    """The user's own network, once it is seen to fit."""
    form = "network= takes a function (inputs, outputs, seed) -> nn.Module"
    if isinstance(factory, nn.Module) or not callable(factory):
        raise UsageError(f"{form}, not a {type(factory).__name__}, since an agent needs several networks.")
    try:
        signature(factory).bind(inputs, outputs, seed)
    except TypeError:
        raise UsageError(f"{form}, not one of {signature(factory)}.") from None
    network = factory(inputs, outputs, seed)
    if not isinstance(network, nn.Module) or not network.parameters():
        raise UsageError(f"{form} with parameters, and it returned {network!r}.")
    if (result := network(zeros((2, inputs)))).shape != (2, outputs) or result.dtype != np.float32:
        raise UsageError(
            f"The network must turn [n, {inputs}] into float32 [n, {outputs}], "
            f"but for n = 2 it gave {result.dtype} {list(result.shape)}."
        )
    return network

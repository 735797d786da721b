"""Gradient clipping."""

from collections.abc import Iterable
from functools import reduce
from operator import add

from pocketautograd.functions import minimum, zeros
from pocketautograd.modes import no_grad
from pocketautograd.sparse import squared_norm
from pocketautograd.tensor import Tensor


def clip_grad_norm(parameters: Tensor | Iterable[Tensor], max_norm: float | Tensor) -> Tensor:
    """Scale all gradients alike so that together they are no longer than `max_norm`. Returns their length before."""
    if not isinstance(max_norm, Tensor) and not max_norm > 0:
        raise ValueError(f"max_norm must be positive; got {max_norm!r}")
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    pairs = [(parameter, parameter.grad) for parameter in listed if parameter.grad is not None]
    if not pairs:
        return zeros(())
    with no_grad():
        norm: Tensor = reduce(add, [squared_norm(gradient) for _, gradient in pairs]).sqrt()
        scale = minimum(max_norm / (norm + 1e-6), 1.0)
        for parameter, gradient in pairs:
            parameter.grad = gradient * scale.astype(gradient.dtype)
    return norm

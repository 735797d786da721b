"""Starting values for weights."""

import numpy as np
from numpy.typing import NDArray


def uniform(rng: np.random.Generator, inputs: int, outputs: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Weight and bias within ±1/√inputs, as in PyTorch."""
    bound = inputs**-0.5
    return rng.uniform(-bound, bound, (inputs, outputs)), rng.uniform(-bound, bound, outputs)


def normal(rng: np.random.Generator, inputs: int, outputs: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A weight of variance 1/inputs and no bias. With a gain of √2 this is He's initialisation."""
    return rng.normal(0, inputs**-0.5, (inputs, outputs)), np.zeros(outputs)


def orthogonal(rng: np.random.Generator, inputs: int, outputs: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A weight with orthonormal rows or columns, whichever are fewer, and no bias."""
    q, r = np.linalg.qr(rng.normal(size=(max(inputs, outputs), min(inputs, outputs))))
    q = q * np.sign(np.diag(r))
    return (q if inputs >= outputs else q.T), np.zeros(outputs)


SCHEMES = {"uniform": uniform, "normal": normal, "orthogonal": orthogonal}


def require_sizes(**sizes: int) -> None:
    """Refuse a size that isn't a whole number from 1."""
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"{name} must be a whole number, at least 1; got {size!r}")

"""The standard layers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pocketautograd.control import check
from pocketautograd.functions import where
from pocketautograd.nn.init import SCHEMES, require_sizes
from pocketautograd.nn.module import Module, Parameter, SparseParameter
from pocketautograd.random import Generator
from pocketautograd.seeding import Seed, source
from pocketautograd.sparse import product
from pocketautograd.tensor import Tensor, as_tensor

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": Tensor.relu,
    "leaky_relu": Tensor.leaky_relu,
    "tanh": Tensor.tanh,
    "sigmoid": Tensor.sigmoid,
    "softplus": Tensor.softplus,
}
"""The activations that `MLP` takes by name."""


class Linear(Module):
    """`x @ weight + bias`, from [..., inputs] to [..., outputs]. The weight is [inputs, outputs].

    `init` is "uniform", "normal" or "orthogonal", and `gain` scales the starting values. With `sparse`, the weight is a
    `SparseParameter`, for inputs that are mostly zeros.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        bias: bool = True,
        *,
        seed: Seed = None,
        init: str = "uniform",
        gain: float = 1.0,
        sparse: bool = False,
        dtype: DTypeLike = np.float32,
    ) -> None:
        require_sizes(inputs=inputs, outputs=outputs)
        weight, offset = _choose("init", init, SCHEMES)(source(seed), inputs, outputs)
        self.weight = (SparseParameter if sparse else Parameter)(np.ascontiguousarray(gain * weight, dtype))
        """[inputs, outputs]."""
        self.bias = Parameter(np.asarray(gain * offset, dtype)) if bias else None
        """[outputs], or None."""

    def forward(self, x: Tensor) -> Tensor:
        """From [..., inputs] to [..., outputs]."""
        y = product(x, self.weight)
        return y if self.bias is None else y + self.bias

    def __repr__(self) -> str:
        return f"Linear({self.weight.shape[0]}, {self.weight.shape[1]})"


class LayerNorm(Module):
    """Give the last axis of [..., size] mean 0 and variance 1, then a learned scale and offset."""

    def __init__(self, size: int, eps: float = 1e-5, *, dtype: DTypeLike = np.float32) -> None:
        require_sizes(size=size)
        self.weight = Parameter(np.ones(size, dtype))
        """The scale, [size]."""
        self.bias = Parameter(np.zeros(size, dtype))
        """The offset, [size]."""
        self.eps = eps
        """Added to the variance, so that it is never 0."""

    def forward(self, x: Tensor) -> Tensor:
        """From [..., size] to the same shape."""
        if x.shape[-1:] != self.weight.shape:
            raise ValueError(f"{self!r} needs a last axis of {self.weight.size}, but the input has shape {x.shape}")
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = (centred * centred).mean(axis=-1, keepdims=True)
        return centred * (1 / (variance + self.eps).sqrt()) * self.weight + self.bias

    def __repr__(self) -> str:
        return f"LayerNorm({self.weight.size})"


class Embedding(Module):
    """A table of `count` learned vectors: integers from 0, of any shape, become [..., size].

    With `sparse`, it is a `SparseParameter`, and a compiled update costs only the rows that were used.
    """

    def __init__(
        self, count: int, size: int, *, seed: Seed = None, sparse: bool = False, dtype: DTypeLike = np.float32
    ) -> None:
        require_sizes(count=count, size=size)
        self.weight = (SparseParameter if sparse else Parameter)(source(seed).normal(size=(count, size)).astype(dtype))
        """[count, size]."""

    def forward(self, index: Tensor) -> Tensor:
        """From integers [...] to their vectors [..., size]."""
        if (rows := as_tensor(index)).dtype.kind not in "iu":
            raise TypeError(f"{self!r} takes integers, not {rows.dtype}")
        rows, count = rows.astype(np.int64), len(self.weight)
        check((rows >= 0) & (rows < count), f"an index of {self!r} is outside 0 to {count - 1}", IndexError)
        return self.weight[rows]

    def __repr__(self) -> str:
        return f"Embedding({self.weight.shape[0]}, {self.weight.shape[1]})"


class Sequential(Module):
    """Modules, or plain functions of a tensor, applied in order."""

    def __init__(self, *layers: Callable[[Tensor], Tensor]) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(f"write Sequential(nn.Linear(2, 3), nn.ReLU(), ...); {layer!r} isn't a layer")
        self.layers = list(layers)
        """The modules and functions, in order."""

    def forward(self, x: Tensor) -> Tensor:
        """Pass `x` through each layer in turn."""
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, index: int) -> Any:
        return self.layers[index]

    def __iter__(self) -> Iterator[Callable[[Tensor], Tensor]]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __repr__(self) -> str:
        return f"Sequential({', '.join(map(repr, self.layers))})"


class MLP(Module):
    """Linear layers of the given `sizes`, from [..., inputs] to [..., sizes[-1]], with no activation after the last.

    `activation` is a key of `ACTIVATIONS` or a function. `layer_norm` normalises each hidden layer before its
    activation. `init` and `gain` are those of `Linear`; the last layer takes `output_gain` instead. `sparse` is for
    the first.
    """

    def __init__(
        self,
        inputs: int,
        sizes: Sequence[int],
        activation: str | Callable[[Tensor], Tensor] = "relu",
        *,
        seed: Seed = None,
        layer_norm: bool = False,
        init: str = "uniform",
        gain: float = 1.0,
        output_gain: float = 1.0,
        sparse: bool = False,
        dtype: DTypeLike = np.float32,
    ) -> None:
        if np.ndim(sizes) != 1 or len(sizes) == 0:
            raise ValueError(f"sizes lists each layer's outputs, as in MLP(3, [4, 4, 1]); got {sizes!r}")
        rng = source(seed)
        gains = [gain] * (len(sizes) - 1) + [output_gain]
        self.layers = [
            Linear(n, m, seed=rng, init=init, gain=gains[i], sparse=sparse and not i, dtype=dtype)
            for i, (n, m) in enumerate(pairwise([inputs, *sizes]))
        ]
        """A `Linear` for each of `sizes`."""
        self.norms = [LayerNorm(size, dtype=dtype) for size in sizes[:-1]] if layer_norm else []
        """With `layer_norm`, a `LayerNorm` for each hidden layer."""
        self.activation = activation if callable(activation) else _choose("activation", activation, ACTIVATIONS)
        """The function that follows each hidden layer."""

    def activations(self, x: Tensor) -> list[Tensor]:
        """What each layer puts out for `x`: the hidden layers after their activation, then the result."""
        outputs = []
        for index, layer in enumerate(self.layers[:-1]):
            x = self.activation(self.norms[index](layer(x)) if self.norms else layer(x))
            outputs.append(x)
        return [*outputs, self.layers[-1](x)]

    def forward(self, x: Tensor) -> Tensor:
        """From [..., inputs] to [..., sizes[-1]]."""
        return self.activations(x)[-1]

    def __repr__(self) -> str:
        sizes = [layer.weight.shape[1] for layer in self.layers]
        activation = getattr(self.activation, "__name__", self.activation)
        return f"MLP({self.layers[0].weight.shape[0]}, {sizes}, activation={activation!r})"


class Flatten(Module):
    """Merge the axes from `start_dim` to `end_dim` into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Tensor) -> Tensor:
        """By default, from [n, ...] to [n, features]."""
        return x.flatten(self.start_dim, self.end_dim)


class Dropout(Module):
    """While `training`, zero each element with probability `p` and scale the rest to keep the mean."""

    def __init__(self, p: float = 0.5, *, seed: Seed = None) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"p must be from 0 to 1; got {p!r}")
        self.p, self.rng = p, Generator(int(source(seed).integers(2**63)))

    def forward(self, x: Tensor) -> Tensor:
        """Any shape, which it keeps."""
        if not self.training or not self.p:
            return x
        return x * where(self.rng.uniform(x.shape) < self.p, 0, x._like(1 / (1 - self.p) if self.p < 1 else 0))


class ReLU(Module):
    """`x.relu()` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        """Any shape, which it keeps."""
        return x.relu()


class LeakyReLU(Module):
    """`x.leaky_relu(negative_slope)` as a layer."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope
        """The slope below 0."""

    def forward(self, x: Tensor) -> Tensor:
        """Any shape, which it keeps."""
        return x.leaky_relu(self.negative_slope)


class Tanh(Module):
    """`x.tanh()` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        """Any shape, which it keeps."""
        return x.tanh()


class Sigmoid(Module):
    """`x.sigmoid()` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        """Any shape, which it keeps."""
        return x.sigmoid()


def _choose[T](what: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise ValueError(f"unknown {what} {name!r}; choose from {', '.join(table)}")
    return table[name]

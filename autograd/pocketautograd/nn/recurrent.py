"""Gated recurrent units (Cho et al., 2014), with PyTorch's formulas, names and weight layout."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pocketautograd.flow import scan
from pocketautograd.functions import stack, where, zeros
from pocketautograd.nn.init import require_sizes
from pocketautograd.nn.module import Module, Parameter
from pocketautograd.seeding import Seed, source
from pocketautograd.tensor import Tensor, as_tensor

_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class GRU(Module):
    """From [time, n, input_size] to [time, n, hidden_size], or with `batch_first` [n, time, ...], or with no n.

    Layer k has `weight_ih_lk`, `weight_hh_lk`, `bias_ih_lk` and `bias_hh_lk`; their rows are the reset gate's, the
    update gate's and the candidate's.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        *,
        seed: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        require_sizes(input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.batch_first = batch_first
        """Whether sequences are [n, time, ...] rather than [time, n, ...]."""
        rng, bound, rows = source(seed), hidden_size**-0.5, 3 * hidden_size
        for layer in range(num_layers):
            shapes = [(rows, hidden_size if layer else input_size), (rows, hidden_size), *[(rows,)] * 2 * bias]
            for name, shape in zip(_NAMES, shapes, strict=False):
                setattr(self, f"{name}_l{layer}", Parameter(rng.uniform(-bound, bound, shape).astype(dtype)))

    def forward(self, x: Tensor, hx: Any = None) -> tuple[Tensor, Tensor]:
        """The last layer's outputs, and each layer's final state. That and `hx` are [num_layers, n, hidden_size]."""
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size:
            raise ValueError(f"{self!r} needs a sequence whose last axis is {self.input_size}, not {list(x.shape)}")
        swapped = self.batch_first and x.ndim == 3
        x = x.transpose(0, 1) if swapped else x
        shape = (self.num_layers, *x.shape[1:-1], self.hidden_size)
        if (first := zeros(shape, self._weights(0)[0].dtype) if hx is None else as_tensor(hx)).shape != shape:
            raise ValueError(f"{self!r} needs a first state of shape {list(shape)}, not {list(first.shape)}")
        last = []
        for layer in range(self.num_layers):
            x = self.run(x, first[layer], layer)
            last.append(x[-1])
        return x.transpose(0, 1) if swapped else x, stack(last)

    def run(self, x: Tensor, h: Tensor, layer: int = 0, restart: Tensor | None = None) -> Tensor:
        """One layer's states [time, n, hidden_size] after each of `x` [time, n, ...], from `h` [n, hidden_size].

        With `restart` [time, n], `h` is [time, n, hidden_size], and takes over before each step that is marked.
        """
        weight_ih, weight_hh, bias_ih, bias_hh = self._weights(layer)
        size, gates = self.hidden_size, [slice(i * self.hidden_size, (i + 1) * self.hidden_size) for i in range(3)]
        rows = x.reshape(-1, x.shape[-1])
        inputs = [(rows @ weight_ih[gate].T + bias_ih[gate]).reshape(*x.shape[:-1], size) for gate in gates]
        weights, biases = [weight_hh[gate].T for gate in gates], [bias_hh[gate] for gate in gates]

        def step(state: Tensor, given: list[Tensor]) -> tuple[Tensor, Tensor]:
            state = state if restart is None else where(given[3].unsqueeze(-1), given[4], state)
            reset, update, candidate = (state @ weight + bias for weight, bias in zip(weights, biases, strict=True))
            new = (given[2] + (given[0] + reset).sigmoid() * candidate).tanh()
            state = new + (given[1] + update).sigmoid() * (state - new)
            return state, state

        first = (h if restart is None else h[0]).astype(inputs[0].dtype)
        return scan(step, first, inputs if restart is None else [*inputs, restart, h])[1]  # type: ignore[no-any-return]

    def _weights(self, layer: int) -> list[Tensor]:
        found = [getattr(self, f"{name}_l{layer}", None) for name in _NAMES]
        return [zeros(3 * self.hidden_size) if weight is None else weight for weight in found]

    def __repr__(self) -> str:
        return f"GRU({self.input_size}, {self.hidden_size}, num_layers={self.num_layers})"
